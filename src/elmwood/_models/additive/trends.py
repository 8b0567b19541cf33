"""Letting a date's trend go on past the training dates, where forward validation supports it."""

from dataclasses import replace

import numpy as np

from elmwood._core.functions.shapley import Players
from elmwood._models.additive.axes import Knots
from elmwood._models.additive.effects import Effects, Support
from elmwood._models.additive.observations import Observations
from elmwood._tabular.encoders import Role
from elmwood._utils.types import Array

_BINS = 24
_CUTS = (1 / 2, 2 / 3, 5 / 6)
_REACH = 2.0  # how far a trend goes on, in spans of the training dates
_MOST_ROWS = 50_000


def with_trends(effects: Effects, data: Observations, roles: Array) -> Effects:
    """Return a regressor's effects with a ramp after the last day of each date that has a trend."""
    if effects.link.gives_logits:
        return effects
    step = 1 + len(data.X) // _MOST_ROWS
    X, Y, weights = data.X[::step], data.Y[::step], data.weights[::step]
    for column in np.flatnonzero(roles == Role.TIME).tolist():
        if not (span := float(np.ptp(days := X[:, column]))):
            continue
        # The effect of the day itself, which is the feature before, and the working residual.
        players = Players(2, 1 * (np.arange(len(roles)) == column - 1))
        outputs = effects.outputs(X, data.workers)
        residuals = (Y - outputs) / effects.link.derivatives(outputs)[0]
        partial = effects.contributions(X, players, data.workers)[:, 1] + residuals
        times = (days - days.min()) / span
        rises = _REACH * np.array([_slope(times, each, weights) for each in partial.T])
        if rises.any():
            last = float(data.X[:, column].max())
            ramp = Knots(column, np.array([last, last + _REACH * span]))
            slack = np.sort([0 * rises, rises.clip(-5, 5)], axis=0) * effects.link.multiplies
            effects = replace(
                effects,
                terms=(*effects.terms, (ramp,)),
                values=np.vstack([effects.values, 0 * rises, rises]),
                bounds=effects.bounds + slack,
                support=effects.support and _with_ramp(effects.support),
            )
    return effects


def _with_ramp(support: Support) -> Support:
    """No row lies on a ramp, and its error is unknown."""
    errors = np.pad(support.errors, ((0, 2), (0, 0)), constant_values=np.nan)
    return Support(errors, np.pad(support.weights, (0, 2)))


def has_trend(effects: Effects, roles: Array) -> bool:
    """Tell whether any such ramp was added."""
    return any(roles[axis.columns[0]] == Role.TIME for axis in effects.axes)


def _slope(times: Array, values: Array, weights: Array) -> float:
    """Return the recent slope, if from earlier times a trend always forecast best."""
    bins = np.minimum(times * _BINS, _BINS - 1).astype(int)
    used = (mass := np.bincount(bins, weights)) > 0
    unit = abs(values).max() or 1.0
    at, levels = (
        np.bincount(bins, weights * each)[used] / mass[used] for each in (times, values / unit)
    )
    if len(at) < _BINS // 2:
        return 0.0

    def slope_before(end: int) -> float:
        return float(np.polyfit(at[end // 3 : end], levels[end // 3 : end], 1)[0])

    for end in (round(cut * len(at)) for cut in _CUTS):
        flat = levels[end:] - levels[end - 2 : end].mean()
        sloped = flat - slope_before(end) * (at[end:] - at[end - 2 : end].mean())
        if not sloped @ sloped < 0.6 * (flat @ flat):
            return 0.0
    return unit * slope_before(len(at))
