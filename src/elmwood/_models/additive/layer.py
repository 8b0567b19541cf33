"""The additive hidden layer on the training rows: its passes, and its Gram matrix."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from elmwood._core.backends.histograms import grid_gram, grid_outputs, grid_sums
from elmwood._core.backends.workers import Workers
from elmwood._models.additive.axes import place_rows
from elmwood._models.additive.neurons import Neurons
from elmwood._utils.types import Array, Matrix

_THREADED_NODES = 700


class AdditiveLayer:
    """Some terms' neurons, side by side: the `Design` that the GLM solver is given."""

    def __init__(self, parts: Sequence[Neurons], X: Array, workers: Workers) -> None:
        self.parts, self.n_rows, self.workers = parts, len(X), workers
        self.grids = place_rows([each.term for each in parts], X, workers)
        self.basis = _diagonal([each.basis for each in parts])
        self.spectra = _diagonal([each.spectra for each in parts])
        self.edges = np.cumsum([0, *(each.basis.shape[1] for each in parts)])
        owners = np.repeat(np.arange(len(parts)), np.diff(self.edges))
        self.in_dense_term = np.array([each.is_dense for each in parts])[owners]
        leading = np.arange(len(owners)) - self.edges[owners]
        n_dense = np.array([each.n_dense for each in parts])
        self.in_gram = self.in_dense_term | (leading < n_dense[owners])

    @cached_property
    def _transposed(self) -> Matrix:
        return self.basis.T

    def at_nodes(self, coef: Array) -> Array:
        """Return the effects at the grids' nodes."""
        return (self.basis @ coef.reshape(len(coef), -1)).reshape(-1, *coef.shape[1:])

    def outputs(self, coef: Array) -> Array:
        return grid_outputs(self.grids, self.at_nodes(coef), self.workers)

    def sums(self, values: Array) -> Array:
        return self.from_nodes(grid_sums(self.grids, values, self.workers))

    def from_nodes(self, sums: Array) -> Array:
        """Return the neurons' sums, given those at the grids' nodes."""
        return (self._transposed @ sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])

    def gram(self, weights: Array) -> tuple[Array, Array]:
        chosen = [k for k, each in enumerate(self.parts) if each.n_dense]
        sides, bases = self.grids.sides[chosen], []
        for side, part in zip(sides, (self.parts[k] for k in chosen), strict=True):
            if not part.is_dense:  # the rarer levels all land on one more node, which is dropped
                side[1, 1] = part.n_dense + 1
            bases.append(part.basis if part.is_dense else np.eye(part.n_dense + 1, part.n_dense))
        grids = self.grids.on(sides)
        gram = _change_basis(grid_gram(grids, weights, self.workers), bases, self.workers)
        diagonal = np.zeros(len(self.in_gram))
        if not self.in_gram.all():
            at_nodes = grid_sums(self.grids.squared(), weights, self.workers)
            diagonal = self.basis.power(2).T @ at_nodes
        diagonal[self.in_gram] = gram.diagonal()
        return gram, diagonal


def _diagonal(blocks: list[Matrix]) -> Matrix:
    matrix = sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, blocks)), "csr"))
    matrix.eliminate_zeros()
    return matrix


def _change_basis(gram: Array, bases: list[Array], workers: Workers) -> Array:
    """Return BᵀGB on and below the diagonal blocks, for a block-diagonal B."""
    nodes, neurons = (np.cumsum([0, *(each.shape[k] for each in bases)]) for k in (0, 1))
    spans = list(zip(bases, pairwise(nodes), pairwise(neurons), strict=True))
    half, out = np.empty((neurons[-1], nodes[-1])), np.zeros((neurons[-1], neurons[-1]))

    def down(first: int) -> None:
        for basis, (a, b), (i, j) in spans[first::n_parts]:
            np.matmul(basis.T, gram[a:b, :b], out=half[i:j, :b])

    def across(first: int) -> None:
        for basis, (a, b), (i, j) in spans[first::n_parts]:
            np.matmul(half[i:, a:b], basis, out=out[i:, i:j])

    n_parts = workers.n_threads if len(gram) > _THREADED_NODES else 1
    for multiply in (down, across):
        workers.quiet().run(multiply, range(n_parts), "")
    return out
