"""The coordinates in which a neighbour embedding measures distance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from elmwood._core.features.distances import squared_distances
from elmwood._core.features.samples import ReferenceSample
from elmwood._core.features.scaler import Scaler, flag_columns
from elmwood._models.embedding.responses import signs_of
from elmwood._utils.matrices import column_ranges, gram_of
from elmwood._utils.types import Array, Matrix

N_AXES = 50  # later principal components hold more noise than neighbourhood
FARTHEST = 1e6  # in deviations, so that no square overflows float32
BEND = 2.0  # deviations from the mean, beyond which a column counts by its logarithm

_EXACT_COLUMNS = 1000  # with more, a randomised SVD is quicker than the covariance's eigenvectors
_LEAST_WEIGHT = 0.25  # of a category, beside a number
_ALIKE = 16  # the power of two flags' correlation, that says how far they are one flag


@dataclass(frozen=True, eq=False)
class Space:
    """Columns scaled, their tails perhaps drawn in, and then projected."""

    scaler: Scaler
    bent: bool
    axes: Array  # a row for each column

    @classmethod
    def of(cls, sample: ReferenceSample, scaling: str | None, sources: Array | None) -> Self:
        """Learn the leading principal axes. `sources` names each feature's column in a table."""
        scaler = Scaler.of(sample, scaling or "common")  # which changes no row's neighbours
        flags = flag_columns(sample.rows, *column_ranges(sample.rows))
        is_mixed = (np.ptp(scaler.factor) > 0 or flags.all()) and not sparse.issparse(sample.rows)
        space = cls(scaler, bool(scaling == "auto" and is_mixed), np.empty(0))
        rows = space.scaled(sample.rows, np.float64)
        if sparse.issparse(rows):
            return replace(space, axes=_principal_axes(rows))
        rows = rows - rows.mean(axis=0)
        weights = _equal_weights(rows, flags, sources) if space.bent else np.ones(rows.shape[1])
        return replace(space, axes=weights[:, None] * _principal_axes(rows * weights))

    def __call__(self, rows: Matrix, dtype: DTypeLike) -> Array:
        points = self.scaled(rows, dtype) @ self.axes.astype(dtype, copy=False)
        return points.clip(-FARTHEST, FARTHEST, out=points)

    def scaled(self, rows: Matrix, dtype: DTypeLike) -> Matrix:
        """Return the rows as they are before the projection."""
        rows = self.scaler(rows, dtype)
        return BEND * np.arcsinh(rows / BEND) if self.bent else rows


def _equal_weights(rows: Array, flags: Array, sources: Array | None) -> Array:
    """Give each column of the table equal weight at most, however many features it has."""
    variances, shares = np.mean(rows**2, axis=0), np.ones(rows.shape[1])
    marks = rows[:, flags] / np.sqrt(np.where(variances > 0, variances, 1))[flags]
    # "No phone" may be a category of six columns, and is still one fact.
    shares[flags] = 1 / np.maximum(((gram_of(marks) / len(rows)) ** _ALIKE).sum(axis=0), 1)
    categories = flags
    if sources is not None:
        shares /= np.maximum(np.bincount(sources, shares * variances), 1)[sources]
        categories = flags | (np.bincount(sources, ~flags) > 1)[sources]
    weights = np.sqrt(shares)
    if categories.any() and not categories.all():
        weights[categories] *= _category_weight(rows[:: 1 + len(rows) // 1000, ~categories])
    return weights


def _category_weight(numbers: Array) -> float:
    """Make another category about as far as a neighbour is, lest each be an island of its own."""
    distances = np.sort(squared_distances(numbers, numbers))[:, len(numbers) // 100]
    return float(np.clip(np.sqrt(np.median(distances) / 2), _LEAST_WEIGHT, 1))


def _principal_axes(rows: Matrix) -> Array:
    """Return the leading axes along which the rows vary, whatever the order of the columns."""
    width, count = rows.shape[1], min(N_AXES, *rows.shape)
    if width > _EXACT_COLUMNS:
        _, lengths, axes = randomized_svd(rows, count, n_iter=4, random_state=0)
        squares, axes = lengths**2, axes.T
    else:
        squares, axes = linalg.eigh(rows.T @ rows, subset_by_index=(width - count, width - 1))
        squares, axes = squares[::-1], axes[:, ::-1]
    axes = np.ascontiguousarray(axes[:, : max(1, np.sum(squares > 1e-12 * squares[0]))])
    return axes * signs_of(rows @ axes)
