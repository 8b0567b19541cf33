/* Which instruction sets this processor has. */
#include "kernels.h"

extern const Kernels amx_kernels, avx512vnni_kernels, avx512_kernels, avx2_kernels, neon_kernels,
    portable_kernels;

#ifdef BUILDS_AMX
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux lets a process use AMX's registers once it has asked, and refuses if it cannot save them. */
static int may_use_amx(void) {
    enum { AMX_INT8 = 1 << 25, ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    static _Atomic int answer = -1; /* CPUID is slow in a virtual machine */
    if (answer < 0) {
        unsigned eax, ebx, ecx, edx;
        answer = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx & AMX_INT8 &&
                 !syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA);
    }
    return answer;
}
#endif

int runnable_kernels(const Kernels *found[MOST_INSTRUCTION_SETS]) {
    int count = 0;
#if defined(__x86_64__)
    /* This also asks whether the operating system saves the wide registers. */
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq")) {
#ifdef BUILDS_AMX
        if (may_use_amx()) found[count++] = &amx_kernels;
#endif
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
