"""Fitting output weights to a fixed feature map, in the primal form or the dual."""

from dataclasses import replace
from functools import partial

import numpy as np

from elmwood._core.backends.passes import features_of, moments_of
from elmwood._core.features.activations import BOUNDED
from elmwood._core.features.kernels import DISTANCE_KERNELS, KernelMap, PrecomputedMap
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import FeatureMap
from elmwood._core.features.samples import subsample
from elmwood._core.linalg.penalty import PenaltyPath, climbing_path, leave_one_out_path
from elmwood._core.linalg.ridge import Dual, Primal, Readout
from elmwood._core.ridge.cross_validation import cross_validate, dual_trials, primal_trials
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.ridge.solve import (
    Solution,
    in_least_precision,
    precisions_for,
    require_finite_system,
    solve,
)
from elmwood._core.validation.held_out import DistinctRows, HeldOut
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

TUNING_ROWS = 4000  # rows whose leave-one-out error chooses α in the primal form
EIGEN_ROWS = 2500  # the largest problem that is worth an eigendecomposition
CLIMB_FEATURES = 1000  # from here on, a few Cholesky factors find α sooner


def fit_features(features: FeatureMap, problem: Problem, rng: np.random.Generator) -> Fit:
    """Solve the ridge problem on these features, in whichever form is smaller."""
    n_rows, size = problem.X.shape[0], features.n_features
    require_memory_to_fit(problem, size)
    choosing = not isinstance(problem.penalty, float)
    is_long = n_rows > 10 * size and isinstance(problem.Y, np.ndarray) and not problem.folds
    rows = None
    if problem.wants_held_out and is_long and not choosing:
        rows = _plain_sample(problem, rng)
    if rows is None and (choosing or problem.wants_held_out or n_rows <= size):
        rows = problem.validation_rows(max(TUNING_ROWS * choosing, problem.n_held_out, size), rng)
        rows = _to_score(rows, features, problem) if choosing else rows
        if rows.complete and len(rows) <= size:
            return _fit_dual(features, problem, rows, rng)
    precisions = precisions_for(problem.precision, n_rows, size)
    if problem.folds and rows is not None:
        return in_least_precision(precisions, partial(_fit_by_folds, features, problem, rng))
    return in_least_precision(precisions, partial(_fit_primal, features, problem, rows, rng))


def is_bounded(features: FeatureMap) -> bool:
    """Tell whether a far-out row's features are no larger than any other's."""
    if isinstance(features, Layer):
        return bool(features.uses(*BOUNDED).all())
    if isinstance(features, KernelMap):
        return features.kernel.name in DISTANCE_KERNELS
    return isinstance(features, PrecomputedMap)  # whose columns are not the user's


def _to_score(rows: DistinctRows, features: FeatureMap, problem: Problem) -> DistinctRows:
    return rows if is_bounded(features) else rows.discounting_outliers(problem.X)


def _plain_sample(problem: Problem, rng: np.random.Generator) -> DistinctRows | None:
    """Return rows for intervals, without a pass to count their copies, unless they show some."""
    some = subsample(problem.X.shape[0], problem.weights, problem.n_held_out, rng)
    weights = None if problem.weights is None else problem.weights[some]
    sample = replace(problem, X=problem.X[some], Y=problem.Y[some], weights=weights)
    rows = sample.validation_rows(len(some), rng)
    if len(rows) < 0.98 * len(some) or len(some) < problem.n_held_out:
        return None
    return replace(rows, indices=some[rows.indices], complete=False)


def _fit_primal(
    features: FeatureMap,
    problem: Problem,
    rows: DistinctRows | None,
    rng: np.random.Generator,
    precision: str,
    has_finer: bool,
) -> Fit:
    """Solve (HᵀH + αI) β = HᵀY, without ever holding H."""
    X, Y, workers = problem.X, problem.Y, problem.workers
    moments = moments_of(features, X, Y, problem.weights, precision, workers, may_round=has_finer)
    system = Primal.of(moments, problem.fit_intercept, workers.backend)
    require_finite_system(system)
    if rows is not None:
        values = features_of(features, X[rows.indices], precision, workers)

    def validate(candidates: Array | None) -> PenaltyPath:
        assert rows is not None
        # Float32 leaves so few decades of α that trying them in turn can be the quicker way.
        if candidates is None and precision == "float32" and features.n_features >= CLIMB_FEATURES:
            return climbing_path(system, rows.scored(values, Y))
        return leave_one_out_path(system, rows.scored(values, Y), candidates)

    solution, held_out = solve(system, problem.penalty, validate, margin=has_finer), None
    if rows is not None and problem.wants_held_out:
        kept, few = rows.sample(problem.n_held_out, rng)
        values = values[kept]
        held_out = few.held_out(solution.held_out(few.scored(values, Y)))
    model = Model(features, solution.readout, precision)
    return Fit(model, solution.alpha, solution.path, held_out, moments)


def _fit_by_folds(
    features: FeatureMap,
    problem: Problem,
    rng: np.random.Generator,
    precision: str,
    has_finer: bool,
) -> Fit:
    """Do the same, but choose α on whole folds."""
    assert problem.folds is not None
    X, Y, workers = problem.X, problem.Y, problem.workers
    moments = moments_of(features, X, Y, problem.weights, precision, workers)
    system = Primal.of(moments, problem.fit_intercept, workers.backend)
    require_finite_system(system)
    weights = (problem.folds.tested >= 0) * (1.0 if problem.weights is None else problem.weights)
    rows = replace(problem, weights=weights).validation_rows(
        max(TUNING_ROWS, problem.n_held_out), rng
    )
    rows = _to_score(rows, features, problem)
    values = features_of(features, X[rows.indices], precision, workers)
    trials = primal_trials(features, moments, problem, problem.folds[rows.indices], values)
    path, outputs = cross_validate(system, trials, rows.scored(values, Y), problem.penalty)
    solution = solve(system, problem.penalty, path, margin=has_finer)
    model = Model(features, solution.readout, precision)
    return Fit(model, solution.alpha, solution.path, rows.held_out(outputs), moments)


def _fit_dual(
    features: FeatureMap, problem: Problem, rows: DistinctRows, rng: np.random.Generator
) -> Fit:
    """Solve with the kernel HHᵀ, for fewer rows than features."""
    precision = "float64" if problem.precision == "auto" else problem.precision
    values = features_of(features, problem.X[rows.indices], precision, problem.workers)
    values = values.astype(float, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.average(values, axis=0, weights=rows.weights) * problem.fit_intercept
        values -= mean
        kernel = problem.workers.backend.inner_products(values)
    dual, held_out = solve_kernel(kernel, problem, rows, rng)
    coef = values.T @ dual.readout.coef
    readout = Readout(coef, dual.readout.intercept - mean @ coef)
    return Fit(Model(features, readout, precision), dual.alpha, dual.path, held_out)


def solve_kernel(
    kernel: Array, problem: Problem, rows: DistinctRows, rng: np.random.Generator
) -> tuple[Solution, HeldOut | None]:
    """Solve (K + αI) c = Y with the kernel matrix of the distinct rows, which is overwritten."""
    path = None
    if rows.folds:
        scored, system = rows.scored(kernel, problem.Y), _dual_system(kernel.copy(), problem, rows)
        trials = dual_trials(
            kernel, scored.targets, rows.weights, rows.folds, problem.fit_intercept
        )
        path, outputs = cross_validate(system, trials, scored, problem.penalty)
        kept, few = rows.sample(len(rows), rng)
        return solve(system, problem.penalty, path), few.held_out(outputs[kept])
    if not isinstance(problem.penalty, float):
        # A kernel's best α is a ratio of noise to signal, and so varies little with the rows.
        kept, few = rows.sample(EIGEN_ROWS, rng)
        path = kernel_path(kernel[np.ix_(kept, kept)], problem, few)
    solution = solve(_dual_system(kernel, problem, rows), problem.penalty, path)
    if not problem.wants_held_out:
        return solution, None
    kept, few = rows.sample(problem.n_held_out, rng)
    return solution, few.held_out(solution.held_out(few.scored(kept, problem.Y)))


def kernel_path(kernel: Array, problem: Problem, rows: DistinctRows) -> PenaltyPath:
    """Return the leave-one-out error of each α allowed, overwriting the kernel matrix."""
    candidates = None if problem.penalty is None else np.atleast_1d(problem.penalty)
    scored = rows.scored(np.arange(len(rows)), problem.Y)
    return leave_one_out_path(_dual_system(kernel, problem, rows), scored, candidates)


def _dual_system(kernel: Array, problem: Problem, rows: DistinctRows) -> Dual:
    targets, backend = problem.Y[rows.indices].astype(float), problem.workers.backend
    with np.errstate(over="ignore", invalid="ignore"):
        system = Dual.of(kernel, targets, rows.weights, problem.fit_intercept, backend)
        require_finite_system(system)
    return system


def require_memory_to_fit(problem: Problem, n_features: int) -> None:
    """Refuse a fit whose matrices cannot be held."""
    n_rows = problem.X.shape[0]
    copies = 3 if isinstance(problem.penalty, float) else 6  # an eigendecomposition needs more
    job = f"A fit of {n_features:,} features to {n_rows:,} rows"
    require_memory(8.0 * copies * n_features * min(n_rows, n_features), job, "Lower n_neurons.")


def require_memory_for_gram(n_neurons: int, remedy: str = "Lower n_neurons.") -> None:
    """Refuse a layer whose Gram matrix cannot be held, merged and solved, however few the rows."""
    job = f"The Gram matrix of {n_neurons:,} neurons"
    require_memory(48.0 * n_neurons**2, job, remedy)
