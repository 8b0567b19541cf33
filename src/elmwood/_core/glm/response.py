"""The rows' side of a GLM. The solver sees only sums over them, so they may lie anywhere."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from elmwood._core.glm.design import Design, Product
from elmwood._core.glm.losses import Expansion, Family
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Response:
    """Targets and weights in memory. A subclass may add rows that lie elsewhere."""

    Y: Array  # rows × 1 × outputs, of about unit size
    weights: Array  # rows × fits, in observations
    offset: Array | float = 0.0  # the part of the scores that is given
    slack: float = 1.0  # by which the solver's tolerances are multiplied

    @property
    def count(self) -> float:
        """The number of observations."""
        return float(self.weights.sum())

    def at(self, design: Product, family: Family, coef: Array) -> "Point":
        """Return the loss at these weights of the neurons."""
        return Point(self, design, family, coef)

    def without(self, leaving: Array) -> Self:
        """Return a fit for each column of weights that leave the rows."""
        return replace(self, weights=np.maximum(self.weights - leaving, 0))

    def squares(self, here: Expansion) -> float:
        """Return Pearson's statistic of the first fit."""
        squares = np.square(here.residuals[:, 0]).mean(axis=1) / here.curvature[:, 0]
        return float(self.weights[:, 0] @ squares)


@dataclass(frozen=True, eq=False)
class Point:
    """The weighted loss to second order. Arrays are neurons × fits × outputs."""

    response: Response
    design: Product
    family: Family
    coef: Array

    @cached_property
    def scores(self) -> Array:
        """Those of the rows in memory."""
        return self.design.outputs(self.coef) + self.response.offset

    @cached_property
    def by_row(self) -> Expansion:
        return self.family.expand(self.scores, self.response.Y)

    @property
    def losses(self) -> Array:
        """One for each fit."""
        return np.einsum("if,if->f", self.response.weights, self.by_row.losses)

    @property
    def squares(self) -> float:
        """Pearson's statistic."""
        return self.response.squares(self.by_row)

    @property
    def descent(self) -> Array:
        """The gradient, negated."""
        return self._sums(self.by_row.residuals)

    @property
    def curvatures(self) -> Array:
        """Each row's weight in the first fit's Gram matrix."""
        return self.response.weights[:, 0] * self.by_row.curvature[:, 0]

    def times_hessian(self, direction: Array) -> Array:
        return self._sums(self.by_row.times_hessian(self.design.outputs(direction)))

    def gram(self, design: Design) -> tuple[Array, Array]:
        """Return what the design's own `gram` does, under these curvatures."""
        return design.gram(self.curvatures)

    def _sums(self, values: Array) -> Array:
        return self.design.sums(self.response.weights[..., None] * values)
