/* The Gram matrix of a layer's rounded outputs, as an exact product of integers. */
#include "rounding.h"
#ifdef HAS_AMX
#include "digit_products.h"
#else
#include "pair_products.h"
#endif

static TARGET int add_gram(const Layer *layer, const Matrix *rows, const Gram *gram) {
    const ptrdiff_t n_panels = count_panels(layer, gram);
    float *lifted = allocate_lifted(layer);
    Packed *packed = allocate(n_panels * (ptrdiff_t)sizeof(Packed));
    int failed = !lifted || !packed;
    for (ptrdiff_t start = 0; !failed && start < rows->n_rows; start += DEPTH) {
        const ptrdiff_t depth = least(DEPTH, rows->n_rows - start);
        for (ptrdiff_t at = 0; at < depth; at += ROWS) {
            pack_rows(layer, rows, gram, start + at, least(ROWS, depth - at), lifted, packed, at / 2);
        }
        failed = add_products(layer, gram, packed, (depth + 1) / 2) < 0;
    }
    release(lifted), release(packed);
    return -failed;
}
