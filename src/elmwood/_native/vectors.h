/* The vector types, in the extension of C that GCC and Clang share. Before this header, an
   instruction set defines LANES, the floats in a vector, and TARGET, its function attribute. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 16")

enum { PANEL = 2 * LANES, HALF = LANES / 2 };

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef float HalfFloats __attribute__((vector_size(2 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef double Doubles __attribute__((vector_size(4 * LANES)));
typedef uint64_t LongBits __attribute__((vector_size(4 * LANES)));

/* Subtracting zero is free, and spreads a number over the lanes. */
INLINE Floats floats(float x) { return x - (Floats){0}; }
INLINE Doubles doubles(double x) { return x - (Doubles){0}; }

INLINE Floats load_floats(const float *from) {
    Floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE Doubles load_doubles(const double *from) {
    Doubles x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* Memory that starts on a cache line, after a byte that says how far it was moved. glibc's
   aligned_alloc seldom reuses a block of the same size, so the heap would grow with each call. */
static void *allocate(ptrdiff_t n_bytes) {
    char *block = malloc((size_t)n_bytes + 64);
    if (!block) return NULL;
    const int moved = 64 - (int)((uintptr_t)block % 64);
    block[moved - 1] = (char)moved;
    return block + moved;
}

static void release(void *memory) {
    if (memory) free((char *)memory - ((char *)memory)[-1]);
}

INLINE double read_cell(const Matrix *matrix, ptrdiff_t row, ptrdiff_t column) {
    const char *cell = matrix->data + row * matrix->row_stride + column * matrix->column_stride;
    float narrow;
    double wide;
    if (matrix->is_double) {
        memcpy(&wide, cell, sizeof wide);
        return wide;
    }
    memcpy(&narrow, cell, sizeof narrow);
    return narrow;
}

/* Read HALF cells of a row, from this column on. */
INLINE Doubles read_cells(const Matrix *matrix, ptrdiff_t row, ptrdiff_t column) {
    const char *cell = matrix->data + row * matrix->row_stride + column * matrix->column_stride;
    HalfFloats narrow;
    Doubles wide = {0};
    if (!matrix->is_double && matrix->column_stride == sizeof(float)) {
        memcpy(&narrow, cell, sizeof narrow);
        return __builtin_convertvector(narrow, Doubles);
    }
    for (int k = 0; k < HALF; k++) wide[k] = read_cell(matrix, row, column + k);
    return wide;
}
