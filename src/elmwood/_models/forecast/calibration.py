"""Fitting the blend and its intervals to the errors on the latest windows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.ridge.model import Model
from elmwood._models.forecast.blend import BLOCK_ORIGINS, LEVELS, Blend, Opinions, opinions
from elmwood._models.forecast.windows import N_NAIVE, Windows
from elmwood._utils.types import Array

_FEWEST_JUDGES = 3


def fit_blend(models: tuple[Model, ...], judges: Windows, workers: Workers) -> Blend:
    """Fit the priors and the trust to the judges, and keep the quantiles of their errors."""
    judges = judges[~np.isnan(judges.panel.values[judges.origins])]
    priors = np.append(np.zeros(len(models)), np.full(N_NAIVE, -1.5))
    if len(judges) < _FEWEST_JUDGES:
        return Blend(judges.design, models, priors, 2.0, None)
    blocks = split_rows(len(judges), BLOCK_ORIGINS)
    parts = [opinions(models, judges[rows], workers) for rows in blocks]
    found = Opinions(
        np.concatenate([each.forecasts for each in parts], axis=1),
        np.concatenate([each.errors for each in parts], axis=1),
        judges.difficulty,
    )
    truth = judges.panel.values[judges.ahead]
    n_free = _independent(truth)
    start = np.append(priors, 2.0)
    misses = np.nan_to_num((found.forecasts - truth) / found.difficulty).clip(-50, 50)

    def loss(parameters: Array) -> float:
        error = abs(
            replace(found, forecasts=misses).blended(parameters[:-1], parameters[-1])[0]
        ).mean()
        return np.log(error + 1e-6) + 0.05 / n_free * np.square(parameters - start).sum()

    best = minimize(
        loss, start, bounds=[(-9, 9)] * len(priors) + [(0, 9)], options={"maxiter": 25, "eps": 1e-4}
    ).x
    middle, scale = found.blended(best[:-1], best[-1])
    blend = Blend(judges.design, models, best[:-1], float(best[-1]), None)
    # A series at rest has no errors, which would narrow the intervals of those that move,
    # and no scale for the error with which it wakes.
    counted = np.ptp(judges.past, axis=1) > 0
    if counted.sum() < _FEWEST_JUDGES:
        if (abs(truth - judges.past[:, -1:]) > 0).any():
            return blend
        counted[:] = True
    return replace(blend, quantiles=_quantiles(((truth - middle) / scale)[counted]))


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
