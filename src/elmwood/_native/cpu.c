/* Which instruction sets this processor has. */
#include "kernels.h"

extern const Kernels avx512vnni_kernels, avx512_kernels, avx2_kernels, neon_kernels,
    portable_kernels;

int runnable_kernels(const Kernels *found[MOST_INSTRUCTION_SETS]) {
    int count = 0;
#if defined(__x86_64__)
    /* This also asks whether the operating system saves the wide registers. */
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq")) {
        if (__builtin_cpu_supports("avx512vnni")) found[count++] = &avx512vnni_kernels;
        found[count++] = &avx512_kernels;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        found[count++] = &avx2_kernels;
    }
#elif defined(__aarch64__)
    found[count++] = &neon_kernels;
#endif
    found[count++] = &portable_kernels;
    return count;
}
