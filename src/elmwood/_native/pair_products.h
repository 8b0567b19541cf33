/* The products of packed panels, by an instruction that multiplies two pairs of int16 and adds. */

enum { CACHED_PANELS = 256 / PANEL }; /* which fill half of the second cache */

_Static_assert((int64_t)DEPTH * LIMIT * LIMIT <= INT32_MAX, "a tile's sums must not overflow");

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

static TARGET int add_products(const Layer *layer, const Gram *gram, Packed *packed,
                                ptrdiff_t n_pairs) {
    const ptrdiff_t n_panels = count_panels(layer, gram);
    for (ptrdiff_t cached = 0; cached < n_panels; cached += CACHED_PANELS) {
        for (ptrdiff_t i = cached; i < n_panels; i++) {
            for (ptrdiff_t j = cached; j < least(cached + CACHED_PANELS, i + 1); j++) {
                int64_t *tile = tile_of(gram, i, j);
                for (int k = 0; k < PANEL * PANEL; k += 8) __builtin_prefetch(tile + k, 1);
                UNROLLED for (int first = 0; first < PANEL; first += TILE) {
                    if (first >= used_lanes(layer, gram, i)) break;
                    add_strip(packed[i], packed[j], n_pairs, first, least(TILE, PANEL - first), tile);
                }
            }
        }
    }
    return 0;
}
