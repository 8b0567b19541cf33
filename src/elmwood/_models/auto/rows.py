"""The rows that AutoELM's candidates learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood._core.coding import CodedRows
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._core.problem import Problem
from elmwood._core.validation import DistinctRows
from elmwood._models.auto.local_problem import LocalProblem
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The distinct rows, with weights and targets of about unit size.

    `base` holds the leave-one-out outputs of a first stage, if there is one. Smoothing is linear,
    so one solve for both it and the targets gives the plain fit and the fit to its residuals.
    """

    distinct: DistinctRows
    X: Array
    truth: Array  # ``(targets - origin) / unit``
    unit: Array
    origin: Array
    bounds: tuple[float, float]
    weights: Array
    removed: Array
    base: Array | None = None

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Self:
        """Merge the copies among a problem's rows, and standardise a regression's targets."""
        distinct = problem.validation_rows(problem.X.shape[0], rng)
        weights, removed = np.divide([distinct.weights, distinct.removed], distinct.weights.mean())
        truth, bounds = problem.Y[distinct.indices].astype(float), (-np.inf, np.inf)
        if isinstance(problem.Y, CodedRows):
            unit, origin, bounds = (
                np.ones(truth.shape[1]),
                np.zeros(truth.shape[1]),
                problem.Y.bounds,
            )
        else:
            size = np.maximum(abs(truth).max(axis=0), 1e-300)
            mean = np.average(truth / size, axis=0, weights=weights)
            spread = np.sqrt(np.average(np.square(truth / size - mean), axis=0, weights=weights))
            spread = np.where(spread > 1e-15, spread, 1)
            truth, unit, origin = (truth / size - mean) / spread, spread * size, mean * size
        X = problem.X[distinct.indices]
        return cls(distinct, X, truth, unit, origin, bounds, weights, removed)

    def local(self, transform: InputTransform, rows: Array) -> LocalProblem:
        """Return these rows, ready to solve."""
        targets = np.hstack([each[rows] for each in (self.truth, self.base) if each is not None])
        return LocalProblem(
            transform(self.X[rows]), targets, self.weights[rows], self.removed[rows]
        )

    def scored(self, rows: Array) -> LeaveOneOutRows:
        """Return what scores outputs for these rows."""
        weights, removed = self.weights[rows], self.removed[rows]
        return LeaveOneOutRows(rows, self.truth[rows], weights, removed, self.bounds)

    def split(self, solved: Array) -> list[Array]:
        """Cut a solve's columns into those of the plain fit, and of any fit to the residuals."""
        plain, of_base = np.split(solved, [len(self.unit)], axis=1)
        return [plain] if self.base is None else [plain, plain - of_base]

    def variants(self, rows: Array, smoothed: Array) -> list[Array]:
        """Return a smoother's outputs alone and, if there is a first stage, on top of it."""
        outputs = self.split(smoothed)
        return outputs if self.base is None else [outputs[0], outputs[1] + self.base[rows]]
