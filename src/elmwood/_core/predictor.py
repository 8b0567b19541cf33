"""A fitted model as plain data: what predicts, what a model file holds and what ONNX exports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood._core.backends.passes import outputs_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import FeatureMap
from elmwood._core.intervals import Conformal, Intervals
from elmwood._core.linalg.penalty import PenaltyPath
from elmwood._core.linalg.ridge import Readout
from elmwood._core.thresholds import Threshold
from elmwood._utils.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class Model:
    """A feature map and the weights that read it out."""

    features: FeatureMap
    readout: Readout
    precision: str

    @property
    def n_outputs(self) -> int:
        return len(self.readout.intercept)

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        """Return one column for each target."""
        is_one = X.shape[0] == 1 and type(X) is np.ndarray and self.precision == "float64"
        if is_one and isinstance(self.features, Layer):  # as a stream or a service asks
            return (self.features.of_one(X[0]) @ self.readout.coef + self.readout.intercept)[None]
        return outputs_of(self.features, self.readout, X, self.precision, workers)


@dataclass(frozen=True, eq=False)
class Numbers:
    """A regressor's outputs."""

    flat: bool  # whether a row gets a number, and not a row of them
    intervals: Intervals | Conformal | None = None

    def predict(self, outputs: Array) -> Array:
        """Shape the outputs as the targets were."""
        return outputs[:, 0] if self.flat else outputs


@dataclass(frozen=True, eq=False)
class Predictor:
    """Rows go through the encoding, if they are raw columns, then the function, then the output."""

    function: Any = None  # a Model, a Stack, a Layer or another estimator
    output: Any = None  # a ClassCoding or Numbers; a transformer has none
    encoding: Any = None
    alpha: float | None = None  # the penalty that the function was solved with,
    path: PenaltyPath | None = None  # and those that it was chosen from
    threshold: Threshold | None = None
