"""The last stage of spectral regression: learning a map onto the responses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elmwood.common.types import Array
from elmwood.engine.coding import CodedRows
from elmwood.engine.model import Fit, Problem
from elmwood.features.pilot import subsample
from elmwood.linalg.ridge import Readout
from elmwood.spectral.responses import contrasts, signs_of

_ROTATION_ROWS = 5000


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
