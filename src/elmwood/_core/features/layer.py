"""The hidden layer, as a value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elmwood._core.features.activations import ON_FEW, Activation, activate
from elmwood._core.features.distances import lift_rows
from elmwood._core.features.scaler import LARGEST, Scaler
from elmwood._utils.matrices import dense, product_into
from elmwood._utils.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class Layer:
    """Neuron j gives ``activation(weights[j] · [z, 1, ‖z‖²])`` for the scaled row z."""

    scaler: Scaler
    weights: Matrix
    activations: tuple[Activation, ...]
    counts: tuple[int, ...]  # how many neurons, in order, have each activation
    ranges: Array | None = None  # each column's least and greatest value in the rows drawn from
    holds_rows: bool | None = None  # whether they can be read from it; older files do not say

    @property
    def n_features(self) -> int:
        return self.weights.shape[0]

    n_neurons = n_features

    def uses(self, *activations: str) -> Array:
        """Mark the neurons that have any of these activations."""
        return np.repeat([each in activations for each in self.activations], self.counts)

    def draw(self, X: Matrix, weights: Array | None, _: object) -> "Layer":
        """Return this layer for these rows, so that a fitted one can stand in for a `LayerSpec`."""
        return self.unmasked(X, weights)

    def unmasked(self, X: Matrix, weights: Array | None = None) -> "Layer":
        """Return the layer that no longer ignores any column that moves in these rows."""
        scaler = self.scaler.unmasked(X, weights)
        return self if scaler is self.scaler else replace(self, scaler=scaler)

    def pooled(self, other: "Layer") -> "Layer":
        """Return the layer that uses the columns that either of two copies uses."""
        return replace(self, scaler=self.scaler.pooled(other.scaler))

    @cached_property
    def _weights32(self) -> Matrix:
        with np.errstate(over="ignore"):  # the solve turns to float64 if it shows
            return self.weights.astype(np.float32)

    def fill(self, rows: Matrix, out: Array) -> Array:
        weights = self._weights32 if out.dtype == np.float32 else self.weights
        product_into(lift_rows(self.scaler(rows, out.dtype)), weights, out)
        start = 0
        for activation, count in zip(self.activations, self.counts, strict=True):
            activate(activation, out[:, start : start + count])
            start += count
        return out

    def of_one(self, row: Array) -> Array:
        """Do as `fill` for one dense row, in a fraction of the calls."""
        offset, lifted = self.scaler.offset, np.empty(len(row) + 2)
        with np.errstate(all="ignore"):
            scaled = (row if offset is None else row - offset) * self.scaler.factor
            if not (squares := scaled.dot(scaled)) < LARGEST[8]:
                return self.fill(row[None], np.empty((1, self.n_features)))[0]
            lifted[:-2], lifted[-2], lifted[-1] = scaled, 1, squares
            out, start = self.weights.dot(lifted), 0
            for name, count in zip(self.activations, self.counts, strict=True):
                part, start = out[start : start + count], start + count
                ON_FEW[name](part) if isinstance(name, str) else activate(name, part[None])
        return out

    def columns_outside(self, rows: Matrix) -> Array:
        """Return the columns in which most rows lie well outside the range of training."""
        if self.ranges is None or rows.shape[0] < 20:  # a few outliers are no trend
            return np.empty(0, np.intp)
        values, (lowest, highest) = dense(rows[:: max(1, rows.shape[0] // 64)]), self.ranges
        with np.errstate(over="ignore"):
            margin = 0.15 * highest - 0.15 * lowest + 1e-6 * abs(highest)
            outside = (values < lowest - margin) | (values > highest + margin)
        return np.flatnonzero(outside.mean(axis=0) > 0.5)

    def equals(self, other: "Layer") -> bool:
        """Tell whether both layers are the same function, but for the columns that they ignore."""
        if len(self.scaler.factor) != len(other.scaler.factor):
            return False
        mine, theirs = (
            (each.weights, each.scaler.factor, each.scaler.offset)
            for each in (self.pooled(other), other.pooled(self))
        )
        alike = (self.activations, self.counts) == (other.activations, other.counts)
        return alike and all(map(_same_values, mine, theirs))


def _same_values(first: Matrix, second: Matrix) -> bool:
    if sparse.issparse(first) and sparse.issparse(second):
        return first.shape == second.shape and not (first != second).nnz
    return np.array_equal(dense(first), dense(second))
