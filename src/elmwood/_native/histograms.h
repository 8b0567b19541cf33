/* Sums over rows of grids of hat functions. A row touches one, two or four nodes of each grid, so
   the work is that of a histogram, however many nodes there are. */

enum { HISTOGRAM_ROWS = 8000, CACHED_VALUES = 8192 };

/* Return the first node that a position touches, and set the second's share. Any value is safe. */
INLINE ptrdiff_t locate(uint32_t position, int32_t size, int width, double *share) {
    if (width == 1) return least(position, size - 1);
    ptrdiff_t node = least(position >> SHARE_BITS, size - 2);
    *share = (double)((int64_t)position - (node << SHARE_BITS)) * (1.0 / (1 << SHARE_BITS));
    return node;
}

/* A grid's place among all the nodes, and its rows' positions. */
typedef struct {
    const uint32_t *down, *across;
    int32_t height, stride; /* nodes down, and across */
    ptrdiff_t first;
} Walk;

INLINE Walk walk(const Grids *grids, const Grid *grid, ptrdiff_t first) {
    const uint32_t *positions = grids->positions;
    return (Walk){positions + grid->down.axis * grids->n_rows,
                  positions + grid->across.axis * grids->n_rows, grid->down.size,
                  grid->across.size, first};
}

/* Return the first node that a row touches, and set the values there. `down` is 0 for no axis. */
INLINE ptrdiff_t touch(const Walk *w, ptrdiff_t row, int down, int across, double values[4]) {
    double d = 0, a = 0;
    ptrdiff_t node = w->first + locate(w->across[row], w->stride, across, &a);
    if (down) node += w->stride * locate(w->down[row], w->height, down, &d);
    if (across == 1) values[0] = 1;
    else if (down < 2) values[0] = 1 - a, values[1] = a;
    else values[3] = d * a, values[2] = d - d * a, values[1] = a - d * a, values[0] = 1 - d - values[1];
    return node;
}

INLINE ptrdiff_t corner(int k, ptrdiff_t stride) { return (k & 1) + (k >> 1) * stride; }

/* Call a function with a grid's two widths as constants, so that its loops unroll. */
#define BY_SHAPE(grid, function, ...)                                       \
    if ((grid)->down.size == 1 && (grid)->across.width == 1) function(0, 1, __VA_ARGS__); \
    else if ((grid)->down.size == 1) function(0, 2, __VA_ARGS__);           \
    else if ((grid)->across.width == 1) function(1, 1, __VA_ARGS__);        \
    else if ((grid)->down.width == 1) function(1, 2, __VA_ARGS__);          \
    else function(2, 2, __VA_ARGS__)

/* The compiler would leave loops over so few values scalar. */
enum { WIDE = HALF < 4 ? HALF : 4 };
typedef double Wide __attribute__((vector_size(WIDE * sizeof(double)), aligned(8)));
typedef double Two __attribute__((vector_size(2 * sizeof(double)), aligned(8)));

#define CARRY(Type)                                                                  \
    {                                                                                \
        Type own = *(Type *)(rows + j);                                              \
        UNROLLED for (int k = 0; k < count; k++) {                                   \
            Type *at = (Type *)(node + j + depth * corner(k, w->stride));            \
            if (to_nodes) *at += values[k] * own;                                    \
            else own += values[k] * *at;                                             \
        }                                                                            \
        if (!to_nodes) *(Type *)(rows + j) = own;                                    \
        j += sizeof own / sizeof(double);                                            \
    }

/* Add the nodes' values to the rows', or the other way round. */
INLINE void carry(int down, int across, const Walk *w, ptrdiff_t start, ptrdiff_t stop,
                  ptrdiff_t depth, int to_nodes, double *restrict nodes, double *restrict rows) {
    const int count = down == 2 ? 4 : across;
    for (ptrdiff_t i = start, j = 0; i < stop; i++, rows += depth, j = 0) {
        double values[4], *node = nodes + depth * touch(w, i, down, across, values);
        while (j + WIDE <= depth) CARRY(Wide)
        if (j + 2 <= depth) CARRY(Two)
        if (j < depth) CARRY(double)
    }
}

INLINE void carry_all(const Grids *grids, ptrdiff_t depth, int to_nodes, double *nodes,
                      double *rows) {
    ptrdiff_t step = CACHED_VALUES / depth + 1;
    for (ptrdiff_t start = grids->start; start < grids->stop; start += step) {
        ptrdiff_t stop = least(start + step, grids->stop), first = 0;
        double *block = rows + (start - grids->start) * depth;
        for (const Grid *grid = grids->grids; grid < grids->grids + grids->n_grids; grid++) {
            Walk w = walk(grids, grid, first);
            BY_SHAPE(grid, carry, &w, start, stop, depth, to_nodes, nodes, block);
            first += (ptrdiff_t)w.height * w.stride;
        }
    }
}

INLINE void carry_by_depth(const Grids *grids, ptrdiff_t depth, int to_nodes, double *nodes,
                           double *rows) {
    if (depth == 1) carry_all(grids, 1, to_nodes, nodes, rows);
    else if (depth == 2) carry_all(grids, 2, to_nodes, nodes, rows);
    else if (depth == 4) carry_all(grids, 4, to_nodes, nodes, rows);
    else if (depth == 8) carry_all(grids, 8, to_nodes, nodes, rows);
    else carry_all(grids, depth, to_nodes, nodes, rows);
}

TARGET static int grid_outputs(const Grids *grids, ptrdiff_t depth, double *nodes, double *rows) {
    carry_by_depth(grids, depth, 0, nodes, rows);
    return 0;
}

TARGET static int grid_sums(const Grids *grids, ptrdiff_t depth, double *nodes, double *rows) {
    carry_by_depth(grids, depth, 1, nodes, rows);
    return 0;
}

/* A block of rows on one grid: each row's first node, and its values times the root of its weight. */
typedef struct {
    int32_t *nodes;
    double *values;
    ptrdiff_t first, stride, size;
    int count; /* values a row */
} Touches;

INLINE void expand(int down, int across, const Walk *w, ptrdiff_t start, ptrdiff_t n_rows,
                   const double *roots, const Touches *t) {
    const int count = down == 2 ? 4 : across;
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        double values[4];
        t->nodes[i] = (int32_t)touch(w, start + i, down, across, values);
        for (int k = 0; k < count; k++) t->values[i * count + k] = roots[i] * values[k];
    }
}

INLINE void cross(int m, int n, const Touches *a, const Touches *b, ptrdiff_t n_rows,
                  ptrdiff_t n_nodes, double *restrict gram) {
    const double *restrict u = a->values, *restrict v = b->values;
    const ptrdiff_t down = a->stride, across = b->stride;
    gram += a->first * n_nodes + b->first;
    for (ptrdiff_t i = 0; i < n_rows; i++, u += m, v += n) {
        double *cell = gram + a->nodes[i] * n_nodes + b->nodes[i];
        UNROLLED for (int j = 0; j < m; j++) {
            double *line = cell + corner(j, down) * n_nodes;
            if (n == 1) *line += u[j] * *v;
            if (n >= 2) *(Two *)line += u[j] * *(const Two *)v;
            if (n == 4) *(Two *)(line + across) += u[j] * *(const Two *)(v + 2);
        }
    }
}

INLINE void cross_by_count(int m, const Touches *a, const Touches *b, ptrdiff_t n_rows,
                           ptrdiff_t n_nodes, double *gram) {
    if (b->count == 1) cross(m, 1, a, b, n_rows, n_nodes, gram);
    else if (b->count == 2) cross(m, 2, a, b, n_rows, n_nodes, gram);
    else cross(m, 4, a, b, n_rows, n_nodes, gram);
}

/* Add the blocks on and below the diagonal, for the grids `part`, `part + parts` and so on. Those
   are whole rows of the matrix, so threads can share it, and the sums do not depend on them. */
TARGET static int grid_gram(const Grids *grids, const double *roots, ptrdiff_t part,
                            ptrdiff_t parts, ptrdiff_t n_nodes, double *gram) {
    ptrdiff_t n_grids = grids->n_grids, first = 0, most = grids->stop - grids->start;
    most = least(most, HISTOGRAM_ROWS);
    Touches *all = malloc(n_grids * sizeof *all);
    int32_t *nodes = malloc(n_grids * most * sizeof *nodes);
    double *values = malloc(n_grids * most * 4 * sizeof *values), *unused = values;
    int status = all && nodes && values ? 0 : -1;
    for (ptrdiff_t g = 0; !status && g < n_grids; first += all[g++].size) {
        const Grid *grid = &grids->grids[g];
        all[g] = (Touches){nodes + g * most, unused, first, grid->across.size,
                           (ptrdiff_t)grid->down.size * grid->across.size,
                           grid->down.width * grid->across.width};
        unused += all[g].count * most;
    }
    for (ptrdiff_t start = grids->start; !status && start < grids->stop; start += most) {
        ptrdiff_t n_rows = least(grids->stop - start, most);
        for (ptrdiff_t g = 0; g < n_grids; g++) {
            Walk w = walk(grids, &grids->grids[g], 0);
            BY_SHAPE(&grids->grids[g], expand, &w, start, n_rows, roots + start - grids->start, &all[g]);
        }
        for (ptrdiff_t g = part; g < n_grids; g += parts) {
            for (const Touches *a = &all[g], *b = all; b <= a; b++) {
                if (a->count == 1) cross_by_count(1, a, b, n_rows, n_nodes, gram);
                else if (a->count == 2) cross_by_count(2, a, b, n_rows, n_nodes, gram);
                else cross_by_count(4, a, b, n_rows, n_nodes, gram);
            }
        }
    }
    free(all), free(nodes), free(values);
    return status;
}
