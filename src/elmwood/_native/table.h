/* Compiles every kernel for the instruction set whose file includes this one. */
#include "activations.h"
#include "distances.h"
#include "hadamard.h"
#include "layer.h"
#include "gram.h"
#include "histograms.h"

const Kernels TABLE = {
    NAME, PANEL, DEPTH,
    features, outputs, add_gram, kernel, of_distances, grid_outputs, grid_sums, grid_gram,
};
