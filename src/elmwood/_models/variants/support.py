"""A kernel model under the hinge loss, which keeps only its support rows."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from elmwood._core.backends.passes import features_of
from elmwood._core.backends.workers import Workers
from elmwood._core.linalg.ridge import Readout
from elmwood._core.ridge.fitting import kernel_path
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.kernel.solve import KernelSpec
from elmwood._models.variants.hinge import Hinge, KernelRows, solve_hinge, solver_bytes
from elmwood._utils.types import Array, Matrix

# A smaller α seldom helps the hinge loss, and a larger one keeps most of the rows.
_CANDIDATES = np.geomspace(0.01, 1, 7)
_PENALTY_ROWS = 1500  # on which the candidates are compared


def fit_sparse(
    spec: KernelSpec, problem: Problem, max_iter: int, tol: float
) -> tuple[Fit, Array, int]:
    """Minimise ``Σ weight · max(0, 1 − y f(x)) + α‖f‖² / 2`` for each column of ±1 targets.

    Return the fit, the rows of X that it keeps, and the most working sets that any output took.
    """
    X, workers = problem.X, problem.workers
    if problem.penalty is not None and np.min(problem.penalty) == 0:
        raise ValueError("alpha must be above 0 under the hinge loss. Try 0.01, or less.")
    rng = np.random.default_rng(0)
    distinct = problem.validation_rows(X.shape[0], rng)
    if problem.penalty is None:
        problem = replace(problem, penalty=_CANDIDATES * distinct.weights.mean())
    centred_on = spec.maps(problem, distinct, rng)
    rows: Matrix = X if len(distinct) == X.shape[0] else X[distinct.indices]
    alpha, path = problem.penalty, None
    if not isinstance(alpha, float):
        # The squared loss gives exact leave-one-out errors, and its α is on the same scale.
        kept, few = distinct.sample(_PENALTY_ROWS, rng)
        matrix = features_of(centred_on(kept), rows[kept], "float64", workers)
        path = kernel_path(matrix, problem, few)
        alpha = path.best

    n_outputs = problem.Y.shape[1]
    # The threads and the progress bar go to the outputs or, if there is only one, to its rows.
    outer, inner = workers, Workers(1)
    if n_outputs == 1:
        outer, inner = Workers(workers.n_jobs), workers
    kernel = KernelRows(rows, centred_on, Workers(inner.n_jobs))
    targets, upper = problem.Y[distinct.indices], distinct.weights / alpha
    kept, few = distinct.sample(problem.n_held_out, rng)

    def solve(output: int) -> tuple[Hinge, Array]:
        hinge = solve_hinge(kernel, targets[:, output], upper, max_iter, tol, inner.verbose)
        return hinge, hinge.held_out(kernel, kept)

    n_bytes = solver_bytes(len(distinct))
    try:
        solved = outer.map(solve, range(n_outputs), "Fitting", bytes_each=n_bytes)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"The kernel {spec.kernel.name!r} is not positive semi-definite on these rows, as "
            'the hinge loss needs. Use another, such as "rbf", or KernelELMClassifier.'
        ) from None
    hinges, outputs = zip(*solved, strict=True)
    if not all(hinge.converged for hinge in hinges):
        warnings.warn(
            f"The hinge loss had not converged after {max_iter} working sets. "
            "Raise max_iter, tol or alpha.",
            ConvergenceWarning,
            stacklevel=2,
        )
    coef = np.column_stack([hinge.coef for hinge in hinges])
    support = np.flatnonzero(coef.any(axis=1))
    model = Model(centred_on(support), Readout(coef[support], coef.sum(axis=0)), "float64")
    fit = Fit(model, alpha, path, few.held_out(np.column_stack(outputs)))
    return fit, distinct.indices[support], max(hinge.n_iter for hinge in hinges)
