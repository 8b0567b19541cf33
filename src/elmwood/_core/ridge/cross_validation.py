"""Held-out outputs and the choice of α by folds, from a Gram or kernel matrix already formed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from elmwood._core.backends.passes import moments_of
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.factors import Spectrum, factorise
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import Penalty, PenaltyPath
from elmwood._core.linalg.ridge import Dual, LeaveOneOutRows, Primal, System
from elmwood._core.ridge.problem import Problem
from elmwood._core.validation.folds import Folds
from elmwood._utils.types import Array

# A fold's system, the rows that it tests, and what its weights multiply for those rows.
Trial: TypeAlias = tuple[System, Array, Array]


def primal_trials(
    features: FeatureMap, moments: Moments, problem: Problem, scored: Folds, values: Array
) -> Iterator[Trial]:
    """Yield each fold, for the rows that have these features. A block leaves by subtraction."""
    assert problem.folds is not None
    live = np.ones(problem.X.shape[0]) if problem.weights is None else problem.weights

    def summed(chosen: Array) -> Moments:
        rows = np.flatnonzero(chosen & (live > 0))
        weights = None if problem.weights is None else live[rows]
        X, Y = problem.X[rows], problem.Y[rows]
        return moments_of(features, X, Y, weights, moments.precision, problem.workers)

    for k, trains in enumerate(problem.folds.trains.T):
        if len(test := np.flatnonzero(scored.tested == k)):
            # Subtracting most of the weight would cancel digits, and be no quicker.
            most = live @ trains > live.sum() / 2
            part = moments.merge(summed(~trains).scaled(-1)) if most else summed(trains)
            part = replace(part, precision=moments.precision, coarse_share=1.0)
            system = Primal.of(part, problem.fit_intercept, problem.workers.backend)
            yield system, test, values[test]


def dual_trials(
    kernel: Array, targets: Array, weights: Array, folds: Folds, fit_intercept: bool = True
) -> Iterator[Trial]:
    """Yield each fold of the rows that have this kernel matrix."""
    for train, test in folds:
        system = Dual.of(
            kernel[np.ix_(train, train)], targets[train], weights[train], fit_intercept
        )
        yield system, test, kernel[np.ix_(test, train)]


def cross_validate(
    whole: System, trials: Iterable[Trial], rows: LeaveOneOutRows, penalty: Penalty
) -> tuple[PenaltyPath, Array]:
    """Return the error of each α allowed, and the rows' outputs at the best."""
    floor = whole.noise
    if penalty is None:
        least = max(floor, (1e-12 if isinstance(whole, Primal) else 1e-9) * whole.norm)
        penalty = least * 10 ** np.arange(0, np.log10(10 * whole.norm / least), 0.5)
    alphas = np.atleast_1d(penalty)
    outputs = np.tile(rows.targets, (len(alphas), 1, 1))  # rows that no fold tests add no error
    for system, test, inputs in trials:
        if len(alphas) == 1:
            factor = factorise(system.matrix, alphas[0], system.noise, system.lapack)
        else:
            factor = Spectrum.of(system.matrix, alphas, system.noise, system.lapack)
        for k in range(len(alphas)):
            readout = system.solve(replace(factor, alphas=alphas[k : k + 1]))
            outputs[k, test] = inputs @ readout.coef + readout.intercept
    path = PenaltyPath(alphas, np.array([rows.error(each) for each in outputs]), floor)
    return path, outputs[np.argmax(alphas == path.best)]
