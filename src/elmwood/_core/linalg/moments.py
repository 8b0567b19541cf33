"""The Gram matrix and the mean: the sufficient statistics of a ridge problem."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elmwood._utils.matrices import gram_of
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Moments:
    """The weight, mean and centred products of rows ``[features, targets]``.

    One joint matrix holds HᵀH, HᵀY and YᵀY, so one symmetric product makes all three.
    """

    weight: float
    mean: Array
    scatter: Array
    n_features: int
    precision: str  # the coarsest type in which any of the products was taken
    coarse_share: float = 1.0  # the share of the weight whose products were taken in that type
    rounding: float = 0.0  # the most that was taken off the diagonal for rounding to integers

    @classmethod
    def of(cls, features: Array, targets: Array, weights: Array) -> Self:
        """Sum a few rows that are all at hand, in the type of their features."""
        joint = np.concatenate([features, targets], axis=1, dtype=features.dtype)
        joint -= (mean := (weights / weights.sum()).astype(joint.dtype) @ joint)
        joint *= np.sqrt(weights).astype(joint.dtype)[:, None]
        return cls(
            weights.sum(), mean.astype(float), gram_of(joint), features.shape[1], joint.dtype.name
        )

    @classmethod
    def from_shifted(cls, products: Array, shift: Array, n_features: int, precision: str) -> Self:
        """Centre the products of rows ``[features - shift, targets - shift, 1]``, in place."""
        weight = float(products[-1, -1])
        offset = products[-1, :-1] / weight
        scatter = products[:-1, :-1]
        add_outer(scatter, -weight * offset, offset)
        return cls(weight, shift + offset, scatter, n_features, precision)

    @property
    def float32_share(self) -> float:
        return self.coarse_share if self.precision == "float32" else 0.0

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together."""
        weight = self.weight + other.weight
        difference = other.mean - self.mean
        scatter = self.scatter + other.scatter
        add_outer(scatter, difference * (self.weight * (other.weight / weight)), difference)
        share = (self.weight * self.float32_share + other.weight * other.float32_share) / weight
        mean = self.mean + difference * (other.weight / weight)
        precision = "float32" if share else "float64"
        rounding = self.rounding + other.rounding
        return Moments(weight, mean, scatter, self.n_features, precision, share or 1.0, rounding)

    def scaled(self, factor: float) -> "Moments":
        """Return the moments with every row's weight multiplied by `factor`."""
        with np.errstate(under="ignore"):
            scatter, rounding = self.scatter * factor, self.rounding * factor
            return replace(self, weight=self.weight * factor, scatter=scatter, rounding=rounding)

    def with_targets(self, matrix: Array, shift: Array) -> "Moments":
        """Return the moments of rows ``[features, targets @ matrix + shift]``."""
        split = self.n_features
        cross = self.scatter[:split, split:] @ matrix
        own = matrix.T @ self.scatter[split:, split:] @ matrix
        scatter = np.block([[self.scatter[:split, :split], cross], [cross.T, own]])
        mean = np.concatenate([self.mean[:split], self.mean[split:] @ matrix + shift])
        return replace(self, mean=mean, scatter=scatter)


def add_outer(matrix: Array, left: Array, right: Array) -> None:
    """Add the product of two columns, or two thin matrices, without a temporary of full size."""
    left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
    step = max(1, 2**16 // matrix.shape[1])
    for start in range(0, len(matrix), step):
        rows = left[start : start + step]
        matrix[start : start + step] += rows * right.T if rows.shape[1] == 1 else rows @ right.T
