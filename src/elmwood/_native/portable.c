/* The kernels for any processor. This file also says what each operation of the others means. */
#define LANES 4
#define TARGET
#include "vectors.h"

/* These give their second operand where the first is NaN. */
INLINE Floats smaller(Floats a, Floats b) {
    for (int k = 0; k < LANES; k++) a[k] = a[k] < b[k] ? a[k] : b[k];
    return a;
}

INLINE Floats larger(Floats a, Floats b) {
    for (int k = 0; k < LANES; k++) a[k] = a[k] > b[k] ? a[k] : b[k];
    return a;
}

INLINE Doubles smaller_doubles(Doubles a, Doubles b) {
    for (int k = 0; k < HALF; k++) a[k] = a[k] < b[k] ? a[k] : b[k];
    return a;
}

INLINE Floats root(Floats a) {
    for (int k = 0; k < LANES; k++) a[k] = sqrtf(a[k]);
    return a;
}

INLINE Doubles root_doubles(Doubles a) {
    for (int k = 0; k < HALF; k++) a[k] = sqrt(a[k]);
    return a;
}

INLINE int any(Ints mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }

/* Each lane holds two int16. Multiply those of a by those of b, and add both products. */
INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
    Ints low_a = (Ints)((Bits)a << 16) >> 16, low_b = (Ints)((Bits)b << 16) >> 16;
    return sum + low_a * low_b + (a >> 16) * (b >> 16);
}

#define NAME "portable"
#define TABLE portable_kernels
#include "table.h"
