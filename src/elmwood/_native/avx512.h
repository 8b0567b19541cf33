/* What the kernels for AVX-512 share, with VNNI or without. */
#include <immintrin.h>

#define LANES 16
#define TILE 8 /* 12 would fill the registers, but does not divide a panel */
#include "vectors.h"

INLINE Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats root(Floats a) { return _mm512_sqrt_ps(a); }
INLINE Doubles smaller_doubles(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
INLINE Doubles root_doubles(Doubles a) { return _mm512_sqrt_pd(a); }
INLINE int any(Ints mask) { return _mm512_movepi32_mask((__m512i)mask); }
