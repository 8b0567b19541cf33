/* The kernels for x86-64 with AVX-512 and VNNI, which multiplies and adds int16 in one step. */
#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 16
#define TILE 8 /* 12 would fill the registers, but does not divide a panel */
#define TARGET __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx512vnni,fma")))
#include "vectors.h"

INLINE Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats root(Floats a) { return _mm512_sqrt_ps(a); }
INLINE Doubles smaller_doubles(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
INLINE Doubles root_doubles(Doubles a) { return _mm512_sqrt_pd(a); }
INLINE int any(Ints mask) { return _mm512_movepi32_mask((__m512i)mask); }

INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
    /* With the intrinsic, GCC copies every sum to another register in each step. */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#define NAME "avx512"
#define TABLE avx512_kernels
#include "table.h"
#endif
