"""Piecewise-linear functions of several columns at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from elmwood._utils.types import Array

FEW_ROWS = 8  # up to here, the cost of each call to NumPy outweighs its work


@dataclass(frozen=True, eq=False)
class Curves:
    """Each column has a line of knots, which never fall, and their heights. Ends are flat."""

    knots: Array
    heights: Array

    @classmethod
    def counting(cls, knots: Sequence[Array]) -> Self:
        """Return the curves that give a value's position among its column's knots."""
        heights = np.minimum(np.arange(max(map(len, knots))), [[len(each) - 1] for each in knots])
        return cls(np.array([k[h] for k, h in zip(knots, heights, strict=True)]), heights * 1.0)

    @cached_property
    def slopes(self) -> Array:
        """The slope after each knot."""
        rises, runs = (np.diff(each, append=each[:, -1:]) for each in (self.heights, self.knots))
        return rises / np.maximum(runs, 1e-300)

    @cached_property
    def starts(self) -> Array:
        """Where each column's line starts, in the flattened arrays."""
        return np.arange(0, self.knots.size, self.knots.shape[1])

    @cached_property
    def _lines(self) -> list[tuple[Array, Array]]:
        """Each column's knots and heights without their repeats, which only lengthen a search."""
        moves = (np.diff(self.knots) != 0) | (np.diff(self.heights) != 0)
        kept = np.pad(moves, ((0, 0), (1, 0)), constant_values=True)
        return [(self.knots[k, own], self.heights[k, own]) for k, own in enumerate(kept)]

    def __call__(self, rows: Array) -> Array:
        if len(rows) > FEW_ROWS:
            lines = zip(rows.T, self._lines, strict=True)
            return np.array([np.interp(values, *line) for values, line in lines]).T
        rows = np.minimum(np.maximum(rows, self.knots[:, 0]), self.knots[:, -1])
        at = (self.knots[:, 1:] <= rows[..., None]).sum(axis=2) + self.starts
        return self.heights.take(at) + (rows - self.knots.take(at)) * self.slopes.take(at)
