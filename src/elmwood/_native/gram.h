/* The Gram matrix of a layer's rounded outputs, as an exact product of integers. */

/* One panel of DEPTH rows. A lane holds one neuron's int16 for two rows, which one instruction
   multiplies by another neuron's and adds. With AVX2 it fills half of the first cache. */
typedef Ints Packed[DEPTH / 2][2];

enum { CACHED_PANELS = 256 / PANEL }; /* which fill half of the second cache */

_Static_assert((int64_t)DEPTH * LIMIT * LIMIT <= INT32_MAX, "a tile's sums must not overflow");
_Static_assert(DEPTH % ROWS == 0 && ROWS % TILE == 0 && TILE % 2 == 0, "rows come in whole pairs");

INLINE ptrdiff_t count_panels(const Layer *layer, const Gram *gram) {
    return layer->n_panels + (gram->n_tail + PANEL - 1) / PANEL;
}

INLINE ptrdiff_t used_lanes(const Layer *layer, const Gram *gram, ptrdiff_t panel) {
    if (panel < layer->n_panels) return layer->panels[panel].count;
    return least(PANEL, gram->n_tail - (panel - layer->n_panels) * PANEL);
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
        if (kind == RELU || kind == SQUARE || kind == MULTIQUADRIC) {
            pack_block(block, count, centre, scale, roots, 1, fits, packed[p] + at);
        } else {
            pack_block(block, count, centre, scale, roots, 0, fits, packed[p] + at);
        }
    }
    for (ptrdiff_t p = layer->n_panels, first = 0; p < n_panels; p++, first += PANEL) {
        memset(block, 0, sizeof block);
        for (ptrdiff_t i = 0; i < count; i++) {
            const float *from = gram->tail + (start + i) * gram->n_tail + first;
            memcpy(block[i], from, (size_t)used_lanes(layer, gram, p) * sizeof(float));
        }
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

/* Add the products of `height` neurons of one panel, from `first`, with all those of another. */
INLINE void add_strip(Packed a, Packed b, ptrdiff_t n_pairs, int first, int height, int64_t *tile) {
    Ints sums[TILE][2] = {0};
    for (ptrdiff_t k = 0; k < n_pairs; k++) {
        const Ints left = b[k][0], right = b[k][1];
        UNROLLED for (int i = 0; i < height; i++) {
            const Ints pair = ((const int32_t *)a[k])[first + i] + (Ints){0};
            sums[i][0] = add_pair_products(sums[i][0], pair, left);
            sums[i][1] = add_pair_products(sums[i][1], pair, right);
        }
    }
    int32_t flat[TILE * PANEL];
    UNROLLED for (int i = 0; i < height; i++) {
        memcpy(flat + i * PANEL, &sums[i][0], sizeof(Ints));
        memcpy(flat + i * PANEL + LANES, &sums[i][1], sizeof(Ints));
    }
    for (int k = 0; k < height * PANEL; k++) tile[first * PANEL + k] += flat[k];
}

static TARGET void add_products(const Layer *layer, const Gram *gram, Packed *packed,
                                ptrdiff_t n_pairs) {
    const ptrdiff_t n_panels = count_panels(layer, gram);
    for (ptrdiff_t cached = 0; cached < n_panels; cached += CACHED_PANELS) {
        for (ptrdiff_t i = cached; i < n_panels; i++) {
            for (ptrdiff_t j = cached; j < least(cached + CACHED_PANELS, i + 1); j++) {
                int64_t *tile = gram->tiles + (i * (i + 1) / 2 + j) * PANEL * PANEL;
                for (int k = 0; k < PANEL * PANEL; k += 8) __builtin_prefetch(tile + k, 1);
                UNROLLED for (int first = 0; first < PANEL; first += TILE) {
                    if (first >= used_lanes(layer, gram, i)) break;
                    add_strip(packed[i], packed[j], n_pairs, first, least(TILE, PANEL - first), tile);
                }
            }
        }
    }
}

static TARGET int add_gram(const Layer *layer, const Matrix *rows, const Gram *gram) {
    const ptrdiff_t n_panels = count_panels(layer, gram);
    float *lifted = allocate_lifted(layer);
    Packed *packed = allocate(n_panels * (ptrdiff_t)sizeof(Packed));
    const int failed = !lifted || !packed;
    for (ptrdiff_t start = 0; !failed && start < rows->n_rows; start += DEPTH) {
        const ptrdiff_t depth = least(DEPTH, rows->n_rows - start);
        for (ptrdiff_t at = 0; at < depth; at += ROWS) {
            pack_rows(layer, rows, gram, start + at, least(ROWS, depth - at), lifted, packed, at / 2);
        }
        add_products(layer, gram, packed, (depth + 1) / 2);
    }
    free(lifted), free(packed);
    return -failed;
}
