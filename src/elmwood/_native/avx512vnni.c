/* The kernels for x86-64 with AVX-512 and VNNI, which multiplies and adds int16 in one step. */
#if defined(__x86_64__)
#define TARGET __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx512vnni,fma")))
#include "avx512.h"

INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
    /* With the intrinsic, GCC copies every sum to another register in each step. */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#define NAME "avx512vnni"
#define TABLE avx512vnni_kernels
#include "table.h"
#endif
