"""What a fit is asked for, and what it returns."""

from dataclasses import dataclass, field

import numpy as np

from elmwood._core.backends.passes import Targets, outputs_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import Penalty, PenaltyPath
from elmwood._core.linalg.ridge import Readout
from elmwood._core.validation import DistinctRows, HeldOut, LeaveOneOut
from elmwood._utils.types import Array, Matrix

PRECISIONS = ("auto", "float32", "float64")


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked training data, and the settings of the ridge solve."""

    X: Matrix
    Y: Targets
    weights: Array | None = None
    penalty: Penalty = None
    fit_intercept: bool = True
    precision: str = "auto"
    workers: Workers = field(default_factory=Workers)
    wants_held_out: bool = False
    validation: LeaveOneOut = field(default_factory=LeaveOneOut)

    def validation_rows(self, size: int, rng: np.random.Generator) -> DistinctRows:
        """Return up to `size` rows, and what leaves the fit with each."""
        return self.validation.rows(self.X, self.Y, self.weights, size, rng, self.workers)


@dataclass(frozen=True, eq=False)
class Model:
    """A feature map and the weights that read it out."""

    features: FeatureMap
    readout: Readout
    precision: str

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        """Return one column for each target."""
        return outputs_of(self.features, self.readout, X, self.precision, workers)


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what was learnt about it on the way."""

    model: Model
    alpha: float
    path: PenaltyPath | None = None
    held_out: HeldOut | None = None
    moments: Moments | None = None
