/* A layer's outputs, rounded to whole numbers for the Gram matrix. */

/* Rows that are packed before they are multiplied. An int32 holds the products of 512, and this is
   the largest multiple of ROWS within that. */
#ifndef DEPTH
#define DEPTH 480
#endif

/* One panel of DEPTH rows. A lane holds one neuron's int16 for two rows. With AVX2 it fills half of
   the first cache. */
typedef Ints Packed[DEPTH / 2][2];

_Static_assert(DEPTH % ROWS == 0 && ROWS % TILE == 0 && TILE % 2 == 0, "rows come in whole pairs");

INLINE ptrdiff_t count_panels(const Layer *layer, const Gram *gram) {
    return layer->n_panels + (2 * gram->n_tail + PANEL - 1) / PANEL;
}

INLINE ptrdiff_t used_lanes(const Layer *layer, const Gram *gram, ptrdiff_t panel) {
    if (panel < layer->n_panels) return layer->panels[panel].count;
    return least(PANEL, 2 * gram->n_tail - (panel - layer->n_panels) * PANEL);
}

INLINE int64_t *tile_of(const Gram *gram, ptrdiff_t down, ptrdiff_t across) {
    return gram->tiles + (down * (down + 1) / 2 + across) * PANEL * PANEL;
}

/* Round two rows' values. The clamp is what keeps every sum within bounds, whatever comes in. */
INLINE Ints pack(Floats even, Floats odd) {
    Bits low = (Bits)(clamp(even, -LIMIT, LIMIT) + ROUNDER);
    return (Ints)((low & 0xffff) | (Bits)(clamp(odd, -LIMIT, LIMIT) + ROUNDER) << 16);
}

/* Round and pack a block. For an unbounded activation, note the rows that exceed the scale. */
INLINE void pack_block(Block block, ptrdiff_t count, const float *centre, const float *scale,
                       const float *roots, int unbounded, char *fits, Ints (*to)[2]) {
    for (int side = 0; side < 2; side++) {
        Floats middle = load_floats(centre + side * LANES), unit = load_floats(scale + side * LANES);
        for (ptrdiff_t i = 0; i < count; i += 2) {
            Floats even = (block[i][side] - middle) * (unit * roots[i]);
            Floats odd = (block[i + 1][side] - middle) * (unit * roots[i + 1]);
            if (unbounded && any(magnitude(even) > LIMIT + 0.5f)) fits[i] = 0;
            if (unbounded && any(magnitude(odd) > LIMIT + 0.5f)) fits[i + 1] = 0;
            to[i / 2][side] = pack(even, odd);
        }
    }
}

/* Fill a block with the whole numbers and remainders of `n_values` of each row's tail. */
INLINE void split_tail(const float *tail, ptrdiff_t width, ptrdiff_t n_values, ptrdiff_t count,
                       const float *roots, char *fits, Block out) {
    for (ptrdiff_t i = 0; i < count; i++, tail += width) {
        Floats values = {0};
        UNROLLED for (int k = 0; k < LANES; k++) values[k] = k < n_values ? tail[k] : 0;
        values *= roots[i];
        if (any(~(magnitude(values) <= LIMIT))) fits[i] = 0;
        values = clamp(values, -LIMIT, LIMIT);
        const Floats rests = (values - ((values + ROUNDER) - ROUNDER)) * (2 * LIMIT);
        UNROLLED for (int side = 0; side < 2; side++) {
            Floats both;
            UNROLLED for (int k = 0; k < LANES; k++) {
                both[k] = (k % 2 ? rests : values)[side * HALF + k / 2];
            }
            out[i][side] = both;
        }
    }
    if (count % 2) out[count][0] = out[count][1] = floats(0);
}

/* Pack `count` rows from `start`, which is the pair `at` of the panels. */
static TARGET void pack_rows(const Layer *layer, const Matrix *rows, const Gram *gram,
                             ptrdiff_t start, ptrdiff_t count, float *lifted, Packed *packed,
                             ptrdiff_t at) {
    const ptrdiff_t n_panels = count_panels(layer, gram);
    float roots[ROWS] = {0};
    char fits[ROWS];
    Block block;
    memcpy(roots, gram->roots + start, (size_t)count * sizeof(float));
    lift(layer, rows, start, count, lifted, fits);
    for (ptrdiff_t p = 0; p < layer->n_panels; p++) {
        const int kind = layer->panels[p].activation;
        const float *centre = gram->centre + p * PANEL, *scale = gram->scale + p * PANEL;
        fill_block(layer, p, lifted, count, block);
        if (kind == RELU || kind == SQUARE || kind == MULTIQUADRIC || kind == LINEAR) {
            pack_block(block, count, centre, scale, roots, 1, fits, packed[p] + at);
        } else {
            pack_block(block, count, centre, scale, roots, 0, fits, packed[p] + at);
        }
    }
    for (ptrdiff_t p = layer->n_panels, first = 0; p < n_panels; p++, first += LANES) {
        const float *tail = gram->tail + start * gram->n_tail + first;
        split_tail(tail, gram->n_tail, used_lanes(layer, gram, p) / 2, count, roots, fits, block);
        for (ptrdiff_t i = 0; i < count; i += 2) {
            packed[p][at + i / 2][0] = pack(block[i][0], block[i + 1][0]);
            packed[p][at + i / 2][1] = pack(block[i][1], block[i + 1][1]);
        }
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        if (fits[i] && roots[i] != 0) continue;
        gram->roots[start + i] = 0;
        const uint32_t other_row = i % 2 ? 0x0000ffff : 0xffff0000;
        for (ptrdiff_t p = 0; p < n_panels; p++) {
            Ints *pair = packed[p][at + i / 2];
            pair[0] = (Ints)((Bits)pair[0] & other_row), pair[1] = (Ints)((Bits)pair[1] & other_row);
        }
    }
}
