"""Input transforms: the coordinates in which the kernels measure distance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from elmwood._core.features.curves import Curves
from elmwood._core.features.samples import ReferenceSample, quantiles
from elmwood._core.features.scaler import Scaler, flag_columns
from elmwood._utils.types import Array

FARTHEST = 1e4  # no row is placed farther out, so that none overflows or swamps a mean
_KNOTS = 256


@dataclass(frozen=True, eq=False)
class InputTransform:
    """Columns scaled, bent and weighted. Those of no weight are left out."""

    kind: str  # "standard", "common" or "ranks"; in earlier files also "arcsinh"
    scaler: Scaler
    weights: Array
    knots: Array | None = None  # for ranks: a row of sorted values for each column,
    heights: Array | None = None  # and where each of them goes

    @classmethod
    def of(cls, sample: ReferenceSample, kind: str, usable: Array) -> Self:
        """Learn a transform in which all the usable columns that vary weigh the same."""
        rows = sample.rows
        lowest, highest = rows.min(axis=0), rows.max(axis=0)
        varies = usable & (highest - lowest > 1e-15 * abs(highest))
        weights = 1.0 * (varies if varies.any() else usable | ~usable.any())
        if kind != "ranks":
            return cls(kind, Scaler.of(sample, "common" if kind == "common" else "auto"), weights)
        knots, shares = np.zeros((2, len(weights), _KNOTS))
        for k in np.flatnonzero(weights):
            knots[k], shares[k] = quantiles(_with_ties(rows[:, k]), sample.weights, _KNOTS)
        # A flag's two values end up one apart, as in the other transforms.
        flags = flag_columns(rows, lowest, highest)
        heights = (shares - 0.5) * np.where(flags, 2, np.sqrt(12))[:, None]
        return cls(kind, Scaler.of(sample, None), weights, knots, heights)

    def weighted(self, weights: Array) -> "InputTransform":
        """Return the transform with these weights on its columns, less those that hardly count."""
        weights = weights * (self.weights > 0)
        if not weights.any():
            return self
        largest = weights.max()
        return replace(self, weights=np.where(weights > 1e-3 * largest, weights / largest, 0))

    def __call__(self, rows: Array) -> Array:
        used, scaler, ranks = self.parts
        rows = rows if len(used) == rows.shape[1] else rows[:, used]
        placed = scaler(rows) if ranks is None else ranks(np.asarray(rows, float, order="F"))
        placed = np.arcsinh(placed) if self.kind == "arcsinh" and ranks is None else placed
        return np.ascontiguousarray(placed.clip(-FARTHEST, FARTHEST) * self.weights[used])

    @cached_property
    def parts(self) -> tuple[Array, Scaler, Curves | None]:
        """The columns that are used, their scaler, and any ranks that take its place."""
        used, offset = np.flatnonzero(self.weights), self.scaler.offset
        scaler = Scaler(None if offset is None else offset[used], self.scaler.factor[used])
        if self.knots is None or self.heights is None:
            return used, scaler, None
        return used, scaler, Curves(self.knots[used], self.heights[used])


def _with_ties(column: Array) -> Array:
    """Make values equal that differ only by rounding, as two weekdays' cosines may.

    Their ranks would be far apart, and differ between runtimes.
    """
    ordered = np.sort(column)
    low, high = ordered[np.round(np.array([0.05, 0.95]) * (len(column) - 1)).astype(int)] / 2
    gaps = np.diff(ordered / 2)
    if (is_new := gaps > 1e-10 * (high - low)).sum() == np.count_nonzero(gaps):
        return column
    kept = ordered[np.append(True, is_new)]
    return kept[np.searchsorted(kept, column, "right") - 1]
