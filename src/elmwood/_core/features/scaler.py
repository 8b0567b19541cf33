"""Bringing columns to a common scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood._core.features.samples import ReferenceSample, quantiles
from elmwood._utils.matrices import column_ranges, dense
from elmwood._utils.memory import CACHE_BYTES
from elmwood._utils.outliers import gross_outliers
from elmwood._utils.types import Array, Matrix

SCALINGS = ("auto", "standard", "minmax", "common", None)

# Scaled values are clipped here, so that their squares, summed, stay finite.
LARGEST = {4: 1e15, 8: 1e100}  # by bytes a number

# Columns are taken to share a unit, as pixels do, if there are this many and no range is more
# than this many times the median range.
_SHARED_UNIT_COLUMNS = 32
_SHARED_UNIT_RATIO = 4

_ROUNDING = 8 * np.finfo(float).eps  # a column that moves by no greater share is constant
_OUTLIER_RATIO = 30  # a deviation of this many times the bulk's range comes from outliers alone


@dataclass(frozen=True, eq=False)
class Scaler:
    """``(rows - offset) * factor``. Without an offset, sparse rows stay sparse.

    A factor of 0 ignores a column that has never left its offset. Its scaled values so far are 0
    under any factor, so one can be given to it later, and every sum over earlier rows still holds.
    """

    offset: Array | None
    factor: Array

    @classmethod
    def of(cls, sample: ReferenceSample, scaling: str | None) -> Self:
        """Learn one of the `SCALINGS` from the sample."""
        sample = _without_gross_outliers(sample) if scaling == "auto" else sample
        rows = sample.rows
        lowest, highest = column_ranges(rows)
        if scaling is None:
            return cls(None if sparse.issparse(rows) else 0 * lowest, np.ones_like(lowest))
        size = _sizes(np.maximum(abs(lowest), abs(highest)))
        mean, deviation = _mean_and_deviation(sample, size)
        ranges = highest - lowest
        # A constant column has no spread to divide by; its own size is the only unit there is.
        varies = ranges > _ROUNDING * size
        if scaling == "auto":
            flags = flag_columns(rows, lowest, highest)
            measured = varies if sparse.issparse(rows) else varies & ~flags
            scaling = "common" if _share_a_unit(ranges[measured], ranges) else "standard"
            if scaling == "standard":
                _discount_outliers(sample, mean, deviation, ~flags & (ranges > 4.5 * deviation))
                # A rare flag's small deviation would let it outweigh the rest.
                deviation = np.where(flags, ranges, deviation)
        if scaling == "common" and varies.any():
            largest = deviation[varies].max()
            spread = np.full_like(
                size, largest * np.sqrt(np.mean((deviation * varies / largest) ** 2))
            )
        else:
            spread = np.where(varies, ranges if scaling == "minmax" else deviation, size)
        offset = np.where(varies, lowest if scaling == "minmax" else mean, lowest)
        return cls(None if sparse.issparse(rows) else offset, 1 / np.maximum(spread, 1e-300))

    def ignoring_constants(self, X: Matrix, weights: Array | None) -> Self:
        """Return the scaler that ignores the columns of which these rows can teach nothing."""
        first = X[[0 if weights is None else weights.argmax()]]
        constant = self._still(X, weights, np.flatnonzero(self._at_offset(dense(first))[0]))
        if len(constant) == len(self.factor):
            return self
        factor = self.factor.copy()
        factor[constant] = 0
        return replace(self, factor=factor)

    def unmasked(self, X: Matrix, weights: Array | None) -> Self:
        """Return the scaler with a factor for each ignored column that moves in these rows."""
        if self.factor.all():
            return self
        if not len(moved := np.setdiff1d(self._ignored, self._still(X, weights, self._ignored))):
            return self
        factor, others = self.factor.copy(), self.factor[self.factor > 0]
        is_common = len(others) > 1 and others.min() == others.max() != 1  # and not all flags
        factor[moved] = others[0] if is_common else 1 / _sizes(self.origin[moved])
        return replace(self, factor=factor)

    def pooled(self, other: "Scaler") -> Self:
        """Return the scaler that uses the columns that either of two copies uses."""
        return replace(self, factor=np.where(self.factor > 0, self.factor, other.factor))

    @property
    def _ignored(self) -> Array:
        return np.flatnonzero(self.factor == 0)

    @property
    def origin(self) -> Array:
        return np.zeros(len(self.factor)) if self.offset is None else self.offset

    def _still(self, X: Matrix, weights: Array | None, columns: Array) -> Array:
        """Return those of the columns in which no row with weight leaves the offset."""
        step = max(256, CACHE_BYTES // X.shape[1]) if isinstance(X, np.ndarray) else 100_000
        for start in range(0, X.shape[0], step):
            if not len(columns):
                break
            rows = X[start : start + step][:, columns]
            if weights is not None:
                rows = rows[np.flatnonzero(weights[start : start + step])]
            if rows.shape[0]:
                ends = np.array(column_ranges(rows))
                columns = columns[self._at_offset(ends, columns).all(axis=0)]
        return columns

    def _at_offset(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        half = self.origin[columns] / 2  # halves cannot overflow
        return abs(values.astype(float) / 2 - half) <= _ROUNDING * abs(half)

    def __call__(self, rows: Matrix, dtype: DTypeLike = np.float64) -> Matrix:
        """Scale rows. The subtraction is in float64 wherever a large offset could cost digits."""
        dtype = np.dtype(dtype)
        largest = LARGEST[dtype.itemsize]
        with np.errstate(over="ignore"):
            if self.offset is None and sparse.issparse(rows):
                scaled = sparse.csr_array(rows, dtype=np.float64, copy=True)
                scaled.data = np.clip(scaled.data * self.factor[scaled.indices], -largest, largest)
                return scaled.astype(dtype, copy=False)
            rows, offset, factor = dense(rows), self.offset, self.factor
            if dtype == np.float32 and np.can_cast(rows.dtype, dtype) and self._in_float32:
                offset, factor = self._in_float32
            order: Any = "F" if rows.shape[1] < 64 else "C"  # NumPy is quickest along the long side

            def scale(part: Array) -> Array:
                part = np.array(part, factor.dtype, order=order)
                if offset is not None:
                    part -= offset
                part *= factor
                return part.clip(-largest, largest, out=part)

            if len(rows) <= (step := max(1, CACHE_BYTES // factor.nbytes)):
                return scale(rows).astype(dtype, copy=False)
            scaled = np.empty(rows.shape, dtype, order)
            for start in range(0, len(rows), step):
                scaled[start : start + step] = scale(rows[start : start + step])
        return scaled

    def undone(self, scaled: Array) -> Array:
        """Return the rows that scale to these. An ignored column is at its offset."""
        steps = np.divide(scaled, self.factor, out=np.zeros_like(scaled), where=self.factor > 0)
        return self.origin + steps

    @cached_property
    def _in_float32(self) -> tuple[Array, Array] | None:
        """The offset and the factor in float32, if that moves no scaled value by over 1e-6."""
        used = self.factor > 0
        if self.offset is None or not (abs(np.log10(self.factor[used])) < 30).all():
            return None
        if (abs(self.offset) > 16 / np.where(used, self.factor, 1e-30)).any():
            return None
        return self.offset.astype(np.float32), self.factor.astype(np.float32)


def _sizes(values: Array) -> Array:
    return np.where(abs(values) < 1e-300, 1, abs(values))


def _without_gross_outliers(sample: ReferenceSample) -> ReferenceSample:
    """Put its column's median in place of each, so that it decides no scale."""
    if sparse.issparse(sample.rows):
        return sample
    marked, medians = gross_outliers(sample.rows)
    return replace(sample, rows=np.where(marked, medians, sample.rows)) if marked.any() else sample


def _mean_and_deviation(sample: ReferenceSample, size: Array) -> tuple[Array, Array]:
    """Return weighted column statistics, dividing by `size` first so that no square overflows."""
    shares = sample.weights / sample.weights.sum()
    rows = sample.rows * (1 / size)
    if sparse.issparse(rows):
        mean = shares @ rows
        variance = np.maximum(shares @ rows.power(2) - mean**2, np.finfo(float).eps * mean**2)
    else:
        mean = np.einsum("i,ij->j", shares, rows)
        rows -= mean
        variance = np.einsum("i,ij->j", shares, np.square(rows, out=rows))
    return mean * size, np.sqrt(variance) * size


def _discount_outliers(
    sample: ReferenceSample, mean: Array, deviation: Array, suspects: Array
) -> None:
    """Where a few outliers would squash all the others, use the middle nine tenths instead."""
    for column in np.flatnonzero(suspects):
        values = quantiles(np.ravel(dense(sample.rows[:, [column]])), sample.weights, 21)[0]
        if 0 < (bulk := values[-2] - values[1]) < deviation[column] / _OUTLIER_RATIO:
            mean[column], deviation[column] = values[10], bulk


def flag_columns(rows: Matrix, lowest: Array, highest: Array) -> Array:
    """Mark the columns that hold two values or, in sparse rows, mostly zeros."""
    if sparse.issparse(rows):
        return 2 * np.ravel((rows != 0).sum(axis=0)) < rows.shape[0]
    return ((rows == lowest) | (rows == highest)).all(axis=0)


def _share_a_unit(measured: Array, ranges: Array) -> bool:
    enough = len(measured) >= _SHARED_UNIT_COLUMNS
    return enough and ranges.max() <= _SHARED_UNIT_RATIO * np.median(measured)
