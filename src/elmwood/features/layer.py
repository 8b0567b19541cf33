"""The hidden layer, as a value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elmwood.common.matrices import product_into
from elmwood.common.types import Array, Matrix
from elmwood.features.activations import Activation, activate
from elmwood.features.distances import lift_rows
from elmwood.features.scaler import Scaler


@dataclass(frozen=True, eq=False)
class Layer:
    """Neuron j gives ``activation(weights[j] · [z, 1, ‖z‖²])`` for the scaled row z."""

    scaler: Scaler
    weights: Matrix
    activations: tuple[Activation, ...]
    counts: tuple[int, ...]  # how many neurons, in order, have each activation

    @property
    def n_features(self) -> int:
        return self.weights.shape[0]

    @cached_property
    def _weights32(self) -> Matrix:
        with np.errstate(over="ignore"):  # the engine turns to float64 if the sums show it
            return self.weights.astype(np.float32)

    def fill(self, rows: Matrix, out: Array) -> Array:
        weights = self._weights32 if out.dtype == np.float32 else self.weights
        product_into(lift_rows(self.scaler(rows, out.dtype)), weights, out)
        start = 0
        for activation, count in zip(self.activations, self.counts, strict=True):
            activate(activation, out[:, start : start + count])
            start += count
        return out
