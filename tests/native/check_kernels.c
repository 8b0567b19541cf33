/* Checks every instruction set of this processor against plain loops, without Python, so that it
   can be cross-compiled and run under an emulator. Arrays have exactly their size, for sanitizers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

#define NEW(type, count) calloc((size_t)(count), sizeof(type))
#define FOR(i, count) for (int i = 0; i < (count); i++)

static long n_checks, n_failures;

static void expect(const char *what, double got, double wanted, double tolerance) {
    n_checks++;
    if (!(fabs(got - wanted) <= tolerance) && n_failures++ < 10) {
        printf("%s: %.17g, not %.17g\n", what, got, wanted);
    }
}

static double uniform(void) { return 2.0 * rand() / RAND_MAX - 1; }

static Matrix new_matrix(int n_rows, int n_columns, int is_double) {
    const ptrdiff_t size = is_double ? 8 : 4;
    return (Matrix){NEW(char, n_rows * n_columns * size), n_rows, n_columns, n_columns * size, size,
                    is_double};
}

static Matrix random_rows(int n_rows, int n_columns) {
    Matrix rows = new_matrix(n_rows, n_columns, 1);
    FOR(k, n_rows * n_columns) ((double *)rows.data)[k] = uniform();
    return rows;
}

static double activated(int activation, double x) {
    const double all[] = {1 / (1 + exp(-x)), tanh(x), fmax(x, 0),      x * x,
                          cos(x),            x > 0,   exp(fmin(x, 0)), sqrt(fmax(x, 0)), x};
    return all[activation];
}

static void check_gram(const Kernels *set, const Layer *layer, const Matrix *rows, const float *h,
                       int size) {
    const int n = (int)rows->n_rows, panel = (int)set->panel, lanes = (int)layer->n_panels * panel;
    const int n_tiles = (int)((layer->n_panels + 1) * (layer->n_panels + 2) / 2);
    float *centre = NEW(float, lanes), *scale = NEW(float, lanes);
    float *tail = NEW(float, n), *roots = NEW(float, n);
    int64_t *tiles = NEW(int64_t, n_tiles * panel * panel), *whole = NEW(int64_t, n * (size + 1));
    FOR(j, size) scale[j] = 1024; /* a power of two, so that the product is exact */
    FOR(i, n) tail[i] = LIMIT, roots[i] = i % 7 != 3;
    expect("status", set->add_gram(layer, rows, &(Gram){centre, scale, tail, 1, roots, tiles}), 0, 0);
    FOR(i, n) {
        int fits = i % 7 != 3;
        FOR(j, size) fits &= fabs(1024 * h[i * size + j]) <= LIMIT + 0.5;
        expect("root", roots[i], fits, 0);
        FOR(j, size) whole[i * (size + 1) + j] = fits * lrint(1024 * h[i * size + j]);
        whole[i * (size + 1) + size] = fits * LIMIT;
    }
    FOR(a, size + 1) FOR(b, a + 1) {
        const int down = a < size ? a : lanes, across = b < size ? b : lanes, p = down / panel;
        const int64_t *tile = tiles + (p * (p + 1) / 2 + across / panel) * panel * panel;
        int64_t sum = 0;
        FOR(i, n) sum += whole[i * (size + 1) + a] * whole[i * (size + 1) + b];
        expect("sum", (double)tile[down % panel * panel + across % panel], (double)sum, 0);
    }
    free(centre), free(scale), free(tail), free(roots), free(tiles), free(whole);
}

static void check_layer(const Kernels *set, int activation, int n, int d, int size) {
    const int panel = (int)set->panel, n_panels = (size + panel - 1) / panel;
    Matrix rows = random_rows(n, d), features = new_matrix(n, size, 0);
    double *offset = NEW(double, d), *factor = NEW(double, d);
    float *weights = NEW(float, n_panels * panel * (d + 2)), *coef = NEW(float, n_panels * panel);
    float *outputs = NEW(float, n), *h = (float *)features.data;
    Panel *panels = NEW(Panel, n_panels);
#define WEIGHT(j, k) weights[((j) / panel * (d + 2) + (k)) * panel + (j) % panel]
    FOR(k, d) offset[k] = uniform() / 4, factor[k] = 1 + uniform() / 4;
    FOR(j, size) {
        FOR(k, d + 2) WEIGHT(j, k) = (float)(uniform() / (k > d ? d : sqrt(d)));
        coef[j] = (float)uniform();
        panels[j / panel] = (Panel){activation, j / panel * panel, j % panel + 1, DENSE, 0, d};
    }
    const Layer layer = {d, n_panels, offset, factor, panels, weights, LEAST_ORDER, NULL};
    expect("status", set->features(&layer, &rows, &features), 0, 0);
    expect("status", set->outputs(&layer, &rows, coef, 1, outputs), 0, 0);
    FOR(i, n) {
        double output = 0;
        FOR(j, size) {
            double x = WEIGHT(j, d);
            FOR(k, d) {
                const double z = (((double *)rows.data)[i * d + k] - offset[k]) * factor[k];
                x += WEIGHT(j, k) * z + WEIGHT(j, d + 1) * z * z;
            }
            const double wanted = activated(activation, x);
            const double slack = fabs(activated(activation, x + 2e-6) - activated(activation, x - 2e-6));
            expect("feature", h[i * size + j], wanted, 1e-6 + slack);
            output += (double)h[i * size + j] * coef[j];
        }
        expect("output", outputs[i], output, 1e-6 * size);
    }
    check_gram(set, &layer, &rows, h, size);
    free(rows.data), free(h), free(offset), free(factor), free(weights), free(coef);
    free(outputs), free(panels);
}

static int hadamard(int j, int k) { return __builtin_parity((unsigned)(j & k)) ? -1 : 1; }

/* One rotation of rows that nearly fill its order, against the two products written out. */
static void check_rotation(const Kernels *set, int n, int order) {
    const int panel = (int)set->panel, d = order - 3;
    Matrix rows = random_rows(n, d), features = new_matrix(n, order, 0);
    double *offset = NEW(double, d), *factor = NEW(double, d), *between = NEW(double, order);
    float *weights = NEW(float, order * (d + 2)), *signs = NEW(float, 2 * order);
    Panel *panels = NEW(Panel, order / panel);
    FOR(k, d) factor[k] = 1;
    FOR(k, order + d) signs[k] = uniform() < 0 ? -1 : 1;
    FOR(p, order / panel) panels[p] = (Panel){LINEAR, p * panel, panel, p * panel, 0, d};
    const Layer layer = {d, order / panel, offset, factor, panels, weights, order, signs};
    expect("status", set->features(&layer, &rows, &features), 0, 0);
    FOR(i, n) {
        FOR(j, order) {
            between[j] = 0;
            FOR(k, d) between[j] += hadamard(j, k) * signs[order + k] * ((double *)rows.data)[i * d + k];
        }
        FOR(j, order) {
            double wanted = 0;
            FOR(k, order) wanted += hadamard(j, k) * signs[k] * between[k];
            expect("rotation", ((float *)features.data)[i * order + j], wanted, 1e-6 * order);
        }
    }
    free(rows.data), free(features.data), free(offset), free(factor), free(between), free(weights);
    free(signs), free(panels);
}

static void check_kernel(const Kernels *set, int kind, int n, int d, int size) {
    Matrix rows = random_rows(n, d), centres = random_rows(size, d), out = new_matrix(n, size, 1);
    expect("status", set->kernel(kind, 0.7, &rows, &centres, &out), 0, 0);
    FOR(i, n) FOR(j, size) {
        double l1 = 0, squares = 0;
        FOR(k, d) {
            const double apart = ((double *)rows.data)[i * d + k] - ((double *)centres.data)[j * d + k];
            l1 += fabs(apart), squares += apart * apart;
        }
        const double r = 0.7 * sqrt(squares);
        const double all[] = {exp(-0.7 * squares), exp(-0.7 * l1), exp(-r), (1 + r) * exp(-r)};
        expect("kernel", ((double *)out.data)[i * size + j], all[kind], 1e-13 * all[kind]);
    }
    free(rows.data), free(centres.data), free(out.data);
}

/* One pair of hats after one set of levels, against their neurons written out. */
static void check_grids(const Kernels *set, int n, int depth) {
    enum { NODES = 3 + 4 * 5 };
    const Grid both[] = {{{0, 1, 1}, {0, 3, 1}}, {{1, 4, 2}, {2, 5, 2}}};
    uint32_t *at = malloc(3 * n * sizeof *at);
    double *h = malloc(n * NODES * sizeof *h), *roots = malloc(n * sizeof *roots);
    double *rows = calloc(n * depth, sizeof *rows), nodes[NODES * 8], sums[NODES * 8] = {0};
    double gram[NODES * NODES] = {0};
    FOR(i, n) {
        at[i] = i % 3, at[n + i] = i * 7919u * 613 % (3 << SHARE_BITS), roots[i] = 1 + i % 2;
        at[2 * n + i] = i * 104729u % (4 << SHARE_BITS);
        const double down = ldexp(at[n + i], -SHARE_BITS), across = ldexp(at[2 * n + i], -SHARE_BITS);
        FOR(k, 3) h[i * NODES + k] = i % 3 == k;
        FOR(k, 20) h[i * NODES + 3 + k] = fmax(1 - fabs(down - k / 5), 0) * fmax(1 - fabs(across - k % 5), 0);
    }
    FOR(k, NODES * depth) nodes[k] = sin(k);
    const Grids grids = {at, both, n, 2, 0, n};
    set->grid_outputs(&grids, depth, nodes, rows), set->grid_sums(&grids, depth, sums, rows);
    expect("status", set->grid_gram(&grids, roots, 0, 1, NODES, gram), 0, 0);
    FOR(j, depth) FOR(i, n) {
        double wanted = 0;
        FOR(k, NODES) wanted += h[i * NODES + k] * nodes[k * depth + j];
        expect("grid output", rows[i * depth + j], wanted, 1e-12);
    }
    FOR(j, depth) FOR(k, NODES) {
        double wanted = 0;
        FOR(i, n) wanted += h[i * NODES + k] * rows[i * depth + j];
        expect("grid sum", sums[k * depth + j], wanted, 1e-9);
    }
    FOR(k, NODES) FOR(j, k + 1) {
        double wanted = 0;
        FOR(i, n) wanted += roots[i] * roots[i] * h[i * NODES + k] * h[i * NODES + j];
        expect("grid product", gram[k * NODES + j], wanted, 1e-9);
    }
    free(at), free(h), free(roots), free(rows);
}

int main(void) {
    const int shapes[][3] = {{1, 1, 1}, {1, 3, 17}, {513, 5, 1}, {513, 2, 17}, {1000, 9, 40}, {7, 30, 530}};
    const Kernels *sets[MOST_INSTRUCTION_SETS];
    const int n_sets = runnable_kernels(sets);
    FOR(s, n_sets) {
        FOR(k, (int)(sizeof shapes / sizeof *shapes)) {
            const int *shape = shapes[k];
            FOR(kind, N_ACTIVATIONS) check_layer(sets[s], kind, shape[0], shape[1], shape[2]);
            FOR(kind, N_KERNELS) check_kernel(sets[s], kind, shape[0], shape[1], shape[2]);
            FOR(depth, 8) check_grids(sets[s], shape[0], depth + 1);
        }
        check_rotation(sets[s], 49, 64), check_rotation(sets[s], 2, 256);
        printf("%s: %ld failures in %ld checks so far\n", sets[s]->name, n_failures, n_checks);
    }
    return n_failures != 0;
}
