/* L1 and L2 distances, and the kernels of them, in float64. Differences are taken one by one, so
   close rows lose no digits and a row's distance to itself is exactly zero. */

enum { QUERIES = 4, CENTRES = 2 * HALF, CACHED_DOUBLES = 16384 };

/* e^-x for x from 0 to 80, with a relative error of 1e-16 times x. */
INLINE Doubles decay(Doubles x) {
    const double rounder = 6755399441055744.0; /* as ROUNDER is for a float */
    Doubles whole = x * -1.4426950408889634 + rounder;
    Doubles f = (whole - rounder) * -0.6931471805599453 - x;
    /* Taylor's series, in even and odd halves so that two chains of products run at once. */
    Doubles s = f * f, even = s * (1.0 / 479001600) + 1.0 / 3628800, odd = doubles(1.0 / 39916800);
    even = even * s + 1.0 / 40320, odd = odd * s + 1.0 / 362880;
    even = even * s + 1.0 / 720, odd = odd * s + 1.0 / 5040;
    even = even * s + 1.0 / 24, odd = odd * s + 1.0 / 120;
    even = even * s + 1.0 / 2, odd = odd * s + 1.0 / 6;
    even = even * s + 1.0, odd = odd * s + 1.0;
    return (Doubles)((LongBits)(odd * f + even) + ((LongBits)whole << 52));
}

/* Turn sums over the columns into the kernel or, with a rate of 0, into its distances. */
INLINE Doubles finish(int kind, double rate, Doubles sums) {
    Doubles distances = kind == EXPONENTIAL || kind == MATERN ? root_doubles(sums) : sums;
    if (rate == 0) return distances;
    Doubles exponent = smaller_doubles(distances * rate, doubles(80));
    return kind == MATERN ? decay(exponent) * (1 + exponent) : decay(exponent);
}

/* Write QUERIES rows of `width` values, against centres packed as groups x columns x CENTRES. */
INLINE void compare(int kind, double rate, const double *queries, const Doubles *centres,
                    ptrdiff_t n_columns, ptrdiff_t width, Doubles *out) {
    for (ptrdiff_t group = 0; group < width / CENTRES; group++, centres += 2 * n_columns) {
        Doubles sums[QUERIES][2] = {0};
        for (ptrdiff_t k = 0; k < n_columns; k++) {
            UNROLLED for (int i = 0; i < 2 * QUERIES; i++) {
                Doubles apart = queries[i / 2 * n_columns + k] - centres[2 * k + i % 2];
                sums[i / 2][i % 2] += kind == LAPLACIAN ? (Doubles)((LongBits)apart & INT64_MAX)
                                                        : apart * apart;
            }
        }
        UNROLLED for (int i = 0; i < 2 * QUERIES; i++) {
            out[i / 2 * (width / HALF) + 2 * group + i % 2] = sums[i / 2][i % 2];
        }
    }
    for (ptrdiff_t k = 0; k < QUERIES * width / HALF; k++) out[k] = finish(kind, rate, out[k]);
}

/* Write the kernel between each row and each centre. Those of a row lie side by side. */
static TARGET int kernel(int kind, double rate, const Matrix *rows, const Matrix *centres,
                         const Matrix *out) {
    const ptrdiff_t n = rows->n_columns, size = sizeof(double);
    const ptrdiff_t most = least(512, (CACHED_DOUBLES / (n + 1) / CENTRES + 1) * CENTRES);
    double *packed = allocate(most * n * size), *queries = allocate(QUERIES * n * size);
    double *values = allocate(QUERIES * most * size);
    const int failed = !packed || !queries || !values;
    for (ptrdiff_t first = 0; !failed && first < centres->n_rows; first += most) {
        const ptrdiff_t count = least(most, centres->n_rows - first);
        const ptrdiff_t width = (count + CENTRES - 1) / CENTRES * CENTRES;
        for (ptrdiff_t j = 0; j < width; j++) { /* the last centre fills up its group */
            double *lane = packed + j / CENTRES * n * CENTRES + j % CENTRES;
            for (ptrdiff_t k = 0; k < n; k++) {
                lane[k * CENTRES] = read_cell(centres, first + least(j, count - 1), k);
            }
        }
        for (ptrdiff_t start = 0; start < rows->n_rows; start += QUERIES) {
            for (ptrdiff_t i = 0; i < QUERIES; i++) {
                for (ptrdiff_t k = 0; k < n; k++) {
                    queries[i * n + k] = read_cell(rows, least(start + i, rows->n_rows - 1), k);
                }
            }
            switch (kind) {
#define CASE(kind) case kind: compare(kind, rate, queries, (Doubles *)packed, n, width, (Doubles *)values); break
                CASE(RBF); CASE(LAPLACIAN); CASE(EXPONENTIAL); CASE(MATERN);
#undef CASE
            }
            for (ptrdiff_t i = 0; i < least(QUERIES, rows->n_rows - start); i++) {
                char *to = out->data + (start + i) * out->row_stride + first * out->column_stride;
                if (out->is_double) {
                    memcpy(to, values + i * width, (size_t)(count * size));
                } else {
                    float narrow[512];
                    for (ptrdiff_t j = 0; j < count; j++) narrow[j] = (float)values[i * width + j];
                    memcpy(to, narrow, (size_t)count * sizeof(float));
                }
            }
        }
    }
    release(packed), release(queries), release(values);
    return -failed;
}

INLINE Floats fall(int kind, float rate, Floats distances) {
    Floats exponent = smaller(distances * rate, floats(80)), value = activate(GAUSSIAN, -exponent);
    return kind == MATERN ? value * (1 + exponent) : value;
}

/* Write the kernel of distances that are already known, in float32. */
static TARGET int of_distances(int kind, float rate, const float *distances, ptrdiff_t count,
                               float *out) {
    ptrdiff_t k = 0;
    Floats values = {0};
    for (; k + LANES <= count; k += LANES) {
        values = fall(kind, rate, load_floats(distances + k));
        memcpy(out + k, &values, sizeof values);
    }
    memcpy(&values, distances + k, (size_t)(count - k) * sizeof(float));
    values = fall(kind, rate, values);
    memcpy(out + k, &values, (size_t)(count - k) * sizeof(float));
    return 0;
}
