/* A row times an orthogonal matrix of sign flips and Walsh-Hadamard transforms, in d log d steps. */

/* The steps of the transform within one vector. The compiler makes shuffles of these loops. */
INLINE Floats transform_lanes(Floats x) {
    UNROLLED for (int half = 1; half < LANES; half *= 2) {
        Floats other, sign;
        UNROLLED for (int k = 0; k < LANES; k++) other[k] = x[k ^ half], sign[k] = k & half ? -1 : 1;
        x = other + sign * x;
    }
    return x;
}

/* Write the transform of `from` times `factors`. There are at least four vectors of each. */
INLINE void transform(const float *from, const float *factors, ptrdiff_t count, Floats *to) {
    for (ptrdiff_t k = 0; k < count; k += 4, from += 4 * LANES, factors += 4 * LANES) {
        Floats x[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            x[i] = transform_lanes(load_floats(from + i * LANES) * load_floats(factors + i * LANES));
        }
        const Floats a = x[0] + x[1], b = x[0] - x[1], c = x[2] + x[3], d = x[2] - x[3];
        to[k] = a + c, to[k + 1] = b + d, to[k + 2] = a - c, to[k + 3] = b - d;
    }
    for (ptrdiff_t half = 4; half < count; half *= 2) {
        for (Floats *low = to; low < to + count; low += 2 * half) {
            for (ptrdiff_t k = 0; k < half; k++) {
                const Floats a = low[k], b = low[k + half];
                low[k] = a + b, low[k + half] = a - b;
            }
        }
    }
}

/* Write H diag(signs[0]) H diag(signs[rotation + 1]) z, where z is padded with any finite numbers. */
INLINE void rotate(const Layer *layer, ptrdiff_t rotation, const float *z, Floats *to) {
    const ptrdiff_t count = layer->order / LANES;
    transform(z, layer->signs + (rotation + 1) * layer->order, count, to);
    transform((const float *)to, layer->signs, count, to);
}
