/* The products of packed panels, by AMX. It multiplies int8, so each number is split as 64 a + b.
   Three products then give the same sums exactly, as in Karatsuba's multiplication:
   (64 a + b)(64 c + d) = 64 (63 ac + (a + b)(c + d) - bd) + bd. */

enum { HIGH, LOW, BOTH, N_DIGITS };
enum { STEP_PAIRS = 2 * LANES, STEPS = DEPTH / 2 / STEP_PAIRS };
enum { CACHED_PANELS = 10 }; /* which fill half of the second cache */

_Static_assert(STEPS * STEP_PAIRS * 2 == DEPTH, "rows come in whole steps");
_Static_assert(DEPTH * (63 * 32 * 32 + 94 * 94LL) <= INT32_MAX, "a tile's sums must not overflow");

typedef int16_t Shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t ShortBits __attribute__((vector_size(4 * LANES)));

/* One of AMX's eight registers: 16 x 16 sums, or a digit of 16 neurons in 64 rows. As the right
   operand it has a lane for each neuron, which holds four rows. The left is the transpose. */
typedef Ints Register[LANES];
typedef Register Digits[N_DIGITS][STEPS][2];

static const struct {
    uint8_t palette, unused[15];
    uint16_t line_bytes[16];
    uint8_t lines[16];
} SHAPES = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

/* GCC does not know that loading a register reads memory. */
#define FENCE __asm__ volatile("" ::: "memory")

INLINE Ints join_bytes(Shorts even, Shorts odd) {
    return (Ints)(((ShortBits)even & 0xff) | (ShortBits)odd << 8);
}

/* Split a panel into digits, with zeros up to the end of its last step. */
INLINE void split(Packed from, ptrdiff_t n_pairs, ptrdiff_t n_steps, Digits to) {
    for (ptrdiff_t k = 0; k < n_steps * STEP_PAIRS; k += 2) {
        const ptrdiff_t step = k / STEP_PAIRS, line = k % STEP_PAIRS / 2;
        UNROLLED for (int side = 0; side < 2; side++) {
            const Shorts x = (Shorts)(k < n_pairs ? from[k][side] : (Ints){0});
            const Shorts y = (Shorts)(k + 1 < n_pairs ? from[k + 1][side] : (Ints){0});
            to[HIGH][step][side][line] = join_bytes(x >> 6, y >> 6);
            to[LOW][step][side][line] = join_bytes(x & 63, y & 63);
            to[BOTH][step][side][line] = join_bytes((x >> 6) + (x & 63), (y >> 6) + (y & 63));
        }
    }
}

/* Interleaving the two halves of a 16 x 16 matrix four times transposes it. */
INLINE void transpose(Register matrix) {
    const Ints first = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    UNROLLED for (int round = 0; round < 4; round++) {
        Register old;
        UNROLLED for (int i = 0; i < LANES; i++) old[i] = matrix[i];
        UNROLLED for (int i = 0; i < LANES; i++) {
            const __m512i lanes = (__m512i)(first + i % 2 * HALF);
            const __m512i upper = (__m512i)old[i / 2], lower = (__m512i)old[i / 2 + HALF];
            matrix[i] = (Ints)_mm512_permutex2var_epi32(upper, lanes, lower);
        }
    }
}

/* Add the products of the neurons of one panel with those of another. Their digits outgrow the first
   cache, so they are streamed past it. */
INLINE void add_tile(Digits down, Digits across, ptrdiff_t n_steps, int64_t *tile) {
    _Alignas(64) int32_t sums[N_DIGITS][PANEL * PANEL];
    uintptr_t ahead = (uintptr_t)tile;
    FENCE;
    for (int digit = 0; digit < N_DIGITS; digit++) {
        _tile_zero(0); _tile_zero(1); _tile_zero(2); _tile_zero(3);
        for (ptrdiff_t step = 0; step < n_steps; step++) {
            UNROLLED for (int k = 0; k < 3; k++, ahead += 64) __builtin_prefetch((void *)ahead, 1, 2);
            _tile_stream_loadd(4, down[digit][step][0], sizeof(Ints));
            _tile_stream_loadd(6, across[digit][step][0], sizeof(Ints));
            _tile_dpbssd(0, 4, 6);
            _tile_stream_loadd(7, across[digit][step][1], sizeof(Ints));
            _tile_dpbssd(1, 4, 7);
            _tile_stream_loadd(5, down[digit][step][1], sizeof(Ints));
            _tile_dpbssd(2, 5, 6);
            _tile_dpbssd(3, 5, 7);
        }
        int32_t *upper = sums[digit], *lower = upper + LANES * PANEL;
        _tile_stored(0, upper, 2 * sizeof(Ints));
        _tile_stored(1, upper + LANES, 2 * sizeof(Ints));
        _tile_stored(2, lower, 2 * sizeof(Ints));
        _tile_stored(3, lower + LANES, 2 * sizeof(Ints));
    }
    FENCE;
    for (int k = 0; k < PANEL * PANEL; k++) {
        tile[k] += 64 * (int64_t)(63 * sums[HIGH][k] + sums[BOTH][k] - sums[LOW][k]) + sums[LOW][k];
    }
}

static TARGET int add_products(const Layer *layer, const Gram *gram, Packed *packed,
                               ptrdiff_t n_pairs) {
    const ptrdiff_t n_panels = count_panels(layer, gram);
    const ptrdiff_t n_steps = (n_pairs + STEP_PAIRS - 1) / STEP_PAIRS;
    Digits *across = allocate((CACHED_PANELS + 1) * sizeof(Digits));
    if (!across) return -1;
    Digits *down = across + 1;
    _tile_loadconfig(&SHAPES);
    for (ptrdiff_t first = 0; first < n_panels; first += CACHED_PANELS) {
        const ptrdiff_t stop = least(first + CACHED_PANELS, n_panels);
        for (ptrdiff_t i = first; i < stop; i++) {
            split(packed[i], n_pairs, n_steps, down[i - first]);
            for (int digit = 0; digit < N_DIGITS; digit++) {
                for (ptrdiff_t step = 0; step < n_steps; step++) {
                    transpose(down[i - first][digit][step][0]);
                    transpose(down[i - first][digit][step][1]);
                }
            }
        }
        for (ptrdiff_t j = 0; j < stop; j++) {
            split(packed[j], n_pairs, n_steps, *across);
            for (ptrdiff_t i = j < first ? first : j; i < stop; i++) {
                add_tile(down[i - first], *across, n_steps, tile_of(gram, i, j));
            }
        }
    }
    _tile_release();
    release(across);
    return 0;
}
