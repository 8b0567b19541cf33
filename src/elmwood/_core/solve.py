"""Fitting output weights to a fixed feature map."""

import warnings

import numpy as np
from scipy.linalg import LinAlgWarning

from elmwood._core.backends.passes import features_of, sum_over_rows
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.devices import to_host
from elmwood._core.linalg.factors import Factor, Spectrum, cholesky, factorise
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import PenaltyPath, climbing_path, leave_one_out_path
from elmwood._core.linalg.ridge import Dual, Primal, Readout
from elmwood._core.problem import Fit, HeldOut, Model, Problem
from elmwood._core.validation import DistinctRows, distinct_rows
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

PROBE_ROWS = 4000  # rows whose leave-one-out error chooses α in the primal form
CALIBRATION_ROWS = 1500  # rows whose leave-one-out outputs calibrate probabilities
EIGEN_ROWS = 2500  # the largest problem that is worth an eigendecomposition

# precision="auto" takes float64 while the sums cost fewer operations than this.
_SMALL_PROBLEM = 5e9


def require_room(problem: Problem, n_features: int) -> None:
    """Refuse a fit whose matrices cannot be held."""
    n_rows = problem.X.shape[0]
    copies = 3 if isinstance(problem.penalty, float) else 6  # an eigendecomposition needs more
    require_memory(
        8.0 * copies * n_features * min(n_rows, n_features),
        f"A fit of {n_features:,} features to {n_rows:,} rows",
        "Lower n_neurons.",
    )


def require_room_for_sums(n_neurons: int) -> None:
    """Refuse a layer whose sums cannot be held, merged and solved, however few the rows."""
    job = f"Keeping the sums of {n_neurons:,} neurons"
    require_memory(48.0 * n_neurons**2, job, "Lower n_neurons.")


def fit_features(features: FeatureMap, problem: Problem, rng: np.random.Generator) -> Fit:
    """Solve the ridge problem on these features, in whichever form is smaller."""
    n_rows, size = problem.X.shape[0], features.n_features
    require_room(problem, size)
    choosing = not isinstance(problem.penalty, float)
    distinct = None
    if choosing or problem.wants_held_out or n_rows <= size:
        most = max(PROBE_ROWS if choosing else CALIBRATION_ROWS, size)
        distinct = distinct_rows(problem.X, problem.Y, problem.weights, most, rng, problem.workers)
        if distinct.complete and len(distinct) <= size:
            return _fit_few_rows(features, problem, distinct, rng)
    precisions = precisions_for(problem.precision, n_rows, size)
    for precision in precisions:
        fit = _fit_many_rows(features, problem, distinct, precision, rng)
        if fit is not None:
            return fit
    raise overflow_error(precisions[-1])


def precisions_for(precision: str, n_rows: int, n_features: int) -> list[str]:
    """Return the types in which to try the sums, in order."""
    if precision != "auto":
        return [precision]
    return ["float32", "float64"][n_rows * n_features**2 < _SMALL_PROBLEM :]


def sound_factor(system: Primal, alpha: float) -> Factor:
    """Factor the system, with a warning if float32 sums cannot support so small an α."""
    return cholesky(system.matrix, alpha, system.noise, system.device) or _truncated(system, alpha)


def _truncated(system: Primal, alpha: float) -> Spectrum:
    if system.precision == "float32":
        warnings.warn(
            f"alpha={alpha:g} is below {system.noise:.1g}, the rounding error of float32 sums, "
            'so the weakest directions were dropped. Raise alpha, or use precision="float64".',
            LinAlgWarning,
            stacklevel=2,
        )
    return Spectrum.of(system.matrix, np.array([alpha]), system.noise, system.device)


def _fit_many_rows(
    features: FeatureMap,
    problem: Problem,
    distinct: DistinctRows | None,
    precision: str,
    rng: np.random.Generator,
) -> Fit | None:
    """Solve the primal form. Return None if `precision` is not enough, and a finer one may be."""
    X, Y, workers = problem.X, problem.Y, problem.workers
    may_refine = problem.precision == "auto" and precision == "float32"
    moments = sum_over_rows(features, X, Y, problem.weights, precision, workers)
    system = Primal.of(moments, problem.fit_intercept, workers.device)
    if overflowed(system, moments):
        return None

    alpha, path, held_out = problem.penalty, None, None
    if distinct is not None:
        values = features_of(features, X[distinct.indices], precision, workers)
    if not isinstance(alpha, float):
        assert distinct is not None
        # Float32 sums leave so few decades of α that trying them in turn can be the quicker way.
        if alpha is None and precision == "float32" and features.n_features > EIGEN_ROWS:
            kept, few = distinct.sample(PROBE_ROWS // 2, rng)
            path = climbing_path(system, few.probe(values[kept], Y))
        else:
            path = leave_one_out_path(system, distinct.probe(values, Y), alpha)
        if may_refine and path.limited_by_rounding:
            return None
        alpha = path.best

    factor: Factor | None = cholesky(system.matrix, alpha, system.noise, system.device)
    if factor is None:
        if may_refine:
            return None
        factor = _truncated(system, alpha)
    if distinct is not None and problem.wants_held_out:
        kept, few = distinct.sample(CALIBRATION_ROWS, rng)
        (outputs,) = system.held_out(factor, few.probe(values[kept], Y))
        held_out = few.held_out(outputs)
    return Fit(Model(features, system.solve(factor), precision), alpha, path, held_out, moments)


def _fit_few_rows(
    features: FeatureMap, problem: Problem, distinct: DistinctRows, rng: np.random.Generator
) -> Fit:
    """Solve the dual form, whose kernel is the product of the features with themselves."""
    precision = "float64" if problem.precision == "auto" else problem.precision
    values = features_of(features, problem.X[distinct.indices], precision, problem.workers)
    values = values.astype(float, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.average(values, axis=0, weights=distinct.weights) * problem.fit_intercept
        values -= mean
        placed = problem.workers.device.taking("float64").put(values)
        kernel = to_host(placed @ placed.T)
    dual, alpha, path, held_out = solve_dual(kernel, problem, distinct, rng)
    coef = values.T @ dual.coef
    readout = Readout(coef, dual.intercept - mean @ coef)
    return Fit(Model(features, readout, precision), alpha, path, held_out)


def solve_dual(
    kernel: Array, problem: Problem, distinct: DistinctRows, rng: np.random.Generator
) -> tuple[Readout, float, PenaltyPath | None, HeldOut | None]:
    """Solve with the kernel matrix of the distinct rows, which is overwritten."""
    alpha, path, held_out = problem.penalty, None, None
    if not isinstance(alpha, float):
        # A kernel's best α is a ratio of noise to signal, and so varies little with the rows.
        kept, few = distinct.sample(EIGEN_ROWS, rng)
        path = dual_path(kernel[np.ix_(kept, kept)], problem, few)
        alpha = path.best
    system = _dual_system(kernel, problem, distinct)
    factor = factorise(system.matrix, alpha, system.noise, system.device)
    if problem.wants_held_out:
        kept, few = distinct.sample(CALIBRATION_ROWS, rng)
        (outputs,) = system.held_out(factor, few.probe(kept, problem.Y))
        held_out = few.held_out(outputs)
    return system.solve(factor), alpha, path, held_out


def dual_path(kernel: Array, problem: Problem, distinct: DistinctRows) -> PenaltyPath:
    """Return the leave-one-out error of each α allowed, overwriting the kernel matrix."""
    candidates = None if problem.penalty is None else np.atleast_1d(problem.penalty)
    probe = distinct.probe(np.arange(len(distinct)), problem.Y)
    return leave_one_out_path(_dual_system(kernel, problem, distinct), probe, candidates)


def _dual_system(kernel: Array, problem: Problem, distinct: DistinctRows) -> Dual:
    targets = problem.Y[distinct.indices].astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        system = Dual.of(
            kernel, targets, distinct.weights, problem.fit_intercept, problem.workers.device
        )
        if not np.isfinite(system.norm + np.square(system.right).sum()):
            raise overflow_error("float64")
    return system


def overflowed(system: Primal, moments: Moments) -> bool:
    """Tell whether the sums of the features, or of the targets, are not finite."""
    return not (np.isfinite(system.norm) and np.isfinite(moments.scatter.diagonal()).all())


def overflow_error(precision: str) -> ValueError:
    """Return the error for sums that are not finite."""
    finer = ', or use precision="float64"' if precision == "float32" else ""
    return ValueError(
        f"The features, targets or weights are not finite once squared in {precision}. Rescale "
        f'them (scaling="auto" does so for X), remove extreme rows{finer}.'
    )
