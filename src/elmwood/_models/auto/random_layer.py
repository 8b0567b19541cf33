"""AutoELM's second stage where it may store no rows: a layer of random weights."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import ReferenceSample, draw_by_weight, draw_reference
from elmwood._core.features.scaler import Scaler
from elmwood._core.fitting import fit_features
from elmwood._core.linalg.ridge import Readout
from elmwood._core.predictor import Model
from elmwood._core.problem import Problem
from elmwood._core.validation import HeldOut
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.matrices import mean_row
from elmwood._utils.types import Array

_KNOTS = 32
_RANKED_COLUMNS = 100  # more are taken to share a unit
_BLOCK_ROWS = 50_000
_FAN_IN, _GAINS, _ACTIVATIONS = (2, 3, 4, 6, 0), (1.0, 2.0, 4.0), ("relu",)


@dataclass(frozen=True, eq=False)
class RandomLayer:
    """An ELM on some of the columns."""

    columns: Array
    transform: InputTransform
    model: Model
    typical: Array  # the mean row

    def outputs(self, X: Array, workers: Workers) -> Array:
        """Return one column for each target."""
        blocks = (
            self.transform(X[rows][:, self.columns]) for rows in split_rows(len(X), _BLOCK_ROWS)
        )
        return np.concatenate([self.model.outputs(each, workers) for each in blocks])

    def scaled(self, factor: float) -> "RandomLayer":
        """Return the layer whose outputs are so many times these."""
        readout = Readout(factor * self.model.readout.coef, factor * self.model.readout.intercept)
        return replace(self, model=replace(self.model, readout=readout))

    def describe(self) -> list[str]:
        """Give the layer's size."""
        count = self.model.features.n_features
        return [f"{count:,} neurons of random weights, which hold no training row"]


def fit_random_layer(
    data: TrainingRows,
    strengths: Array,
    n_neurons: int,
    n_held_out: int,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[RandomLayer, HeldOut]:
    """Fit what the first stage left. Neurons read columns in proportion to their strengths."""
    columns, sample = np.flatnonzero(strengths), draw_reference(data.X, data.weights, rng)
    kind = "ranks" if len(columns) <= _RANKED_COLUMNS else "standard"
    some = ReferenceSample(sample.rows[:, columns], sample.weights)
    transform = InputTransform.of(some, kind, np.ones(len(columns), bool), _KNOTS)
    transform = replace(transform, weights=np.ones(len(columns)))
    blocks = split_rows(len(data.X), _BLOCK_ROWS)
    points = np.concatenate([transform(data.X[rows][:, columns]) for rows in blocks])
    size = int(np.clip(len(points) // 3, 50, n_neurons))
    layer = _draw(strengths[columns], size, rng)
    Y = data.truth if data.base is None else data.truth - data.base
    problem = Problem(
        points, Y, data.weights, workers=workers, wants_held_out=True, n_held_out=n_held_out
    )
    fit = fit_features(layer, problem, rng)
    assert fit.held_out is not None
    return RandomLayer(columns, transform, fit.model, mean_row(data.X)), fit.held_out


def _draw(strengths: Array, count: int, rng: np.random.Generator) -> Layer:
    """Most neurons read a few columns, as trees do; the rest read all of them."""
    width = len(strengths)
    weights = np.zeros((count, width + 2), np.float32)
    for neuron, fan_in in zip(weights, rng.choice(_FAN_IN, count), strict=True):
        read = draw_by_weight(strengths, fan_in, rng) if fan_in else np.arange(width)
        direction = rng.normal(size=len(read)) * (1 if fan_in else strengths)
        neuron[read], neuron[-2] = direction / np.linalg.norm(direction), rng.normal()
    weights *= rng.choice(_GAINS, (count, 1))
    counts = tuple(map(len, np.array_split(weights, len(_ACTIVATIONS))))
    return Layer(Scaler(np.zeros(width), np.ones(width)), weights, _ACTIVATIONS, counts)
