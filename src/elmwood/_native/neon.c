/* The kernels for 64-bit Arm, which always has NEON. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#define TARGET
#include "vectors.h"

INLINE Floats smaller(Floats a, Floats b) { return vminnmq_f32(a, b); }
INLINE Floats larger(Floats a, Floats b) { return vmaxnmq_f32(a, b); }
INLINE Floats root(Floats a) { return vsqrtq_f32(a); }
INLINE Doubles smaller_doubles(Doubles a, Doubles b) { return vminnmq_f64(a, b); }
INLINE Doubles root_doubles(Doubles a) { return vsqrtq_f64(a); }
INLINE int any(Ints mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }

INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

#define NAME "neon"
#define TABLE neon_kernels
#include "table.h"
#endif
