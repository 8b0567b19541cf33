"""Bringing columns to a common scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood._core.features.samples import ReferenceSample, quantiles
from elmwood._utils.matrices import column_ranges, dense
from elmwood._utils.memory import CACHE_BYTES
from elmwood._utils.types import Array, Matrix

SCALINGS = ("auto", "standard", "minmax", "common", None)

# Scaled values are clipped here, so that their squares, summed, stay finite.
LARGEST = {4: 1e15, 8: 1e100}  # by bytes a number


# Columns are taken to share a unit, as pixels do, if there are this many and no range is more
# than this many times the median range.
_SHARED_UNIT_COLUMNS = 32
_SHARED_UNIT_RATIO = 4

_WILD = 30  # a deviation of this many times the bulk's range comes from outliers alone


@dataclass(frozen=True, eq=False)
class Scaler:
    """``(rows - offset) * factor``. Without an offset, sparse rows stay sparse."""

    offset: Array | None
    factor: Array

    @classmethod
    def of(cls, sample: ReferenceSample, scaling: str | None) -> Self:
        """Learn one of the `SCALINGS` from the sample."""
        rows = sample.rows
        lowest, highest = column_ranges(rows)
        if scaling is None:
            return cls(None if sparse.issparse(rows) else 0 * lowest, np.ones_like(lowest))
        size = np.maximum(abs(lowest), abs(highest))
        size[size < 1e-300] = 1
        mean, deviation = _mean_and_deviation(sample, size)
        ranges = highest - lowest
        # A constant column has no spread to divide by; its own size is the only unit there is.
        varies = ranges > 8 * np.finfo(float).eps * size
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

    @cached_property
    def _in_float32(self) -> tuple[Array, Array] | None:
        """The offset and the factor in float32, if that moves no scaled value by over 1e-6."""
        if self.offset is None or not (abs(np.log10(self.factor)) < 30).all():
            return None
        if (abs(self.offset) > 16 / self.factor).any():
            return None
        return self.offset.astype(np.float32), self.factor.astype(np.float32)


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
    """Where a few wild values would squash all the others, use the middle nine tenths instead."""
    for column in np.flatnonzero(suspects):
        values = quantiles(np.ravel(dense(sample.rows[:, [column]])), sample.weights, 21)[0]
        if 0 < (bulk := values[-2] - values[1]) < deviation[column] / _WILD:
            mean[column], deviation[column] = values[10], bulk


def flag_columns(rows: Matrix, lowest: Array, highest: Array) -> Array:
    """Mark the columns that hold two values or, in sparse rows, mostly zeros."""
    if sparse.issparse(rows):
        return 2 * np.ravel((rows != 0).sum(axis=0)) < rows.shape[0]
    return ((rows == lowest) | (rows == highest)).all(axis=0)


def _share_a_unit(measured: Array, ranges: Array) -> bool:
    enough = len(measured) >= _SHARED_UNIT_COLUMNS
    return enough and ranges.max() <= _SHARED_UNIT_RATIO * np.median(measured)
