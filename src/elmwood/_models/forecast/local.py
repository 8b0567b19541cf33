"""Theta and damped smoothing: forecasts from a series' own past, for all windows at once."""

import numpy as np
from scipy.special import softmax

from elmwood._utils.types import Array

_LEVEL_RATES = np.array([0.03, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0])
_DAMPED_RATES = np.array([(a, b) for a in (0.1, 0.3, 0.6, 1.0) for b in (0.02, 0.2)]).T
_DAMPING = 0.92


def local_forecasts(past: Array, season: int, horizon: int) -> dict[str, Array]:
    """Forecast each row of `past`, which is NaN before its series starts."""
    is_known = ~np.isnan(past)
    unit = np.nanmax(abs(past), axis=1, keepdims=True) + 1e-300
    values, multiplies = past / unit, np.nanmin(past, axis=1, keepdims=True) > 0
    indices = _seasonal_indices(values, season, multiplies)
    behind, ahead = (
        indices[:, np.arange(a, b) % season] for a, b in ((-past.shape[1], 0), (0, horizon))
    )
    adjusted = np.where(multiplies, values / (1 + behind * multiplies), values - behind)
    starts = _first_level(adjusted, is_known)
    # Before its start a series rests at its first level, which leaves every filter as it is.
    columns = np.where(is_known, adjusted, starts).T.astype(float, "C")
    counts = is_known.sum(axis=1)
    steps = np.arange(1, horizon + 1)

    level, _, weights = _smoothed(columns, counts, _LEVEL_RATES, 0 * _LEVEL_RATES)
    rates = _LEVEL_RATES[:, None]
    lag = (weights * ((1 - (1 - rates) ** counts) / rates)).sum(axis=0)
    drift = _slope(adjusted, is_known)[:, None] / 2 * (steps - 1 + lag[:, None])
    found = {"level": level[:, None] + 0 * steps, "theta": level[:, None] + drift}
    level, trend, _ = _smoothed(columns, counts, *_DAMPED_RATES)
    found["damped"] = level[:, None] + trend[:, None] * np.cumsum(_DAMPING**steps)
    return {k: unit * np.where(multiplies, f * (1 + ahead), f + ahead) for k, f in found.items()}


def _smoothed(columns: Array, counts: Array, rates: Array, trend_rates: Array) -> tuple[Array, ...]:
    """Return the last state of Holt's filter, averaged over pairs of rates by their likelihoods."""
    level = np.tile(columns[0], (len(rates), 1))
    trend, squares = np.zeros((2, *level.shape))
    alphas, betas = rates[:, None], (rates * trend_rates)[:, None]
    has_trend = trend_rates.any()
    for values in columns:
        if has_trend:
            trend *= _DAMPING
            level += trend
        errors = values - level
        level += alphas * errors
        if has_trend:
            trend += betas * errors
        squares += np.square(errors, out=errors)
    weights = softmax(-counts / 2 * np.log(squares + 1e-20), axis=0)
    return (weights * level).sum(axis=0), (weights * trend).sum(axis=0), weights


def _first_level(values: Array, is_known: Array) -> Array:
    early = is_known & (is_known.cumsum(axis=1) <= 3)
    return np.where(early, values, 0).sum(axis=1, keepdims=True) / early.sum(axis=1, keepdims=True)


def _slope(values: Array, is_known: Array) -> Array:
    times = np.where(is_known, np.arange(values.shape[1]), np.nan)
    times -= np.nanmean(times, axis=1, keepdims=True)
    return np.nansum(times * values, axis=1) / np.maximum(np.nansum(np.square(times), axis=1), 1)


def _seasonal_indices(values: Array, season: int, multiplies: Array) -> Array:
    """Return the classical decomposition's, from the origin's phase on, less their noise."""
    if season == 1 or values.shape[1] <= 2 * season:
        return np.zeros((len(values), season))
    sums = np.pad(np.nan_to_num(values).cumsum(axis=1), ((0, 0), (1, 0)))
    means = (sums[:, season:] - sums[:, :-season]) / season
    trend = means if season % 2 else (means[:, 1:] + means[:, :-1]) / 2
    half, count = season // 2, trend.shape[1]
    excess = values[:, half : half + count] - trend + 0 * values[:, :count]  # NaN before the start
    excess /= np.where(multiplies, np.maximum(trend, 1e-300), 1)
    padded = np.pad(excess, ((0, 0), (-(count + half) % season, half)), constant_values=np.nan)
    by_phase = padded.reshape(len(values), -1, season)
    counts = (~np.isnan(by_phase)).sum(axis=1)
    indices = np.nansum(by_phase, axis=1) / np.maximum(counts, 1)
    spare = counts.sum(axis=1) - season
    noise = np.nansum(np.square(by_phase - indices[:, None]), axis=(1, 2)) / np.maximum(spare, 1)
    indices -= indices.mean(axis=1, keepdims=True)
    signal = (counts * np.square(indices)).sum(axis=1) / (season - 1) + 1e-20
    kept = (1 - noise / signal).clip(0) * (spare >= season / 2)
    return (indices * kept[:, None]).clip(np.where(multiplies, -0.95, -np.inf))
