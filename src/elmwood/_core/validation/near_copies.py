"""Finding rows that are copies of one another but for a little noise in their inputs."""

import numpy as np

from elmwood._core.backends.passes import Targets
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.distances import squared_distances
from elmwood._core.features.hashing import hash_rows
from elmwood._utils.blas import limit_blas
from elmwood._utils.matrices import dense
from elmwood._utils.types import Array, Matrix

MOST_COMPARED = 50_000  # rows; every pair of them is, once a sample has shown near-copies
_MOST_CELLS = 5_000_000
_SCREENED, _NEIGHBOURS = 64, 32
_NEAR, _APART = 1 / 5, 1 / 2  # shares of the distance to the nearest row that is surely no copy
_LEAST_SHARE = 0.15
_FEWEST_GROUPS = 8
FEWEST_CASES = 20  # a table of fewer distinct rows has seen all that will come


def copy_groups(X: Array, y: Array, has_classes: bool) -> Array:
    """Label the rows that must leave together. Repeated measurements, which differ, need not."""
    if (near := near_copy_groups(X, y[:, None], has_classes, Workers())) is not None:
        return near
    _, first, inputs = np.unique(hash_rows(X), return_index=True, return_inverse=True)
    if len(first) < FEWEST_CASES:
        return np.arange(len(X))
    remeasured = np.bincount(inputs, y != y[first][inputs]) > 0
    return np.where(remeasured[inputs], np.arange(len(X)), first[inputs])


def near_copy_groups(X: Matrix, Y: Targets, has_classes: bool, workers: Workers) -> Array | None:
    """Return each row's group of near-copies, or None if the table has few.

    They have the same target, and lie close with a gap around them. Rows that merely crowd
    together have no such gap.
    """
    if not _NEIGHBOURS < X.shape[0] <= min(MOST_COMPARED, _MOST_CELLS // X.shape[1]):
        return None
    labels = hash_rows(Y[:], salt=1)
    # In the order of their hashes, the first rows are a sample that the table's order leaves alone.
    _, first, copies = np.unique(hash_rows(X) + labels, return_index=True, return_inverse=True)
    if len(first) <= _NEIGHBOURS:
        return None
    points, labels = dense(X[first]).astype(float), labels[first]
    points /= np.maximum(abs(points).max(axis=0), 1e-300)
    points -= points.mean(axis=0)
    points /= np.maximum(points.std(axis=0), 1e-12)

    def neighbours(rows: slice) -> tuple[Array, Array]:
        """Return the nearest rows, and their distances as shares."""
        squares = squared_distances(points[rows], points)
        np.fill_diagonal(squares[:, rows], np.inf)
        nearest = np.argpartition(squares, _NEIGHBOURS - 1)[:, :_NEIGHBOURS].copy()
        lengths = np.sqrt(np.take_along_axis(squares, nearest, axis=1).clip(1e-12))
        reach = np.where(
            labels[nearest] != labels[rows, None], lengths, lengths.max(axis=1)[:, None]
        )
        return nearest, lengths / reach.min(axis=1, keepdims=True)

    with limit_blas(1):
        shares = neighbours(slice(0, _SCREENED))[1]
    near = shares < _NEAR
    if near.any(axis=1).mean() < _LEAST_SHARE or near.sum() < 0.75 * (shares < _APART).sum():
        return None
    groups = np.full(len(points), -1)
    found = workers.map(neighbours, split_rows(len(points), 128), "Finding near-copies")
    all_nearest, all_shares = map(np.concatenate, zip(*found, strict=True))
    for row, (nearest, shares) in enumerate(zip(all_nearest, all_shares, strict=True)):
        if groups[row] < 0:  # each joins one leader, so that groups cannot chain along a series
            members = np.append(row, nearest[shares < _APART])
            groups[members[groups[members] < 0]] = row
    leaders, groups = np.unique(groups, return_inverse=True)
    kinds = np.unique(labels, return_inverse=True)[1]
    # Tight classes are no copies, and could not be learnt if they left whole.
    are_classes = has_classes and np.median(np.bincount(kinds[leaders])[kinds]) < _FEWEST_GROUPS
    return None if are_classes or len(leaders) < 2 * _FEWEST_GROUPS else groups[copies]
