"""A model's axes as a few arrays, which place a row on all of them at once.

That is far quicker for one row than going axis by axis, and is the form that ONNX takes.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from elmwood._core.features.curves import Curves
from elmwood._core.features.grids import SHARE_UNIT, Grids
from elmwood._models.additive.axes import Cross, Knots, Levels, Term, axes_of, sides_of
from elmwood._utils.types import Array


class PackedAxes:
    """Positions come for the numbers, then the categories, then the crosses."""

    def __init__(self, terms: Sequence[Term]) -> None:
        axes = axes_of(terms)
        numbers = [axis for axis in axes if isinstance(axis, Knots)]
        levels = [axis for axis in axes if isinstance(axis, Levels)]
        crosses = [axis for axis in axes if isinstance(axis, Cross)]
        self.sides = sides_of(terms, [*numbers, *levels, *crosses])
        self.numbers = np.array([axis.column for axis in numbers], int)
        self.halves = Curves.counting([axis.knots / 2 for axis in numbers]) if numbers else None
        self.levels = np.array([axis.column for axis in levels], int)
        self.last_levels = np.array([axis.size - 1 for axis in levels], float)
        self.crosses = Crosses(crosses) if crosses else None

    def __call__(self, X: Array) -> Grids:
        parts = [np.minimum(np.maximum(X[:, self.levels], 0), self.last_levels)]
        if self.halves:
            parts.insert(0, self.halves(X[:, self.numbers] / np.float64(2)) * SHARE_UNIT + 0.5)
        if self.crosses:
            parts.append(self.crosses(X))
        return Grids(np.concatenate(parts, axis=1).T.astype(np.uint32, "C"), self.sides)


class Crosses:
    """One sorted list of all the crosses' keys, each shifted past those before."""

    def __init__(self, crosses: Sequence[Cross]) -> None:
        shape = len(crosses), max(len(each.columns) for each in crosses)
        self.columns, self.last_levels, self.strides = np.zeros((3, *shape), np.int64)
        for k, each in enumerate(crosses):
            for j, (column, size) in enumerate(zip(each.columns, each.sizes, strict=True)):
                self.columns[k, j], self.last_levels[k, j] = column, size - 1
                self.strides[k, j] = prod(each.sizes[j + 1 :])
        self.shifts = np.cumsum([0, *(prod(each.sizes) for each in crosses[:-1])])
        self.keys = np.concatenate([c.keys + s for c, s in zip(crosses, self.shifts, strict=True)])
        self.counts = np.array([len(each.keys) for each in crosses])
        self.starts = self.counts.cumsum() - self.counts

    def __call__(self, X: Array) -> Array:
        places = np.minimum(np.maximum(X[:, self.columns], 0), self.last_levels).astype(np.int64)
        keys = (places * self.strides).sum(axis=2) + self.shifts
        at = self.keys.searchsorted(keys)
        return np.where(self.keys.take(at, mode="clip") == keys, at - self.starts, self.counts)
