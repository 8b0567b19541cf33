"""Fitting the blend and its intervals to the errors on the latest windows."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax, stdtrit

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.calibration.laws import COMPARED_LEVELS, better_law
from elmwood._core.glm.losses import Tweedie
from elmwood._models.forecast.blend import (
    BLOCK_ORIGINS,
    LEVELS,
    Blend,
    MemberForecasts,
    member_forecasts,
)
from elmwood._models.forecast.windows import Windows
from elmwood._utils.blas import limit_blas
from elmwood._utils.types import Array

_FEWEST_WINDOWS = 3
_PULL = 0.05  # of the priors and the trust towards their start, for each independent window


def fit_blend(blend: Blend, validation: Windows, workers: Workers) -> Blend:
    """Fit the priors and the trust on validation windows, and keep their errors' quantiles."""
    validation = validation.observed()
    if len(validation) < _FEWEST_WINDOWS:
        return blend
    blocks = split_rows(len(validation), BLOCK_ORIGINS)
    parts = [member_forecasts(blend, validation[rows], workers) for rows in blocks]
    found = MemberForecasts(
        np.concatenate([each.forecasts for each in parts], axis=1),
        np.concatenate([each.errors for each in parts], axis=1),
        validation.difficulty,
    )
    truth = validation.truth
    if blend.design.for_means:
        return _for_means(blend, found, truth)
    misses = np.nan_to_num((found.forecasts - truth) / found.difficulty).clip(-50, 50)
    start = np.append(blend.priors, blend.trust)
    best = _least_error(misses, found.errors, start, _independent(truth))
    middle, scale = found.blended(best[:-1], best[-1])
    blend = replace(blend, priors=best[:-1], trust=float(best[-1]))
    # A series at rest has no errors, which would narrow the intervals of those that move,
    # and no scale for the error with which it wakes.
    counted = np.ptp(validation.past, axis=1) > 0
    if counted.sum() < _FEWEST_WINDOWS:
        if (abs(truth - validation.past[:, -1:]) > 0).any():
            return blend
        counted[:] = True
    return replace(blend, quantiles=_quantiles(((truth - middle) / scale)[counted]))


def _for_means(blend: Blend, found: MemberForecasts, truth: Array) -> Blend:
    """Weight the members by Poisson's deviance, whose best forecast is the mean."""
    is_known, least = ~np.isnan(truth), blend.design.least_level
    members, y, start = found.forecasts[:, is_known] / least + 0.1, truth[is_known], blend.priors

    def loss(priors: Array) -> float:
        deviance = Tweedie(1).deviances(softmax(priors) @ members, y / least).mean()
        return np.log(deviance + 1e-300) + np.square(priors - start).sum() / _independent(truth) / 2

    priors = minimize(loss, start, bounds=[(-9, 9)] * len(start)).x
    middle, some = found.blended(priors, 0)[0], slice(None, None, 1 + len(y) // 20_000)
    errors = (truth - middle) / np.where(middle > 0, middle, np.nan)
    if np.isnan(errors).all():
        return replace(blend, priors=priors)
    quantiles = np.tile(np.nanquantile(errors, LEVELS)[:, None], truth.shape[1])
    own = middle[is_known][some]
    rival = partial(np.outer, own, 1 + np.nanquantile(errors, COMPARED_LEVELS))
    law = better_law(own, y[some], np.ones(len(own)), rival)
    table = law.tabulated(LEVELS) if law else None
    return replace(blend, priors=priors, quantiles=quantiles, law=table)


def _least_error(misses: Array, recent: Array, start: Array, n_free: float) -> Array:
    """Return the priors and the trust whose blend has the least absolute error, near the start.

    The error's corner is rounded, so that the search converges and does not magnify rounding.
    """
    logarithms, corner = np.log(recent), 0.02 * abs(misses).mean(axis=(1, 2)).min() + 1e-6

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        weights = softmax(point[:-1, None] - point[-1] * logarithms, axis=0)
        sizes = np.hypot(blended := np.einsum("ew,ews->ws", weights, misses), corner)
        slopes = np.einsum("ws,ews->ew", blended / sizes, misses) / sizes.sum()
        slopes = weights * (slopes - (weights * slopes).sum(axis=0))
        pull = _PULL / n_free * (point - start)
        gradient = np.append(slopes.sum(axis=1), -np.vdot(slopes, logarithms)) + 2 * pull
        return np.log(sizes.mean()) + pull @ (point - start), gradient

    bounds, options = [(-9, 9)] * len(misses) + [(0, 9)], {"ftol": 1e-12, "gtol": 1e-8}
    with limit_blas(1):
        return minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x


def _independent(errors: Array) -> float:
    """Return how many independent windows these are worth, since they overlap."""
    return max(3.0, len(errors) / np.sqrt(errors.shape[1]))


def _quantiles(errors: Array) -> Array:
    """Return each step's quantiles: the errors' own if they are many, and else Student's."""
    counts, n_free = (~np.isnan(errors)).sum(axis=0), _independent(errors)
    if counts.min() >= 200:
        return np.nanquantile(errors, LEVELS, axis=0) * (1 + 3 / n_free)
    sizes = np.sqrt(np.nansum(np.square(errors), axis=0) / np.maximum(counts, 1))
    # Steps that few windows reach are taken to spread as a random walk's do.
    reached = max(1, int((counts >= max(3, counts[0] / 2)).sum()))
    sizes = np.maximum.accumulate(np.maximum(sizes[:reached], 0.8 * sizes[:reached].mean()))
    sizes = np.append(sizes, sizes[-1] * np.sqrt(np.arange(reached, len(counts)) / reached))
    return np.outer(stdtrit(n_free, LEVELS), sizes)
