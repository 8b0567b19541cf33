"""Cutting the rows into overlapping cells, and deciding which cells answer a query."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import BisectingKMeans

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.distances import squared_distances
from elmwood._core.features.hashing import hash_rows
from elmwood._core.features.samples import draw_by_weight, subsample
from elmwood._models.auto.effort import Budget
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.blas import single_threaded
from elmwood._utils.options import draw_seed
from elmwood._utils.types import Array

CANDIDATE_CELLS = 6  # the nearest cells that a row may join
_ROWS_A_CENTRE = 100  # rows on which centres are placed


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells around centres. A row's margin for a cell is how much nearer its nearest centre is."""

    transform: InputTransform
    centres: Array
    reaches: Array  # the largest margin among each cell's rows

    def shares(self, X: Array, workers: Workers) -> list[tuple[Array, Array]]:
        """Return, for each cell, the rows that it answers for and its share in each answer.

        A share falls to zero at the cell's reach, so outputs have no jump between cells.
        """
        cells, shares = self.nearest(X, workers)
        slots = _by_cell(cells, np.flatnonzero(shares), len(self.centres))
        return [(each // cells.shape[1], shares.flat[each]) for each in slots]

    def nearest(self, X: Array, workers: Workers) -> tuple[Array, Array]:
        """Return the same by row: its few nearest cells, and their shares."""
        cells, margins = _nearest(self.transform, self.centres, X, workers)
        shares = np.square(np.maximum(1 - margins / self.reaches[cells], 0))
        return cells, shares / shares.sum(axis=1, keepdims=True)


def make_cells(
    transform: InputTransform,
    X: Array,
    kept: Array,
    budget: Budget,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Partition, list[Array]]:
    """Return the partition, and the rows that each of its cells learns from.

    Its centres come from the points that the model has `kept`, since one may be a point itself.
    """
    if len(X) <= budget.one_cell:
        return Partition(transform, transform(kept[:1]), np.ones(1)), [np.arange(len(X))]
    centres = _place_centres(transform, kept, -(-len(X) // budget.own_rows), rng)
    cells, margins = _nearest(transform, centres, X, workers)
    members, reaches = [], []
    for slots in _by_cell(cells, np.arange(cells.size), len(centres)):
        # A cell takes its own rows, whose margin is zero, and then those closest to its edge.
        slots = rng.permutation(slots)
        n_own = np.count_nonzero(margins.flat[slots] == 0)
        size = int(np.clip(1.25 * n_own, budget.cell_rows, 1.5 * budget.cell_rows))
        slots = slots[np.argsort(margins.flat[slots], kind="stable")[:size]]
        members.append(np.sort(slots // cells.shape[1]))
        reaches.append(margins.flat[slots].max(initial=1e-300))
    used = np.flatnonzero(list(map(len, members)))
    return Partition(transform, centres[used], np.array(reaches)[used]), [members[k] for k in used]


def _place_centres(
    transform: InputTransform, X: Array, count: int, rng: np.random.Generator
) -> Array:
    """Split the largest cluster again and again, which gives more even cells than k-means."""
    sample = transform(X[subsample(len(X), None, max(5000, _ROWS_A_CENTRE * count), rng)])
    distinct = sample[np.sort(np.unique(hash_rows(sample), return_index=True)[1])]
    if len(distinct) <= 2 * count:
        return distinct
    means = BisectingKMeans(
        count, bisecting_strategy="largest_cluster", max_iter=20, random_state=draw_seed(rng)
    )
    with single_threaded():
        return means.fit(distinct).cluster_centers_


def _nearest(
    transform: InputTransform, centres: Array, X: Array, workers: Workers
) -> tuple[Array, Array]:
    """Return each row's few nearest cells, and its margin for each."""
    count = min(CANDIDATE_CELLS, len(centres))
    cells, margins = np.zeros((len(X), count), np.int32), np.zeros((len(X), count))

    def fill(rows: slice) -> None:
        distances = squared_distances(transform(X[rows]), centres)
        cells[rows] = np.argpartition(distances, count - 1)[:, :count]
        nearest = np.take_along_axis(distances, cells[rows], axis=1)
        margins[rows] = nearest - nearest.min(axis=1, keepdims=True)

    if count > 1:
        workers.run(fill, split_rows(len(X), 2048), "Finding cells")
    return cells, margins


def _by_cell(cells: Array, slots: Array, n_cells: int) -> list[Array]:
    """Group positions in the flattened `cells` by the cell that they name."""
    named = cells.ravel()[slots]
    ends = np.bincount(named, minlength=n_cells).cumsum()
    return np.split(slots[np.argsort(named, kind="stable")], ends[:-1])


def neighbourhoods(
    transform: InputTransform,
    X: Array,
    interest: Array,
    count: int,
    size: int,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Array]:
    """Return the `size` rows nearest to each of a few, which are drawn by their interest.

    They stand in for cells. A thinner sample would not do, since the best α depends on the density.
    """
    if len(X) <= 2 * size:
        return [rng.permutation(len(X))[: 3 * size // 2]]
    anchors = transform(X[draw_by_weight(interest + 1e-12, count, rng)])
    blocks = workers.quiet().map(
        lambda rows: squared_distances(transform(X[rows]), anchors), split_rows(len(X), 4096), ""
    )
    distances = np.concatenate(blocks)
    parts: list[Array] = []
    for each in distances.T[: len(X) // size].astype(np.float32):  # so that rounding breaks no tie
        for taken in parts:
            each[taken] = np.inf
        parts.append(rng.permutation(np.sort(np.argpartition(each, size - 1)[:size])))
    return parts
