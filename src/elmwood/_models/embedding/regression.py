"""The last stage of spectral regression: learning a map onto the responses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elmwood._core.calibration.coding import CodedRows
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.features.samples import draw_by_weight, subsample
from elmwood._core.linalg.ridge import Readout
from elmwood._core.ridge.fitting import fit_features
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.embedding.responses import contrasts, signs_of
from elmwood._utils.matrices import squared_norms
from elmwood._utils.types import Array

_ROTATION_ROWS = 5000
_FIRST_NEURONS = 400


def hard_rows(problem: Problem, count: int, scaling: str | None, rng: np.random.Generator) -> Array:
    """Draw rows in proportion to a small first fit's squared error on them.

    Those lie near the boundaries between classes, where a neuron does the most good.
    """
    rows = subsample(problem.X.shape[0], None, 10 * count, rng)
    X, Y = problem.X[rows], problem.Y[rows]
    layer = LayerSpec.check(_FIRST_NEURONS, "gaussian", "data", scaling, 1.0).draw(X, None, rng)
    first = fit_features(layer, Problem(X, Y, workers=problem.workers), rng)
    errors = squared_norms(first.model.outputs(X, problem.workers) - Y) + 1e-300
    return np.sort(rows[draw_by_weight(errors, count, rng)])


def regress_on_classes(
    solve: Callable[[Problem], Fit], problem: Problem, codes: Array, n_components: int
) -> tuple[Fit, Array]:
    """Fit all the class responses, then keep the combinations that are fitted best.

    The responses are defined only up to a rotation. Taking the eigenvectors of YᵀŶ makes the linear
    map give the directions of linear discriminant analysis, in order.

    Returns the fit, and each class's responses.
    """
    table = contrasts(np.bincount(codes))
    fit = solve(replace(problem, Y=CodedRows(table, codes)))
    readout = fit.model.readout
    if fit.moments is not None:
        split = fit.moments.n_features
        agreement = fit.moments.scatter[split:, :split] @ readout.coef
    else:
        rows = subsample(len(codes), None, _ROTATION_ROWS, np.random.default_rng(0))
        agreement = table[codes[rows]].T @ fit.model.outputs(problem.X[rows], problem.workers)
    rotation = np.linalg.eigh(agreement + agreement.T)[1][:, ::-1][:, :n_components]
    rotation = rotation * signs_of(table @ rotation)
    rotated = Readout(readout.coef @ rotation, readout.intercept @ rotation)
    return replace(fit, model=replace(fit.model, readout=rotated)), table @ rotation
