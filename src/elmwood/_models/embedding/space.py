"""The coordinates in which a neighbour embedding measures distance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from elmwood._core.features.samples import ReferenceSample
from elmwood._core.features.scaler import Scaler
from elmwood._models.embedding.responses import signs_of
from elmwood._utils.types import Array, Matrix

N_AXES = 50  # later principal components hold more noise than neighbourhood
FARTHEST = 1e6  # in deviations, so that no square overflows float32
BEND = 2.0  # deviations from the mean, beyond which a column counts by its logarithm

_EXACT_COLUMNS = 1000  # with more, a randomised SVD is quicker than the covariance's eigenvectors
_ALIKE = 16  # the power of two columns' correlation, that says how far they are one column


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
        is_mixed = np.ptp(scaler.factor) > 0 and not sparse.issparse(sample.rows)
        space = cls(scaler, bool(scaling == "auto" and is_mixed), np.empty(0))
        rows = space.scaled(sample.rows, np.float64)
        if sparse.issparse(rows):
            return replace(space, axes=_principal_axes(rows))
        rows = rows - rows.mean(axis=0)
        weights = _fair_weights(rows, sources) if space.bent else np.ones(rows.shape[1])
        return replace(space, axes=weights[:, None] * _principal_axes(rows * weights))

    def __call__(self, rows: Matrix, dtype: DTypeLike) -> Array:
        points = self.scaled(rows, dtype) @ self.axes.astype(dtype, copy=False)
        return points.clip(-FARTHEST, FARTHEST, out=points)

    def scaled(self, rows: Matrix, dtype: DTypeLike) -> Matrix:
        """Return the rows as they are before the projection."""
        rows = self.scaler(rows, dtype)
        return BEND * np.arcsinh(rows / BEND) if self.bent else rows


def _fair_weights(rows: Array, sources: Array | None) -> Array:
    """Give no column of the table more than one column's say, however many features repeat it."""
    covariance = rows.T @ rows / len(rows)
    variances = np.diag(covariance)
    deviations = np.sqrt(np.where(variances > 0, variances, 1))
    copies = ((covariance / deviations / deviations[:, None]) ** _ALIKE).sum(axis=0)
    shares = 1 / np.maximum(copies, 1)
    if sources is not None:
        shares /= np.maximum(np.bincount(sources, shares * variances), 1)[sources]
    return np.sqrt(shares)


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
