/* A layer's outputs, for ROWS rows and one panel of neurons at a time, so that they stay in the
   cache on their way to whatever uses them. */

/* Rows in a tile: their twelve vectors of sums leave AVX2 just the registers for the operands. */
#ifndef TILE
#define TILE 6
#endif
enum { READOUT_PANELS = 8 };

/* With a longer row, a product with the weights might overflow float32. */
#define LONGEST_SQUARED 1e18

typedef Floats Block[ROWS][2];

/* Write [z, 1, |z|^2] for `count` rows from `start`, and zeros up to the end of their tile. A row
   that is too long becomes zeros too, and `fits` says so. */
INLINE void lift(const Layer *layer, const Matrix *rows, ptrdiff_t start, ptrdiff_t count,
                 float *lifted, char *fits) {
    const ptrdiff_t n = layer->n_columns;
    for (ptrdiff_t i = 0; i < (count + TILE - 1) / TILE * TILE; i++, lifted += n + 2) {
        double squares = 0;
        ptrdiff_t k = 0;
        if (i < count) {
            Doubles sums = {0};
            for (; k + HALF <= n; k += HALF) {
                Doubles z = read_cells(rows, start + i, k) - load_doubles(layer->offset + k);
                z *= load_doubles(layer->factor + k);
                const HalfFloats narrow = __builtin_convertvector(z, HalfFloats);
                memcpy(lifted + k, &narrow, sizeof narrow);
                sums += z * z;
            }
            for (int lane = 0; lane < HALF; lane++) squares += sums[lane];
        }
        for (; i < count && k < n; k++) {
            double z = (read_cell(rows, start + i, k) - layer->offset[k]) * layer->factor[k];
            lifted[k] = (float)z;
            squares += z * z;
        }
        lifted[n] = 1, lifted[n + 1] = (float)squares;
        fits[i] = i < count && squares < LONGEST_SQUARED;
        if (!fits[i]) memset(lifted, 0, (size_t)(n + 2) * sizeof(float));
    }
}

INLINE void activate_all(int activation, Floats *values, ptrdiff_t count) {
    for (ptrdiff_t k = 0; k < count; k++) values[k] = activate(activation, values[k]);
}

/* A rotated row is a line longer than it need be, so that the rows fall on other sets of the cache. */
INLINE ptrdiff_t rotated_width(const Layer *layer) { return layer->order + PANEL; }

/* Lifted rows, then zeros that pad the last of them, then a rotation of each. */
INLINE float *rotated_in(const Layer *layer, float *lifted) {
    return lifted + ROWS * (layer->n_columns + 2) + layer->order;
}

static TARGET float *allocate_lifted(const Layer *layer) {
    const ptrdiff_t padded = ROWS * (layer->n_columns + 2) + layer->order;
    float *lifted = allocate((padded + ROWS * rotated_width(layer)) * (ptrdiff_t)sizeof(float));
    if (lifted) memset(lifted, 0, (size_t)padded * sizeof(float));
    return lifted;
}

INLINE void add_column(const float *weights, const float *lifted, ptrdiff_t width,
                       Floats sums[TILE][2]) {
    const Floats left = load_floats(weights), right = load_floats(weights + LANES);
    UNROLLED for (int i = 0; i < TILE; i++) {
        sums[i][0] += lifted[i * width] * left, sums[i][1] += lifted[i * width] * right;
    }
}

/* Fill a block with a panel's inputs, by the product of its weights. */
INLINE void multiply(Panel panel, const float *weights, const float *lifted, ptrdiff_t width,
                     ptrdiff_t count, Block out) {
    /* Wide rows' weights outgrow the cache, so the next panel's are fetched meanwhile. */
    uintptr_t ahead = (uintptr_t)(weights + width * PANEL);
    for (ptrdiff_t done = 0; done < count; done += TILE, lifted += TILE * width) {
        Floats sums[TILE][2] = {0};
        for (ptrdiff_t k = panel.start; k < panel.stop; k++) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += PANEL * sizeof(float) / (ROWS / TILE);
            add_column(weights + k * PANEL, lifted + k, width, sums);
        }
        for (ptrdiff_t k = width - 2; k < width; k++) {
            add_column(weights + k * PANEL, lifted + k, width, sums);
        }
        UNROLLED for (int i = 0; i < TILE; i++) {
            out[done + i][0] = sums[i][0], out[done + i][1] = sums[i][1];
        }
    }
}

/* Do the same from the rotated rows. The first panel of a rotation makes them for the rest. */
INLINE void read_rotated(const Layer *layer, ptrdiff_t place, const float *biases, float *lifted,
                         ptrdiff_t count, Block out) {
    const ptrdiff_t rotation = place / layer->order, lane = place % layer->order;
    float *rotated = rotated_in(layer, lifted);
    for (ptrdiff_t i = 0; i < count; i++, rotated += rotated_width(layer)) {
        if (!lane) rotate(layer, rotation, lifted + i * (layer->n_columns + 2), (Floats *)rotated);
        out[i][0] = load_floats(rotated + lane) + load_floats(biases);
        out[i][1] = load_floats(rotated + lane + LANES) + load_floats(biases + LANES);
    }
}

/* Fill a block with one panel's outputs for `count` lifted rows, and the rest of their tile. */
static TARGET void fill_block(const Layer *layer, ptrdiff_t panel, float *lifted, ptrdiff_t count,
                              Block out) {
    const ptrdiff_t width = layer->n_columns + 2, done = (count + TILE - 1) / TILE * TILE;
    const ptrdiff_t place = layer->panels[panel].place;
    const float *weights = layer->weights + panel * width * PANEL;
    if (place == DENSE) {
        multiply(layer->panels[panel], weights, lifted, width, done, out);
    } else {
        read_rotated(layer, place, weights + layer->n_columns * PANEL, lifted, done, out);
    }
    switch (layer->panels[panel].activation) { /* a loop for each, with no branch inside */
#define CASE(activation) case activation: activate_all(activation, (Floats *)out, 2 * done); break
        CASE(SIGMOID); CASE(TANH); CASE(RELU); CASE(SQUARE);
        CASE(FOURIER); CASE(STEP); CASE(GAUSSIAN); CASE(MULTIQUADRIC);
#undef CASE
    }
}

/* Write every neuron's output. Those of a row are floats, side by side. */
static TARGET int features(const Layer *layer, const Matrix *rows, const Matrix *out) {
    float *lifted = allocate_lifted(layer);
    if (!lifted) return -1;
    for (ptrdiff_t start = 0; start < rows->n_rows; start += ROWS) {
        const ptrdiff_t count = least(ROWS, rows->n_rows - start);
        char fits[ROWS];
        Block block;
        lift(layer, rows, start, count, lifted, fits);
        for (ptrdiff_t p = 0; p < layer->n_panels; p++) {
            const Panel panel = layer->panels[p];
            fill_block(layer, p, lifted, count, block);
            for (ptrdiff_t i = 0; i < count; i++) {
                char *to = out->data + (start + i) * out->row_stride + panel.first * sizeof(float);
                if (!fits[i]) block[i][0] = block[i][1] = floats(NAN);
                if (panel.count == PANEL) { /* a known size is copied in line */
                    memcpy(to, block[i], sizeof block[i]);
                } else {
                    memcpy(to, block[i], (size_t)panel.count * sizeof(float));
                }
            }
        }
    }
    release(lifted);
    return 0;
}

/* Add to each lane of `totals` its neurons' part in one output of a tile's rows. */
INLINE void read_out(Block *blocks, ptrdiff_t n_blocks, ptrdiff_t row, const float *coef,
                     Floats *totals) {
    Floats sums[TILE][2] = {0};
    for (ptrdiff_t p = 0; p < n_blocks; p++) {
        Floats left = load_floats(coef + p * PANEL), right = load_floats(coef + p * PANEL + LANES);
        UNROLLED for (int i = 0; i < TILE; i++) {
            sums[i][0] += blocks[p][row + i][0] * left;
            sums[i][1] += blocks[p][row + i][1] * right;
        }
    }
    UNROLLED for (int i = 0; i < TILE; i++) totals[row + i] += sums[i][0] + sums[i][1];
}

/* Write the neurons' outputs times `coef`, which is outputs x panels x lanes. */
static TARGET int outputs(const Layer *layer, const Matrix *rows, const float *coef,
                          ptrdiff_t n_outputs, float *out) {
    const ptrdiff_t n_bytes = n_outputs * ROWS * (ptrdiff_t)sizeof(Floats);
    float *lifted = allocate_lifted(layer);
    Floats *totals = allocate(n_bytes);
    const int failed = !lifted || !totals;
    for (ptrdiff_t start = 0; !failed && start < rows->n_rows; start += ROWS) {
        const ptrdiff_t count = least(ROWS, rows->n_rows - start);
        char fits[ROWS];
        Block blocks[READOUT_PANELS];
        lift(layer, rows, start, count, lifted, fits);
        memset(totals, 0, (size_t)n_bytes);
        for (ptrdiff_t first = 0; first < layer->n_panels; first += READOUT_PANELS) {
            const ptrdiff_t n_blocks = least(READOUT_PANELS, layer->n_panels - first);
            for (ptrdiff_t p = 0; p < n_blocks; p++) {
                fill_block(layer, first + p, lifted, count, blocks[p]);
            }
            for (ptrdiff_t row = 0; row < count; row += TILE) {
                for (ptrdiff_t t = 0; t < n_outputs; t++) {
                    const float *own = coef + (t * layer->n_panels + first) * PANEL;
                    read_out(blocks, n_blocks, row, own, totals + t * ROWS);
                }
            }
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            for (ptrdiff_t t = 0; t < n_outputs; t++) {
                float total = fits[i] ? 0 : NAN;
                for (int lane = 0; lane < LANES; lane++) total += totals[t * ROWS + i][lane];
                out[(start + i) * n_outputs + t] = total;
            }
        }
    }
    release(lifted), release(totals);
    return -failed;
}
