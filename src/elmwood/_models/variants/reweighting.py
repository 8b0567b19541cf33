"""Regression that outliers among the targets cannot drag, by iteratively reweighted ridge."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning

from elmwood._core.features.maps import FeatureMap
from elmwood._core.features.samples import weighted_quantile
from elmwood._core.ridge.fitting import fit_features
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._utils.types import Array

# Residuals are often heavy-tailed without being wrong, and their median would understate them.
_QUANTILE = 0.75
_SETTLED = 0.8  # α and the scale are fixed once a round leaves more than this share of the scale
_NEGLIGIBLE = 1e-12  # a row with a smaller share of its weight is left out


def fit_robust(
    features: FeatureMap, problem: Problem, threshold: float, max_iter: int, tol: float, seed: int
) -> tuple[Fit, Array, Array, int]:
    """Minimise a loss that is squared up to `threshold` scales, and logarithmic beyond.

    The loss is not convex, so the start matters: it is the median, which no outlier attracts.
    The first rounds also choose α, and take the scale from leave-one-out residuals, since those of
    a flexible fit shrink to nothing. With both fixed, every later round lowers the loss by at
    least the weighted squares of its moves. One that falls well short has moved by rounding, which
    differs with the weights and so never settles.

    Return the fit, the scale of each target's noise, the share of its weight that each row kept,
    and the number of rounds.
    """
    Y = problem.Y[:].astype(float)
    weights = np.ones(len(Y)) if problem.weights is None else problem.weights
    fitted = weighted_quantile(Y, weights, 0.5)
    scale = noise_scale(Y - fitted, weights)
    smallest = 1e-6 * scale  # an exact fit leaves only rounding, which marks no outliers
    step, path, change = replace(problem, wants_held_out=True), None, np.inf
    n_iter, coef = 0, np.zeros((1, Y.shape[1]))
    while change > tol and n_iter < max_iter:
        n_iter += 1
        trust = trust_in(Y - fitted, threshold * scale)
        step = replace(step, weights=weights * trust)
        fit = fit_features(features, step, np.random.default_rng(seed))
        before, fitted = fitted, fit.model.outputs(problem.X, problem.workers)
        earlier, coef = coef, fit.model.readout.coef
        if (held := fit.held_out) is not None:
            rows, last = held.indices, scale
            scale = noise_scale(Y[rows] - held.outputs, held.weights / trust[rows])
            scale, path = np.clip(scale, smallest, last), fit.path
            if (scale > _SETTLED * last).all():
                step = replace(step, penalty=fit.alpha, wants_held_out=False)
        else:
            moves = np.square((fitted - before) / scale).mean(axis=1)
            change = np.sqrt(np.average(moves, weights=step.weights))
            loss = partial(_loss, threshold * scale, weights * (trust > 0), fit.alpha)
            fall = loss(Y - before, earlier) - loss(Y - fitted, coef)
            if fall < 0.5 * (weights * trust) @ moves / threshold**2:
                change = 0
    if change > tol:
        warnings.warn(
            f"The robust fit had not settled after {max_iter} rounds. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Fit(fit.model, fit.alpha, path), scale, trust, n_iter


def _loss(limits: Array, weights: Array, alpha: float, residuals: Array, coef: Array) -> float:
    live = weights > 0
    squares = np.square(residuals[live] / limits).mean(axis=1)
    losses = np.minimum(squares, 1) + np.log(np.maximum(squares, 1))
    return float(weights[live] @ losses + alpha * np.square(coef / limits).mean(axis=1).sum())


def trust_in(residuals: Array, limits: Array) -> Array:
    """Return 1 for rows within the limits, and beyond them the inverse square of the excess."""
    with np.errstate(over="ignore"):
        trust = 1 / np.maximum(np.square(residuals / limits).mean(axis=1), 1)
    return np.where(trust < _NEGLIGIBLE, 0, trust)


def noise_scale(residuals: Array, weights: Array) -> Array:
    """Estimate each column's standard deviation, as it would be without its outliers."""
    sizes = abs(residuals)
    scale = weighted_quantile(sizes, weights, _QUANTILE) / ndtri((1 + _QUANTILE) / 2)
    for column in np.flatnonzero(scale == 0):  # mostly one value: the rest is all there is to fit
        rest = (sizes[:, column] > 0) & (weights > 0)
        scale[column] = (
            weighted_quantile(sizes[rest, column], weights[rest], 0.5) if rest.any() else 1
        )
    return scale
