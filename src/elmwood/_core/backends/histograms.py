"""Passes over rows that lie on grids, dealt to threads. H holds the rows' neurons.

A fit makes hundreds of passes, so they show no progress.
"""

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.grids import Grids
from elmwood._utils.matrices import aligned
from elmwood._utils.types import Array

_BLOCK_TOUCHES = 2_000_000  # fewer are not worth starting a thread for
_GRAM_TOUCHES = 8_000_000


def grid_outputs(grids: Grids, at_nodes: Array, workers: Workers) -> Array:
    """Return H times values at the nodes, which may have any further axes."""
    flat = aligned(at_nodes.reshape(len(at_nodes), -1), float)
    out = np.zeros((grids.n_rows, flat.shape[1]))

    def fill(rows: slice) -> None:
        workers.backend.grid_outputs(grids, rows, flat, out[rows])

    workers.quiet().run(fill, _blocks(grids, flat.shape[1]), "")
    for nodes, values in grids.with_bags():
        out += values @ flat[nodes]
    return out.reshape(-1, *at_nodes.shape[1:])


def grid_sums(grids: Grids, at_rows: Array, workers: Workers) -> Array:
    """Return Hᵀ times values at the rows, which may have any further axes."""
    flat = aligned(at_rows.reshape(len(at_rows), -1), float)
    total = np.zeros((grids.edges[-1], flat.shape[1]))

    def count(rows: slice) -> Array:
        out = np.zeros_like(total)
        workers.backend.grid_sums(grids, rows, flat[rows], out)
        return out

    workers.quiet().run(count, _blocks(grids, flat.shape[1]), "", collect=total.__iadd__)
    for nodes, values in grids.with_bags():
        total[nodes] += values.T @ flat
    return total.reshape(-1, *at_rows.shape[1:])


def grid_gram(grids: Grids, weights: Array, workers: Workers) -> Array:
    """Return HᵀWH. Above the blocks on its diagonal, it means nothing."""
    gram, roots = np.zeros((grids.edges[-1],) * 2), np.sqrt(weights)
    parts = 1 if grids.n_rows * grids.touched**2 < 4 * _BLOCK_TOUCHES else workers.n_threads

    def add(task: tuple[slice, int]) -> None:
        rows, part = task
        workers.backend.grid_gram(grids, rows, roots[rows], part, parts, gram)

    for rows in split_rows(grids.n_rows, _GRAM_TOUCHES // grids.touched + 1):
        workers.quiet().run(add, [(rows, part) for part in range(parts)], "")
    return gram


def _blocks(grids: Grids, depth: int) -> list[slice]:
    return split_rows(grids.n_rows, _BLOCK_TOUCHES // (grids.touched * (depth + 2) // 3) + 1)
