"""Finding each row's nearest rows."""

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import KDTree

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.distances import lift_centres, lift_rows
from elmwood._utils.matrices import middle_of, product_into
from elmwood._utils.types import Array, Matrix

# Beyond this many multiplications, neighbours are sought among the leading principal components.
_EXACT_SEARCH = 1e11
_COMPONENTS = 32

_TREE_COLUMNS = 8  # with more, a tree is slower than comparing every pair
_GROUPS = 512


def nearest_rows(rows: Matrix, count: int, workers: Workers) -> tuple[Array, Array]:
    """Return, nearest first, the distances and positions of each row's `count` nearest others."""
    if not sparse.issparse(rows):
        if rows.shape[1] <= _TREE_COLUMNS:
            distances, neighbours = KDTree(rows).query(rows, count + 1)
            return distances[:, 1:], neighbours[:, 1:]
        rows = rows - middle_of(rows)
        if len(rows) * rows.size > _EXACT_SEARCH and rows.shape[1] > _COMPONENTS:
            rows = PCA(_COMPONENTS, copy=False, random_state=0).fit_transform(rows)
    # scikit-learn's search works in float64, and takes 1.5 times as long on a large float32 table.
    n_rows = rows.shape[0]
    points, centres = lift_rows(rows), lift_centres(rows)
    depth = -(-n_rows // _GROUPS) if 4 * count < _GROUPS < n_rows else 1
    n_groups = -(-n_rows // depth)

    def search(block: slice) -> tuple[Array, Array]:
        own = np.arange(block.stop - block.start)
        squares = np.full((len(own), depth * n_groups), np.inf, rows.dtype)
        product_into(points[block], centres, squares[:, :n_rows])
        squares[own, own + block.start] = np.inf
        # The nearest rows lie in the groups with the least minima, and minima are cheap to take.
        least = squares.reshape(len(own), depth, n_groups).min(axis=1)
        groups = np.argpartition(least, count - 1)[:, :count]
        candidates = (groups[:, :, None] + n_groups * np.arange(depth)).reshape(len(own), -1)
        squares = np.take_along_axis(squares, candidates, axis=1)
        best = np.argsort(squares, axis=1)[:, :count]
        return np.take_along_axis(squares, best, 1), np.take_along_axis(candidates, best, 1)

    found = workers.map(search, split_rows(n_rows, 256), "Finding neighbours")
    squares, neighbours = map(np.concatenate, zip(*found, strict=True))
    return np.sqrt(np.maximum(squares, 0), dtype=float), neighbours
