"""What a model remembers of its training columns: counts in bins, to compare new rows with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood._core.features.samples import subsample
from elmwood._utils.types import Array

N_EDGES = 13  # the two ends of the range, and enough between to give each month a bin
BELOW, INSIDE, ABOVE, MISSING = 0, slice(1, N_EDGES), N_EDGES, N_EDGES + 1  # the bins
MOST_COLUMNS = 5000
FEWEST_PROFILED = 10  # rows; the bins of fewer would come close to the rows themselves
_ROWS, _CELLS = (1000, 10_000), 500_000
_DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True, eq=False)
class Profile:
    """A line of edges, one of counts and a median for each column.

    A column that needs fewer edges repeats its last. NaN is missing, and infinity is `ABOVE`.
    """

    edges: Array
    counts: Array
    medians: Array

    @classmethod
    def of(cls, cells: Array) -> Self:
        """Choose bins for the columns of a matrix, and count it."""
        ordered = np.sort(np.array(cells.T, dtype=float, order="C"))
        known = [line[: np.searchsorted(line, np.inf)] for line in ordered]
        edges = np.array([_edges_of(each) for each in known])
        medians = np.array([_median_of(each) for each in known])
        return cls(edges, _counted(ordered, edges), medians)

    def count(self, cells: Array) -> Array:
        """Return how many of some other rows fall in each bin."""
        return _counted(np.sort(np.array(cells.T, dtype=float, order="C")), self.edges)


def rows_to_profile(shape: tuple[int, ...], weights: Array | None) -> Array | None:
    """Return a uniform sample of the rows that have weight, unless the table gets no profile."""
    size = int(np.clip(_CELLS // shape[1], *_ROWS))
    rows = subsample(shape[0], weights, size, np.random.default_rng(0))
    return rows if len(rows) >= FEWEST_PROFILED and shape[1] <= MOST_COLUMNS else None


def _counted(ordered: Array, edges: Array) -> Array:
    ends = np.column_stack([edges, np.full((len(edges), 2), [np.inf, np.nan])])
    below = [line.searchsorted(own, "right") for line, own in zip(ordered, ends, strict=True)]
    return np.diff(below, prepend=0)


def _median_of(ordered: Array) -> float:
    """Return the point between the two middle values, which is no one row's own."""
    middle = ordered[max(0, len(ordered) // 2 - 1) :][:2]
    return float((middle / max(1, len(middle))).sum())


def _edges_of(ordered: Array) -> Array:
    if not len(ordered):
        return np.zeros(N_EDGES)
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(starts) > N_EDGES - 2:
        # The commonest value gets a bin of its own, and the others the deciles that remain.
        sizes = np.diff(starts, prepend=0, append=len(ordered))
        mode = sizes.argmax()
        sizes[mode] = min(size := sizes[mode], (len(ordered) - size) // 9 + 1)
        cuts = sizes.cumsum().searchsorted(_DECILES * sizes.sum())
        cuts = np.append(cuts, [mode - 1, mode]) if size > sizes[mode] else cuts
        starts = starts[np.unique(cuts.clip(0, len(starts) - 1))]
    low, high = ordered[[0, -1]].clip(-1e300, 1e300)
    edges = np.full(N_EDGES, high + 1e-6 * abs(high) + 1e-300)  # as float32 may move a value
    edges[0] = low - 1e-6 * abs(low) - 1e-300
    edges[1 : len(starts) + 1] = (ordered[starts - 1] / 2 + ordered[starts] / 2).clip(low, high)
    return edges
