"""The functions of a feature map: its readout by a ridge solve, and a hidden layer alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.passes import features_of, outputs_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.background import background_of
from elmwood._core.features.kernels import KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import FeatureMap
from elmwood._core.functions.function import Function
from elmwood._core.linalg.ridge import Readout
from elmwood._utils.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class Model(Function):
    """A feature map and the weights that read it out."""

    features: FeatureMap
    readout: Readout
    precision: str

    @property
    def n_outputs(self) -> int:
        return len(self.readout.intercept)

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        is_one = X.shape[0] == 1 and type(X) is np.ndarray and self.precision == "float64"
        if is_one and isinstance(self.features, Layer):  # as a stream or a service asks
            features = self.features.of_one(X[0])
            return (features.dot(self.readout.coef) + self.readout.intercept)[None]
        return outputs_of(self.features, self.readout, X, self.precision, workers)

    def rows_held(self, asked: bool) -> Iterator[str]:
        return _rows_in(self.features, asked)

    @property
    def background(self) -> Array:
        return background_of(self.features)


@dataclass(frozen=True, eq=False)
class Hidden(Function):
    """A hidden layer, whose outputs are its neurons'."""

    features: Layer

    @property
    def n_outputs(self) -> int:
        return self.features.n_features

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        return features_of(self.features, X, "float64", workers)

    def rows_held(self, asked: bool) -> Iterator[str]:
        return _rows_in(self.features, asked)

    @property
    def background(self) -> Array:
        return background_of(self.features)


def _rows_in(features: FeatureMap, asked: bool) -> Iterator[str]:
    if isinstance(features, KernelMap):
        yield f"{features.n_features:,} of them, as its kernel's centres"
    elif isinstance(features, Layer) and (
        asked if features.holds_rows is None else features.holds_rows
    ):
        yield f"up to {features.n_features:,} of them, in its neurons"
