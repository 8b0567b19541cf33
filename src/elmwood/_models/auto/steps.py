"""A global first stage: a sum of step functions, each of one column.

Kernels smooth over the sharp steps that tariffs, caps and codes put in real tables, and each cell
would have to learn them anew. So kernels may be fitted to what this stage leaves.
"""

from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.passes import features_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import ReferenceSample, quantiles, subsample
from elmwood._core.fitting import fit_features
from elmwood._core.linalg.ridge import LeaveOneOutRows, Primal
from elmwood._core.predictor import Model
from elmwood._core.problem import Problem
from elmwood._core.solve import solve
from elmwood._models.auto.effort import WIDE
from elmwood._models.auto.rows import TrainingRows
from elmwood._utils.types import Array, Matrix

_FEWEST_ROWS = 500  # with fewer, steps are too coarse to help
_STEPS_A_COLUMN = 128
_ROWS_A_STEP = 50  # more rows than this add little


@dataclass(frozen=True, eq=False)
class StepMap:
    """Feature j is whether the row's value in ``columns[j]`` is above ``thresholds[j]``."""

    columns: Array
    thresholds: Array

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def fill(self, rows: Matrix, out: Array) -> Array:
        out[...] = np.asfortranarray(rows)[:, self.columns] > self.thresholds
        return out


def fit_steps(
    data: TrainingRows,
    sample: ReferenceSample,
    most: int,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Model, Array] | None:
    """Return the stage and each row's output from a fit without it, or None if rows are too few."""
    X, weights = data.X, data.weights
    if X.shape[1] > WIDE or len(X) < _FEWEST_ROWS:
        return None
    steps = _place_steps(sample, min(most, len(X) // 4))
    if not 0 < steps.n_features < len(X) // 2:
        return None
    rows = subsample(len(X), None, _ROWS_A_STEP * most, rng)
    part = Problem(X[rows], data.truth[rows], weights[rows], workers=workers, precision="float64")
    fit = fit_features(steps, part, rng)
    if fit.moments is None:
        return None
    outputs = fit.model.outputs(X, workers)
    solution = solve(Primal.of(fit.moments, fit_intercept=True), fit.alpha)

    def leave_out(block: Array) -> None:
        features = features_of(steps, X[block], "float64", Workers(1))
        scored = LeaveOneOutRows(features, data.truth[block], weights[block], weights[block])
        outputs[block] = solution.held_out(scored)

    workers.run(leave_out, np.array_split(rows, 1 + len(rows) // 2000), "Fitting steps")
    return fit.model, outputs


def _place_steps(sample: ReferenceSample, budget: int) -> StepMap:
    """Put a step between any two values of a column that has few, and otherwise at quantiles."""
    distinct = [np.unique(column) for column in sample.rows.T]
    wanted = np.array([len(values) - 1 for values in distinct])
    fitting = (k for k in range(_STEPS_A_COLUMN, 1, -1) if np.minimum(wanted, k).sum() <= budget)
    most = next(fitting, 1)
    thresholds = []
    for column, values in zip(sample.rows.T, distinct, strict=True):
        places = np.arange(len(values) - 1)
        if len(places) > most:
            # Counting every value for something gives steps to the tail of a mostly-zero column.
            counts = np.unique(column, return_inverse=True)[1]
            mass = np.bincount(counts, sample.weights / sample.weights.sum()) + 1 / len(values)
            places = np.unique(quantiles(np.arange(len(values)), mass, most + 2)[0][1:-1])
            places = places[places < len(values) - 1]
        # Off centre, since a new value exactly between two old ones is common.
        thresholds.append(values[places] * 0.4999 + values[places + 1] * 0.5001)
    columns = np.repeat(np.arange(len(thresholds)), list(map(len, thresholds)))
    return StepMap(columns, np.concatenate(thresholds))
