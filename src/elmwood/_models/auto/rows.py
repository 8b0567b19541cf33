"""The rows that AutoELM's candidates learn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls

from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import CodedRows
from elmwood._core.glm.links import relative_moments
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._core.ridge.problem import Problem
from elmwood._core.validation.held_out import HELD_OUT_ROWS, DistinctRows, HeldOut
from elmwood._core.validation.whole import Whole
from elmwood._models.auto.cells import neighbourhoods
from elmwood._models.auto.local_problem import LocalProblem
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array

_STACKING_ROWS = 5000  # each costs the kernels more than fitting it does
_WORST_ROWS = 200


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The distinct rows, with weights and targets of about unit size.

    `base` holds the additive model's out-of-fold means, if it was fitted. Smoothing is linear, so
    one solve for both it and the targets gives the plain fit and the fit to its residuals.
    """

    distinct: DistinctRows
    X: Array
    truth: Array  # ``targets / unit``; for classes, ±1
    unit: Array
    bounds: tuple[float, float]
    weights: Array
    removed: Array
    base: Array | None = None
    base_held_out: Array | None = None  # the same by the rows' own folds, to measure errors by
    whole: Whole | None = None  # if these are only a sample, with its targets scaled alike

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Self:
        """Merge the copies among a problem's rows, and scale a regression's targets."""
        distinct = problem.validation_rows(problem.X.shape[0], rng)
        weights, removed = np.divide([distinct.weights, distinct.removed], distinct.weights.mean())
        truth, bounds = problem.Y[distinct.indices].astype(float), (-np.inf, np.inf)
        if isinstance(problem.Y, CodedRows):
            unit, bounds = np.ones(truth.shape[1]), problem.Y.bounds
        else:
            size, _, spread = relative_moments(truth, weights)
            truth, unit = truth / size / spread, spread * size
        X = problem.X if len(distinct) == len(problem.X) else problem.X[distinct.indices]
        whole = problem.whole
        if whole and not isinstance(problem.Y, CodedRows):
            whole = whole.scaled(targets=1 / unit)
        return cls(distinct, X, truth, unit, bounds, weights, removed, whole=whole)

    @property
    def has_classes(self) -> bool:
        return bool(np.isfinite(self.bounds[0]))

    @property
    def means(self) -> Array:
        """The targets as a link's mean stands for them: for classes, 0 or 1."""
        return (self.truth > 0) * 1.0 if self.has_classes else self.truth

    def local(self, transform: InputTransform, rows: Array) -> LocalProblem:
        """Return these rows, ready to solve."""
        targets = np.hstack([each[rows] for each in (self.truth, self.base) if each is not None])
        points = transform(self.X[rows])
        local = LocalProblem(points, targets, self.weights[rows], self.removed[rows])
        if not (folds := self.distinct.folds):
            return local
        prior = np.resize(self.truth.mean(axis=0), targets.shape[1])
        return replace(local, folds=folds[rows], prior=prior)

    def scored(self, rows: Array) -> LeaveOneOutRows:
        """Return what scores outputs for these rows."""
        weights, removed = self.weights[rows], self.removed[rows]
        if folds := self.distinct.folds:  # some rows only ever train
            weights = weights * np.where(folds.tested[rows] >= 0, 1, 1e-9)
        return LeaveOneOutRows(rows, self.truth[rows], weights, removed, self.bounds)

    def mixed(self, rows: Array, variants: list[Array]) -> Array:
        """Return the best mixture of a smoother's variants and the base, for these rows."""
        if self.base_held_out is None:
            return variants[0]
        base, roots = self.base_held_out[rows], np.sqrt(self.scored(rows).weights)[:, None]
        changes = np.array([each.clip(*self.bounds) - base for each in variants])
        design = (changes * roots).reshape(len(changes), -1).T
        weights = nnls(design, ((self.truth[rows] - base) * roots).ravel())[0]
        return base + np.tensordot(weights / max(1, weights.sum()), changes, 1)

    def neighbourhoods(
        self,
        transform: InputTransform,
        count: int,
        size: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> list[Array]:
        """Return a few compact sets of rows, favouring places where the errors are large."""
        expected = self.truth.mean(axis=0) if self.base is None else self.base
        errors = np.sqrt(np.square(self.truth - expected).sum(axis=1))
        return neighbourhoods(transform, self.X, errors, count, size, rng, workers)

    def split(self, solved: Array) -> list[Array]:
        """Cut a solve's columns into those of the plain fit, and of any fit to the residuals."""
        plain, of_base = np.split(solved, [len(self.unit)], axis=1)
        return [plain] if self.base is None else [plain, plain - of_base]

    def variants(self, rows: Array, smoothed: Array) -> list[Array]:
        """Return a smoother's outputs alone and, if there is a first stage, on top of it."""
        outputs = self.split(smoothed)
        if self.base_held_out is not None:
            outputs[1] = outputs[1] + self.base_held_out[rows]
        return outputs


@dataclass(frozen=True, eq=False)
class HeldOutSample:
    """The rows that get held-out outputs: a uniform draw, and a regression's worst.

    A few large errors can make most of an RMSE, so whether they are drawn is not left to chance.
    """

    rows: Array
    drawn: Array
    shares: Array  # for every row: 1, or less for one of the worst, which stands only for itself

    @classmethod
    def of(
        cls, data: TrainingRows, first: Array | None, has_kernels: bool, rng: np.random.Generator
    ) -> Self:
        """Draw them, given any first stage's held-out outputs."""
        drawn = data.distinct.sample(_STACKING_ROWS if has_kernels else HELD_OUT_ROWS, rng)[0]
        tested, shares = data.distinct.tested, np.ones(len(data.X))
        if first is None or data.has_classes or len(drawn) == len(tested):
            return cls(drawn, drawn, shares)
        losses = data.weights * np.square(first - data.truth).sum(axis=1)
        worst = tested[np.argsort(losses[tested])[-_WORST_ROWS:]]
        shares[worst] = len(np.setdiff1d(drawn, worst)) / (len(tested) - len(worst))
        return cls(np.union1d(drawn, worst), drawn, shares)

    def held_out(self, data: TrainingRows, rows: Array, outputs: Array) -> tuple[HeldOut, HeldOut]:
        """Return the outputs of those of these rows that were drawn, and then of them all."""
        every = data.distinct.take(rows).held_out(outputs, data.has_classes)
        weighted = replace(every, weights=every.weights * self.shares[rows])
        return every.take(np.isin(rows, self.drawn)), weighted
