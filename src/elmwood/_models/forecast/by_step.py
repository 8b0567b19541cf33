"""The additive model as a member, with a row for each origin and step.

So it sees the known columns and the calendar of the very step that it forecasts, and learns
across series however short they are.
"""

from dataclasses import replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.glm.links import LINKS
from elmwood._core.glm.losses import LEAST_SQUARES, Family, Tweedie
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import Specification
from elmwood._models.additive.training import fit_effects
from elmwood._models.forecast.calendar import holidays_around
from elmwood._models.forecast.clock import DAY
from elmwood._models.forecast.windows import Windows
from elmwood._tabular.encoders import Role
from elmwood._utils.types import Array

_STEPS_AN_ORIGIN = 4
_PAIRS, _LIMIT = 6, 12.0
_SHARES = (1 / 64, 1 / 8, 1)  # of an observation, that a row may count for
_FEWEST, _GAIN = 100, 0.98
_FOR_MEANS = Family(Tweedie(1.2, is_fixed=True), LINKS["log"])


def fit_by_step(
    earlier: Windows,
    cuts: Array,
    every: Windows,
    validation: Windows,
    static_roles: Array,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Effects, Effects] | None:
    """Return the model of the values before each series' slot in `cuts`, and that of them all.

    Series share their weeks' shocks, and often their prices. A model that took its rows for
    independent would learn those weeks by heart, so they count for what the validation bears out.
    """
    first = _observations(earlier, cuts, rng, workers) if len(earlier) else None
    if not (first and (final := _observations(every, every.panel.ends, rng, workers))):
        return None
    for_means, truth = every.design.for_means, validation.truth
    roles = np.append(static_roles, np.full(final.X.shape[1] - len(static_roles), Role.NUMBER))
    family = _FOR_MEANS if for_means else LEAST_SQUARES
    spec = Specification(roles, 0 * roles, (family,), None, _PAIRS)

    def fitted(data: Observations, share: float) -> Effects:
        weights = share * data.weights
        return fit_effects(replace(data, weights=weights, removed=weights), spec, rng)

    def error(effects: Effects) -> float:
        errors = np.nan_to_num(abs(forecast_by_step(effects, validation, workers) - truth))
        if for_means:
            return float(np.linalg.norm(errors))
        return float((errors / validation.difficulty).sum())

    shares = [each for each in _SHARES[:-1] if each * first.weights.sum() >= _FEWEST] + [1]
    best = fitted(first, share := shares[0])
    for larger in shares[1:]:
        if error(rival := fitted(first, larger)) > _GAIN * error(best):
            break
        best, share = rival, larger
    return best, fitted(final, share)


def _observations(
    windows: Windows, stops: Array, rng: np.random.Generator, workers: Workers
) -> Observations | None:
    """Take a few steps from each origin, whose targets lie before each series' slot in `stops`."""
    reach = np.minimum(stops[windows.series] - windows.origins, windows.design.horizon)
    steps = (rng.random((len(windows), _STEPS_AN_ORIGIN)) * reach[:, None]).astype(np.intp)
    slots = windows.origins[:, None] + steps
    centre, unit = _scales(windows, steps)
    Y = ((windows.panel.values[slots] - centre) / unit).reshape(-1, 1)
    # A value that is the target of several rows is still one observation.
    weights = 1 / np.bincount(places := np.unique(slots, return_inverse=True)[1].ravel())[places]
    if for_means := windows.design.for_means:  # a ratio to a noisy level is itself noisy
        noise = np.nanmean(np.square(windows.recent / unit - 1), axis=1)
        trust = 1 / (noise + np.median(noise) + 1e-9)
        weights *= trust.repeat(_STEPS_AN_ORIGIN) / trust.mean()
    rows = np.flatnonzero(~np.isnan(Y[:, 0]))
    Y = Y[rows].clip(-_LIMIT, 50 * _LIMIT if for_means else _LIMIT)
    if len(rows) < 20 or np.ptp(Y) < 1e-9:
        return None
    X, weights = _features(windows, steps)[rows], weights[rows]
    return Observations(X, Y, weights, weights, np.ones(len(X)), workers)


def forecast_by_step(effects: Effects, windows: Windows, workers: Workers) -> Array:
    """Return every step from each origin."""
    steps = np.tile(np.arange(windows.design.horizon), (len(windows), 1))
    centre, unit = _scales(windows, steps)
    return centre + unit * effects.outputs(_features(windows, steps), workers).reshape(steps.shape)


def _scales(windows: Windows, steps: Array) -> tuple[Array | float, Array]:
    """Return what a value is measured from, and in: Theta's error, or else the series' level."""
    if not windows.design.for_means:
        return np.take_along_axis(windows.local["theta"], steps, axis=1), windows.difficulty
    level = 0.8 * np.nanmean(windows.recent, axis=1, keepdims=True) + 0.2 * windows.long_run[0]
    return 0.0, np.maximum(level, windows.design.least_level)


def _features(windows: Windows, steps: Array) -> Array:
    design, recent, panel = windows.design, windows.recent, windows.panel
    (centre, unit), season = _scales(windows, steps), design.seasons[0]
    slots, lengths = windows.origins[:, None] + steps, windows.lengths[:, None]

    def mean(count: int) -> Array:
        return np.nanmean(recent[:, -count:], axis=1, keepdims=True)

    level = mean(max(season, 4))
    values = [*map(mean, (1, max(season, 4), max(3 * season, 13))), windows.long_run[0]]
    values.append(np.nanmedian(recent[:, -26:], axis=1, keepdims=True))
    if season > 1:  # the same phase in the latest seasons
        cycles = recent[:, -(recent.shape[1] // season) * season :].reshape(len(recent), -1, season)
        counts = (~np.isnan(cycles)).sum(axis=1)
        phases = np.where(counts, np.nansum(cycles, axis=1) / np.maximum(counts, 1), level)
        values.append(np.take_along_axis(phases, steps % season, axis=1))
    parts = [(each - centre) / unit for each in values]
    parts += [steps, np.log(lengths), _rise_a_year_ago(windows, steps) / unit]
    if design.for_means:
        idle = np.argmax(np.nan_to_num(recent[:, ::-1], nan=1) > 0, axis=1)[:, None]
        zeros = np.nanmean(1.0 * (recent == 0) + 0 * recent, axis=1, keepdims=True)
        parts += [np.log(unit / design.least_level), idle, zeros]
    parts = [np.round(each, 6) for each in parts]  # values equal in one unit stay so in another
    for column, is_positive in zip(panel.known.T, design.known_positive, strict=True):
        back = windows.origins[:, None] - np.minimum(np.arange(1, 14), lengths)
        counts = np.maximum((~np.isnan(column[back])).sum(axis=1, keepdims=True), 1)
        usual = np.nansum(column[back], axis=1, keepdims=True) / counts
        now, last = (np.where(np.isnan(e), usual, e) for e in (column[slots], column[slots - 1]))
        size = np.where(usual > 0, usual, 1) if is_positive else 1  # as a price is
        parts += [now, (now - usual) / size, (last - usual) / size]
    parts += _calendar(windows, slots)
    if panel.static is not None:
        parts[:0] = np.nan_to_num(panel.static[windows.series]).T[..., None]
    columns = [np.broadcast_to(each, steps.shape).ravel() for each in parts]
    return np.array(columns, np.float32).T


def _rise_a_year_ago(windows: Windows, steps: Array) -> Array:
    """Return how the series moved from this origin to each step, a year or long season earlier."""
    design, starts = windows.design, windows.panel.starts[windows.series, None]
    if not (cycle := design.cycle):
        return np.zeros(steps.shape)
    size = design.seasons[0] if 4 * design.seasons[0] < cycle else 1
    origins = windows.origins[:, None] - cycle * (1 + (steps + size // 2) // cycle)
    then, later = (
        np.maximum(first[..., None] + np.arange(size), starts[..., None])
        for first in (origins - size, origins + steps - size // 2)
    )
    rises = windows.filled[later].mean(axis=2) - windows.filled[then].mean(axis=2)
    return np.where(origins + steps >= starts, rises, 0)


def _calendar(windows: Windows, slots: Array) -> list[Array]:
    clock, design = windows.clock, windows.design
    if clock.kind == "number":
        return []
    ticks = windows.panel.ticks(windows.series[:, None], slots, clock.step)
    moments = clock.wall_times(ticks).view(np.int64)
    days, parts = moments // DAY, []
    if clock.steps_a_week:
        parts += [(days + 3) % 7, moments % DAY / DAY]
    if design.span >= 2 * clock.steps_a_year > 2:
        parts.append(days % 365.2425 // 7)
    if design.country:
        listed = np.sort(list(holidays_around(design.country, days)))
        ends = days + max(1, round(clock.length / DAY))
        parts.append(listed.searchsorted(ends) - listed.searchsorted(days))
    return parts
