"""Finding gross errors, such as a 999 that stands for a missing value."""

import warnings

import numpy as np

from elmwood._utils.memory import CACHE_BYTES
from elmwood._utils.types import Array

_MOST = 0.05  # of a column; more are a mode of their own
_FEWEST_OTHERS = 10
_MOST_SORTED = 5000
_GAP = 4  # times the next distance from the median


def gross_outliers(columns: Array) -> tuple[Array, Array]:
    """Mark the values that stand apart and swell their column's variance. Return the medians too.

    The longer the tail of the other values, the wider the gap must be, so skewed columns pass.
    """
    step = max(1, CACHE_BYTES // (8 * len(columns)))
    blocks = (columns[:, k : k + step] for k in range(0, columns.shape[1], step))
    marked, medians = zip(*(_mark(np.asfortranarray(each, float)) for each in blocks), strict=True)
    return np.hstack(marked), np.hstack(medians)


def _mark(columns: Array) -> tuple[Array, Array]:
    n_rows, each = len(columns), np.arange(columns.shape[1])
    rising = np.sort(columns, axis=0)
    medians = rising[n_rows // 2]
    if n_rows <= _FEWEST_OTHERS:
        return np.zeros(columns.shape, bool), medians
    distances = abs(columns / 2 - medians / 2)  # halves cannot overflow
    counts = np.arange(1, max(3, int(_MOST * n_rows)) + 1)[:, None]
    reach = len(counts) + n_rows // 10 + 1  # only so many of the largest distances are needed
    ends = np.vstack([rising[:reach], rising[max(reach, n_rows - reach) :]])
    ordered = np.sort(abs(ends / 2 - medians / 2), axis=0)[::-1]
    last, following = ordered[: len(counts)], ordered[1 : len(counts) + 1]
    n_others = np.maximum(np.count_nonzero(distances, axis=0) - counts, 0)  # off the median
    with np.errstate(all="ignore"):
        tail = following / ordered[counts + n_others // 10, each]
        apart = (n_others >= _FEWEST_OTHERS) & (last / following > _GAP * np.fmax(1, 0.6 * tail))
        if not apart.any():
            return np.zeros(columns.shape, bool), medians
        bounds = np.where(apart, last, np.inf).min(axis=0)
        marked, squares = distances >= bounds, np.square(distances / bounds)
        swelling = squares.sum(axis=0, where=marked) > squares.sum(axis=0, where=~marked) / 2
    return marked & swelling, medians


class GrossTargetWarning(UserWarning):
    """A target lies far from the rest. Arguments: its value, its row, and how rows are named."""

    def __str__(self) -> str:
        value, row, place = self.args
        return (
            f"The target {value:.6g} in {place.format(row)} lies far from the rest, and may spoil "
            "the whole fit. Correct or drop such rows, or use RobustELMRegressor."
        )


def warn_of_gross_targets(
    y: Array, weights: Array | None, place: str = "row {} (counting from 0)"
) -> None:
    """Name the first of a few targets, if there are any, that would decide a least-squares fit."""
    Y = y.reshape(len(y), -1)
    extremes = np.append(Y.argmin(axis=0), Y.argmax(axis=0))  # which a sample could miss
    for row, column in _places(Y, weights, extremes)[:1]:
        warnings.warn(GrossTargetWarning(Y[row, column], row, place), stacklevel=2)


class GrossCellWarning(UserWarning):
    """An input lies far from the rest of its column. Arguments: its value, row and column."""

    def __str__(self) -> str:
        value, row, column = self.args
        return self.worded(f"X holds {value:.6g} in row {row}, column {column} (counting from 0)")

    @staticmethod
    def worded(cell: str) -> str:
        """Return the message about a cell that is described so."""
        return (
            f"{cell}, far from the rest of that column, and this model's features grow without "
            'bound. Correct or drop such rows, or use "gaussian" neurons or the "rbf" kernel.'
        )


def warn_of_gross_cells(X: Array, weights: Array | None) -> None:
    """Name the first of a few cells, if there are any, that unbounded features would magnify."""
    for row, column in _places(X, weights, np.empty(0, int))[:1]:
        warnings.warn(GrossCellWarning(X[row, column], row, column), stacklevel=2)


def _places(table: Array, weights: Array | None, suspects: Array) -> list[tuple[int, int]]:
    """Return the row and column of each gross outlier, among the suspects and a sample of rows."""
    if len(table) <= _FEWEST_OTHERS:
        return []
    rows = np.union1d(np.arange(0, len(table), 1 + len(table) // _MOST_SORTED), suspects)
    rows = rows if weights is None else rows[weights[rows] > 0]
    marked = gross_outliers(table[rows])[0] if len(rows) else ()
    return [(rows[place], column) for place, column in np.argwhere(marked)]
