/* What the kernels take and give. Each instruction set fills one table of them. */
#ifndef ELMWOOD_KERNELS_H
#define ELMWOOD_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Activations are computed for ROWS rows at a time, and rounded to whole numbers up to LIMIT. */
enum { LIMIT = 2047, ROWS = 48 };
enum { LEAST_ORDER = 64, DENSE = -1 };

/* In the order of ACTIVATIONS and KERNELS in __init__.py. */
enum { SIGMOID, TANH, RELU, SQUARE, FOURIER, STEP, GAUSSIAN, MULTIQUADRIC, LINEAR, N_ACTIVATIONS };
enum { RBF, LAPLACIAN, EXPONENTIAL, MATERN, N_KERNELS };

/* A matrix of floats or doubles, with strides in bytes. It need not be aligned. */
typedef struct {
    char *data;
    ptrdiff_t n_rows, n_columns, row_stride, column_stride;
    int is_double;
} Matrix;

/* A few neurons of one activation, which are the layer's `first` and those after it. Unless
   `place` is DENSE, their weights times z are entries of the layer's rotations of z, from that on. */
typedef struct {
    int32_t activation, first, count, place;
    int32_t start, stop; /* the columns outside these have no weight, as for direct links */
} Panel;

/* Neuron j is an activation of weights[j] . [z, 1, |z|^2], for z = (x - offset) * factor. */
typedef struct {
    ptrdiff_t n_columns, n_panels;
    const double *offset, *factor;
    const Panel *panels;
    const float *weights; /* panels x (columns + 2) x lanes, with zeros in the unused lanes */
    ptrdiff_t order;      /* of a rotation: a power of two, and no less than the columns */
    const float *signs;   /* (1 + rotations) x order, as in hadamard.h */
} Layer;

/* The Gram matrix of rows root * [(h - centre) * scale, tail], rounded, as its lower triangle of
   square tiles. The tail starts a new panel. Each of its values takes two lanes, for the nearest
   whole number and for the remainder times 2 LIMIT. */
typedef struct {
    const float *centre, *scale; /* panels x lanes */
    const float *tail;           /* rows x n_tail */
    ptrdiff_t n_tail;
    float *roots; /* A row whose root is 0 is left out. One that does not fit has its root set so. */
    int64_t *tiles;
} Gram;

/* One side of a grid: a row of `positions`, its nodes, and how many of them a position touches. */
typedef struct {
    int32_t axis, size, width;
} Side;

/* Nodes are numbered across, then down, then grid by grid. No grid is wider down than across. */
typedef struct {
    Side down, across;
} Grid;

enum { SHARE_BITS = 24 }; /* of a position that is shared between two nodes */

/* The rows from `start` to `stop`, of positions that are stored as axes x rows. */
typedef struct {
    const uint32_t *positions;
    const Grid *grids;
    ptrdiff_t n_rows, n_grids, start, stop;
} Grids;

/* The functions return 0, or -1 if memory ran out. Rows too far out for float32 get NaN. */
typedef struct {
    const char *name;
    ptrdiff_t panel, depth; /* lanes in a panel, and the rows that add_gram takes at a time */
    int (*features)(const Layer *, const Matrix *rows, const Matrix *out);
    int (*outputs)(const Layer *, const Matrix *rows, const float *coef, ptrdiff_t n_outputs,
                   float *out);
    int (*add_gram)(const Layer *, const Matrix *rows, const Gram *);
    int (*kernel)(int kernel, double rate, const Matrix *rows, const Matrix *centres,
                  const Matrix *out);
    int (*of_distances)(int kernel, float rate, const float *, ptrdiff_t count, float *out);
    int (*grid_outputs)(const Grids *, ptrdiff_t depth, double *nodes, double *rows);
    int (*grid_sums)(const Grids *, ptrdiff_t depth, double *nodes, double *rows);
    int (*grid_gram)(const Grids *, const double *roots, ptrdiff_t part, ptrdiff_t parts,
                     ptrdiff_t n_nodes, double *gram);
} Kernels;

/* AMX needs GCC 11 or Clang 11, and the leave of the operating system, which is asked of Linux. */
#if defined(__x86_64__) && defined(__linux__) && (__GNUC__ >= 11 || __clang_major__ >= 11)
#define BUILDS_AMX
#endif

enum { MOST_INSTRUCTION_SETS = 5 };

/* Fill `found` with the tables that this processor can run, the quickest first, and count them. */
int runnable_kernels(const Kernels *found[MOST_INSTRUCTION_SETS]);

#endif
