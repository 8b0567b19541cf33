/* The kernels for x86-64 with AVX2 and FMA. Only these functions are compiled for them. */
#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#include "vectors.h"

INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats root(Floats a) { return _mm256_sqrt_ps(a); }
INLINE Doubles smaller_doubles(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
INLINE Doubles root_doubles(Doubles a) { return _mm256_sqrt_pd(a); }
INLINE int any(Ints mask) { return _mm256_movemask_ps((__m256)mask); }

INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
    sum += (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sum)); /* or GCC copies every sum to another register in each step */
    return sum;
}

#define NAME "avx2"
#define TABLE avx2_kernels
#include "table.h"
#endif
