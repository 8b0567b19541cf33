"""The function that a ridge solve fits."""

from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.passes import outputs_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.ridge import Readout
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
