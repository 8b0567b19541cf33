/* The activations, to float32's accuracy. The polynomials are minimax fits. */

/* Adding this rounds a float below 2^22 to a whole number, which its low bits then hold. */
#define ROUNDER 12582912.0f

INLINE Floats magnitude(Floats x) { return (Floats)((Bits)x & 0x7fffffff); }

INLINE Floats clamp(Floats x, float low, float high) {
    return smaller(larger(x, floats(low)), floats(high));
}

/* 2^x for x within +-120, with a relative error of 1e-7. */
INLINE Floats power_of_two(Floats x) {
    Floats whole = x + ROUNDER, f = x - (whole - ROUNDER);
    Floats p = 1.32647271e-3f * f + 9.67151265e-3f;
    p = p * f + 5.55073374e-2f;
    p = p * f + 2.40222421e-1f;
    p = p * f + 6.93146978e-1f;
    p = p * f + 1.0f;
    return (Floats)((Bits)p + ((Bits)whole << 23));
}

INLINE Floats cosine(Floats x) {
    /* Take off whole turns, with 2 pi in two parts of which the first multiplies exactly. */
    Floats turns = (x * 0.159154943f + ROUNDER) - ROUNDER;
    Floats angle = (x - turns * 6.28125f) - turns * 1.93530718e-3f;
    /* The cosine is the sine of what is left of a quarter turn. */
    Floats t = larger(0.25f - magnitude(angle) * 0.159154943f, floats(-0.25f)), s = t * t;
    Floats p = 39.5367061f * s - 76.5497823f;
    p = p * s + 81.6010041f;
    p = p * s - 41.3416550f;
    return (p * s + 6.28318516f) * t;
}

INLINE Floats activate(int activation, Floats x) {
    const float log2_e = 1.44269504f;
    switch (activation) {
    case SIGMOID: /* the clamps keep every result clear of subnormal numbers, which are slow */
        return 1.0f / (1.0f + power_of_two(clamp(x * -log2_e, -100, 100)));
    case TANH:
        return 2.0f / (1.0f + power_of_two(clamp(x * (-2 * log2_e), -100, 100))) - 1.0f;
    case RELU:
        return larger(x, floats(0));
    case SQUARE:
        return x * x;
    case FOURIER:
        return cosine(x);
    case STEP:
        return (Floats)((x > 0) & (Ints)floats(1));
    case GAUSSIAN:
        return power_of_two(clamp(x * log2_e, -80 * log2_e, 0));
    case MULTIQUADRIC:
        return root(larger(x, floats(0)));
    default:
        return x;
    }
}
