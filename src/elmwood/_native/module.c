/* The Python module. It checks every size, so that the kernels need not, and runs them without the
   interpreter's lock. It takes any buffer, and so needs no NumPy to build. */
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>
#include <string.h>

#include "kernels.h"

/* The buffers of one call. After an error, the functions below do nothing more. */
typedef struct {
    Py_buffer views[13];
    int count, failed;
} Call;

static void require(Call *call, int condition, const char *what) {
    if (!condition && !call->failed) {
        PyErr_Format(PyExc_ValueError, "A kernel was given the wrong %s.", what);
        call->failed = 1;
    }
}

static Py_buffer *view_of(Call *call, PyObject *object, int flags) {
    Py_buffer *view = &call->views[call->count];
    if (call->failed || PyObject_GetBuffer(object, view, flags | PyBUF_FORMAT) < 0) {
        call->failed = 1;
        return NULL;
    }
    call->count++;
    return view;
}

/* Tell whether a buffer holds native numbers of one of these struct codes, and of this size. */
static int holds(const Py_buffer *view, const char *codes, Py_ssize_t size) {
    const char order = view->format[0], own = PY_LITTLE_ENDIAN ? '<' : '>';
    const char *code = view->format + (order == '=' || order == own);
    return code[0] && !code[1] && strchr(codes, code[0]) && view->itemsize == size;
}

/* Return an aligned, contiguous array's data. A negative `*length` is set; another is required. */
static void *flat(Call *call, PyObject *object, const char *codes, Py_ssize_t size,
                  Py_ssize_t *length, int flags) {
    Py_buffer *view = view_of(call, object, PyBUF_C_CONTIGUOUS | flags);
    if (!view) return NULL;
    if (*length < 0) *length = view->len / size;
    require(call, holds(view, codes, size) && (uintptr_t)view->buf % (size_t)size == 0, "type");
    require(call, view->len / size == *length, "size");
    return view->buf;
}

static float *flat_floats(Call *call, PyObject *object, Py_ssize_t length, int flags) {
    return flat(call, object, "f", sizeof(float), &length, flags);
}

static Matrix matrix(Call *call, PyObject *object, int flags) {
    Py_buffer *view = view_of(call, object, PyBUF_STRIDES | flags);
    require(call, view && view->ndim == 2 && (holds(view, "f", 4) || holds(view, "d", 8)), "type");
    if (call->failed) return (Matrix){0};
    Py_ssize_t step = view->shape[1] > 1 ? view->strides[1] : view->itemsize;
    require(call, !flags || step == view->itemsize, "layout"); /* rows are written whole */
    return (Matrix){view->buf, view->shape[0], view->shape[1], view->strides[0], step,
                    view->itemsize == 8};
}

static const Kernels *kernels_named(Call *call, const char *name) {
    const Kernels *found[MOST_INSTRUCTION_SETS];
    int count = runnable_kernels(found), k = 0;
    while (k < count - 1 && strcmp(found[k]->name, name)) k++;
    require(call, !strcmp(found[k]->name, name), "instruction set");
    return found[k];
}

/* A layer and its rows, from the arguments that the three functions of layers begin with. */
typedef struct {
    const char *name;
    PyObject *offset, *factor, *panels, *weights, *signs, *X;
    const Kernels *kernels;
    Layer layer;
    Matrix rows;
    Py_ssize_t lanes, n_neurons;
} Start;

#define START "s(OOOOO)O"
#define START_OF(s) &s.name, &s.offset, &s.factor, &s.panels, &s.weights, &s.signs, &s.X

static void check_start(Call *call, Start *s) {
    Py_ssize_t n_ints = -1;
    s->kernels = kernels_named(call, s->name);
    s->rows = matrix(call, s->X, 0);
    Py_ssize_t n_columns = s->layer.n_columns = s->rows.n_columns;
    s->layer.offset = flat(call, s->offset, "d", sizeof(double), &n_columns, 0);
    s->layer.factor = flat(call, s->factor, "d", sizeof(double), &n_columns, 0);
    s->layer.panels = flat(call, s->panels, "il", sizeof(int32_t), &n_ints, 0);
    s->layer.n_panels = n_ints / 6;
    s->lanes = s->layer.n_panels * s->kernels->panel;
    require(call, s->lanes > 0, "size");
    s->layer.weights = flat_floats(call, s->weights, s->lanes * (n_columns + 2), 0);
    Py_ssize_t order = LEAST_ORDER, n_rotations = 0;
    while (order < n_columns) order *= 2;
    for (Py_ssize_t p = 0; !call->failed && p < s->layer.n_panels; p++) {
        const Panel each = s->layer.panels[p];
        require(call, each.activation >= 0 && each.activation < N_ACTIVATIONS, "activation");
        require(call, each.count > 0 && each.count <= s->kernels->panel, "panel");
        require(call, each.first == s->n_neurons, "panel");
        require(call, each.start >= 0 && each.stop <= n_columns, "panel");
        s->n_neurons += each.count;
        if (each.place == DENSE) continue;
        const int follows = p && each.place - s->kernels->panel == s->layer.panels[p - 1].place;
        require(call, each.place >= 0 && each.place % s->kernels->panel == 0, "panel");
        require(call, each.place % order ? follows : each.place == n_rotations++ * order, "panel");
    }
    s->layer.order = order;
    s->layer.signs = flat_floats(call, s->signs, (1 + n_rotations) * order, 0);
}

static PyObject *finish(Call *call, int status) {
    while (call->count) PyBuffer_Release(&call->views[--call->count]);
    if (call->failed) return NULL;
    return status ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

#define RUN(call, work)                 \
    int status = 0;                     \
    if (!(call).failed) {               \
        Py_BEGIN_ALLOW_THREADS          \
        status = (work);                \
        Py_END_ALLOW_THREADS            \
    }                                   \
    return finish(&(call), status)

static PyObject *features(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call = {0};
    Start s = {0};
    PyObject *to;
    if (!PyArg_ParseTuple(arguments, START "O", START_OF(s), &to)) return NULL;
    check_start(&call, &s);
    Matrix out = matrix(&call, to, PyBUF_WRITABLE);
    require(&call, out.n_rows == s.rows.n_rows && out.n_columns == s.n_neurons, "size");
    require(&call, !out.is_double, "type");
    RUN(call, s.kernels->features(&s.layer, &s.rows, &out));
}

static PyObject *outputs(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call = {0};
    Start s = {0};
    PyObject *weights, *to;
    if (!PyArg_ParseTuple(arguments, START "OO", START_OF(s), &weights, &to)) return NULL;
    check_start(&call, &s);
    Py_ssize_t length = -1;
    const float *coef = flat(&call, weights, "f", sizeof(float), &length, 0);
    Py_ssize_t n_outputs = call.failed ? 0 : length / s.lanes;
    float *out = flat_floats(&call, to, s.rows.n_rows * n_outputs, PyBUF_WRITABLE);
    RUN(call, s.kernels->outputs(&s.layer, &s.rows, coef, n_outputs, out));
}

static PyObject *add_gram(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call = {0};
    Start s = {0};
    Gram gram = {0};
    PyObject *centre, *scale, *tail, *roots, *tiles;
    if (!PyArg_ParseTuple(arguments, START "OOOOO", START_OF(s), &centre, &scale, &tail, &roots,
                          &tiles)) {
        return NULL;
    }
    check_start(&call, &s);
    require(&call, s.rows.n_rows > 0, "size");
    Py_ssize_t panel = s.kernels->panel, length = -1;
    gram.centre = flat_floats(&call, centre, s.lanes, 0);
    gram.scale = flat_floats(&call, scale, s.lanes, 0);
    gram.roots = flat_floats(&call, roots, s.rows.n_rows, PyBUF_WRITABLE);
    gram.tail = flat(&call, tail, "f", sizeof(float), &length, 0);
    gram.n_tail = call.failed ? 0 : length / s.rows.n_rows;
    Py_ssize_t n_panels = s.layer.n_panels + (2 * gram.n_tail + panel - 1) / panel;
    length = n_panels * (n_panels + 1) / 2 * panel * panel;
    gram.tiles = flat(&call, tiles, "lq", sizeof(int64_t), &length, PyBUF_WRITABLE);
    RUN(call, s.kernels->add_gram(&s.layer, &s.rows, &gram));
}

static PyObject *kernel(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call = {0};
    const char *name;
    int kind;
    double rate;
    PyObject *X, *others, *to;
    if (!PyArg_ParseTuple(arguments, "sidOOO", &name, &kind, &rate, &X, &others, &to)) return NULL;
    const Kernels *kernels = kernels_named(&call, name);
    Matrix rows = matrix(&call, X, 0), centres = matrix(&call, others, 0);
    Matrix out = matrix(&call, to, PyBUF_WRITABLE);
    require(&call, kind >= 0 && kind < N_KERNELS && rate >= 0, "kernel");
    require(&call, rows.n_columns == centres.n_columns, "size");
    require(&call, out.n_rows == rows.n_rows && out.n_columns == centres.n_rows, "size");
    RUN(call, kernels->kernel(kind, rate, &rows, &centres, &out));
}

static PyObject *of_distances(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call = {0};
    const char *name;
    int kind;
    float rate;
    PyObject *from, *to;
    if (!PyArg_ParseTuple(arguments, "sifOO", &name, &kind, &rate, &from, &to)) return NULL;
    const Kernels *kernels = kernels_named(&call, name);
    Py_ssize_t count = -1;
    const float *distances = flat(&call, from, "f", sizeof(float), &count, 0);
    float *out = flat_floats(&call, to, count, PyBUF_WRITABLE);
    require(&call, kind >= 0 && kind < N_KERNELS && rate >= 0, "kernel");
    RUN(call, kernels->of_distances(kind, rate, distances, count, out));
}

/* Grids and their rows, from the arguments that the three functions of grids begin with. */
typedef struct {
    const char *name;
    PyObject *positions, *sides;
    const Kernels *kernels;
    Grids grids;
    Py_ssize_t n_nodes;
} GridStart;

#define GRIDS "s(OOnn)"
#define GRIDS_OF(s) &s.name, &s.positions, &s.sides, &s.grids.start, &s.grids.stop

static void check_grids(Call *call, GridStart *s) {
    Grids *grids = &s->grids;
    Py_ssize_t n_values = -1, n_ints = -1;
    s->kernels = kernels_named(call, s->name);
    grids->positions = flat(call, s->positions, "IL", sizeof(uint32_t), &n_values, 0);
    require(call, !call->failed && call->views[call->count - 1].ndim == 2, "size");
    if (call->failed) return;
    const Py_ssize_t *shape = call->views[call->count - 1].shape;
    grids->grids = flat(call, s->sides, "il", sizeof(int32_t), &n_ints, 0);
    grids->n_rows = shape[1], grids->n_grids = n_ints / 6;
    require(call, 0 <= grids->start && grids->start < grids->stop && grids->stop <= shape[1], "size");
    require(call, grids->n_grids > 0, "size");
    for (Py_ssize_t g = 0; !call->failed && g < grids->n_grids; g++) {
        const Side down = grids->grids[g].down, across = grids->grids[g].across;
        require(call, down.axis >= 0 && down.axis < shape[0], "axis");
        require(call, across.axis >= 0 && across.axis < shape[0], "axis");
        require(call, 1 <= down.width && down.width <= across.width && across.width <= 2, "grid");
        require(call, down.size >= down.width && across.size >= across.width, "grid");
        s->n_nodes += (Py_ssize_t)down.size * across.size;
        require(call, s->n_nodes <= INT32_MAX, "grid");
    }
}

static PyObject *carry(PyObject *arguments, int to_nodes) {
    Call call = {0};
    GridStart s = {0};
    PyObject *at_nodes, *at_rows;
    if (!PyArg_ParseTuple(arguments, GRIDS "OO", GRIDS_OF(s), &at_nodes, &at_rows)) return NULL;
    check_grids(&call, &s);
    Py_ssize_t length = -1;
    double *nodes = flat(&call, at_nodes, "d", sizeof(double), &length, to_nodes * PyBUF_WRITABLE);
    Py_ssize_t depth = call.failed ? 0 : length / s.n_nodes;
    require(&call, depth > 0 && depth * s.n_nodes == length, "size");
    length = depth * (s.grids.stop - s.grids.start);
    double *rows = flat(&call, at_rows, "d", sizeof(double), &length, !to_nodes * PyBUF_WRITABLE);
    RUN(call, (to_nodes ? s.kernels->grid_sums : s.kernels->grid_outputs)(&s.grids, depth, nodes, rows));
}

static PyObject *grid_outputs(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return carry(arguments, 0);
}

static PyObject *grid_sums(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return carry(arguments, 1);
}

static PyObject *grid_gram(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call = {0};
    GridStart s = {0};
    PyObject *weights, *to;
    Py_ssize_t part, parts;
    if (!PyArg_ParseTuple(arguments, GRIDS "OnnO", GRIDS_OF(s), &weights, &part, &parts, &to)) {
        return NULL;
    }
    check_grids(&call, &s);
    require(&call, 0 <= part && part < parts && parts <= INT32_MAX, "part");
    Py_ssize_t n_rows = call.failed ? 0 : s.grids.stop - s.grids.start;
    Py_ssize_t length = call.failed ? 0 : s.n_nodes * s.n_nodes;
    const double *roots = flat(&call, weights, "d", sizeof(double), &n_rows, 0);
    double *gram = flat(&call, to, "d", sizeof(double), &length, PyBUF_WRITABLE);
    RUN(call, s.kernels->grid_gram(&s.grids, roots, part, parts, s.n_nodes, gram));
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    const Kernels *found[MOST_INSTRUCTION_SETS];
    PyObject *sets = PyDict_New();
    for (int k = 0, count = runnable_kernels(found); sets && k < count; k++) {
        PyObject *sizes = Py_BuildValue("nn", found[k]->panel, found[k]->depth);
        if (!sizes || PyDict_SetItemString(sets, found[k]->name, sizes) < 0) Py_CLEAR(sets);
        Py_XDECREF(sizes);
    }
    return sets;
}

static PyMethodDef functions[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS,
     "Return the panel and the depth of each instruction set here, the quickest first."},
    {"features", features, METH_VARARGS, "features(set, layer, rows, out)"},
    {"outputs", outputs, METH_VARARGS, "outputs(set, layer, rows, coef, out)"},
    {"add_gram", add_gram, METH_VARARGS,
     "add_gram(set, layer, rows, centre, scale, tail, roots, tiles)"},
    {"kernel", kernel, METH_VARARGS, "kernel(set, kernel, rate, rows, centres, out)"},
    {"of_distances", of_distances, METH_VARARGS, "of_distances(set, kernel, rate, from, out)"},
    {"grid_outputs", grid_outputs, METH_VARARGS, "grid_outputs(set, grids, nodes, rows)"},
    {"grid_sums", grid_sums, METH_VARARGS, "grid_sums(set, grids, nodes, rows)"},
    {"grid_gram", grid_gram, METH_VARARGS, "grid_gram(set, grids, roots, part, parts, gram)"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_methods = functions};

PyMODINIT_FUNC PyInit__kernels(void) { return PyModuleDef_Init(&definition); }
