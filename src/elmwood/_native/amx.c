/* The kernels for x86-64 with AMX, which multiplies matrices of int8. The rest is AVX-512's. */
#include "kernels.h"

#ifdef BUILDS_AMX
#define TARGET __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma,amx-tile,amx-int8")))
#define HAS_AMX
#define DEPTH 960 /* with fewer rows, the products would wait for the int64 sums to be fetched */
#include "avx512.h"

#define NAME "amx"
#define TABLE amx_kernels
#include "table.h"
#endif
