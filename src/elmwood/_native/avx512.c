/* The kernels for x86-64 with AVX-512 but no VNNI, where BLAS would outrun those for AVX2. */
#if defined(__x86_64__)
#define TARGET __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma")))
#include "avx512.h"

INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
    sum += (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
    __asm__("" : "+v"(sum)); /* or GCC copies every sum to another register in each step */
    return sum;
}

#define NAME "avx512"
#define TABLE avx512_kernels
#include "table.h"
#endif
