"""Choosing the seasons, the lags and the penalties, on the latest windows."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import subsample
from elmwood._models.forecast.blend import Blend
from elmwood._models.forecast.calibration import fit_blend
from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.experts import TrainingWindows, fit_expert
from elmwood._models.forecast.panel import Panel
from elmwood._models.forecast.seasons import find_seasons
from elmwood._models.forecast.windows import FORMS, WindowPlan, Windows
from elmwood._utils.memory import require_memory
from elmwood._utils.progress import track
from elmwood._utils.types import Array

_LATEST = 0.2  # the share of each series' origins that makes the choices
_WINDOWS, _WINDOW_CELLS, _TRIAL_WINDOWS, _VALIDATION_WINDOWS = 120_000, 30_000_000, 12_000, 2500
_FEWEST_WINDOWS = 12
_NEURONS = 1600


@dataclass(frozen=True)
class ForecastRequest:
    """What the user asked for. None is to be chosen."""

    horizon: int
    lags: int | None
    season: int | None
    n_neurons: int | None


def train(
    panel: Panel, clock: Clock, request: ForecastRequest, rng: np.random.Generator, workers: Workers
) -> Blend:
    """Fit the experts and their blend."""
    seasons = find_seasons(panel, clock.seasons())
    if (season := request.season) and season != seasons[0]:
        seasons = [season, *[each for each in seasons[1:] if each % season == 0 and season > 1]]
    known = panel.known[~np.isnan(panel.known).any(axis=1)][:: 1 + len(panel.known) // 100_000]
    scale = np.array([known.mean(axis=0), np.where(np.ptp(known, axis=0), known.std(axis=0), 1)])
    design = WindowPlan(
        request.horizon, request.lags or 8, tuple(seasons), int(panel.lengths.max()), scale
    )
    # No origins yet: all others are drawn from it.
    empty = Windows(design, clock, panel, panel.filled(seasons[0]), *np.zeros((2, 0), int))
    if not request.lags:
        empty = _with_lags(empty, _choose_lags(empty, rng, workers.quiet()))
    width = empty.design.width + (request.horizon + seasons[0]) * (1 + panel.known.shape[1])
    size = width + (request.n_neurons or _NEURONS)
    require_memory(
        60.0 * size**2 + 8e5 * width,
        f"A forecaster of {width:,} inputs and outputs",
        "Lower horizon or lags.",
    )
    models, finals = [], []
    if examples := _examples(empty, min(_WINDOWS, _WINDOW_CELLS // width), rng):
        n_neurons = request.n_neurons or int(np.clip(len(examples.earlier) // 4, 10, _NEURONS))
        for form in track(FORMS, "Fitting", len(FORMS), workers.verbose):
            first, final, _ = fit_expert(form, examples, n_neurons, rng, workers.quiet())
            models.append(first)
            finals.append(final)
        validation = examples.validation
    else:  # the naive forecasts need no training, so every origin can test them
        validation = _between(
            empty, np.maximum(panel.lengths // 3, 2), panel.lengths, _VALIDATION_WINDOWS, rng
        )
    return replace(fit_blend(tuple(models), validation, workers.quiet()), models=tuple(finals))


def _with_lags(windows: Windows, lags: int) -> Windows:
    return replace(windows, design=replace(windows.design, lags=lags))


def _between(
    empty: Windows, first: Array, stop: Array, most: int, rng: np.random.Generator
) -> Windows:
    """Draw origins evenly from a range of places in each series."""
    ends = np.cumsum(counts := np.maximum(stop - first, 0))
    drawn = subsample(int(ends[-1]), None, most, rng)
    series = np.searchsorted(ends, drawn, "right")
    return empty.at(series, (empty.panel.starts + first + counts - ends)[series] + drawn)


def _examples(empty: Windows, most: int, rng: np.random.Generator) -> TrainingWindows | None:
    """Split the origins in time. No earlier window's targets reach a later one's."""
    horizon, lengths = empty.design.horizon, empty.panel.lengths
    first = np.minimum(empty.design.width, np.maximum(lengths // 3, 2))
    first = np.maximum(first, empty.panel.idle + 1)  # a constant past, scaled, is only rounding
    stop = lengths - horizon + 1
    cut = np.maximum(stop - np.ceil(_LATEST * (stop - first)).astype(int), first)
    total = max(np.maximum(stop - first, 0).sum(), 1)
    sizes = [
        np.maximum(each, 0).sum() * min(1, most / total)
        for each in (cut - horizon + 1 - first, stop - np.maximum(cut - horizon + 1, first))
    ]
    earlier = _between(empty, first, cut - horizon + 1, round(sizes[0]), rng)
    later = _between(empty, np.maximum(cut - horizon + 1, first), stop, round(sizes[1]), rng)
    # A validation window may run past the end of its series, so that short ones have enough.
    validation = _between(
        empty, cut, np.where(stop > first, stop + horizon // 2, 0), _VALIDATION_WINDOWS, rng
    )
    earlier, later, validation = (
        each[~np.isnan(empty.panel.values[each.origins])] for each in (earlier, later, validation)
    )
    enough = len(earlier) >= _FEWEST_WINDOWS and len(later) and len(validation)
    return TrainingWindows(earlier, later, validation, validation.difficulty) if enough else None


def _choose_lags(empty: Windows, rng: np.random.Generator, workers: Workers) -> int:
    """Return the most lags with which a small layer does about as well as with any."""
    season, longer = empty.design.seasons[0], empty.design.seasons[-1]
    options = [k * season for k in (1, 2, 4, 7, 14)] * (season > 3)
    options += [] if 3 < season <= 31 else [16, 32, 64, 128]
    reach = longer + season if longer > season else max(400, 2 * season)
    most = min(reach, np.median(empty.panel.lengths) / 3)
    options = sorted({each for each in (2, 8, *options, longer + season) if 2 <= each <= most})
    widest = _with_lags(empty, max(options, default=2))
    if len(options) < 2 or not (examples := _examples(widest, _TRIAL_WINDOWS, rng)):
        return options[-1] if options else int(max(2, min(season + 1, most)))
    errors, n_neurons = [], min(100, len(examples.earlier) // 4)
    for lags in options:
        earlier, later, validation = (
            _with_lags(each, lags)
            for each in (examples.earlier, examples.later[:10], examples.validation)
        )
        trial = TrainingWindows(earlier, later, validation, examples.error_scale)
        errors.append(
            min(fit_expert(form, trial, n_neurons, rng, workers)[2] for form in FORMS[::2])
        )
    # Rectifiers look back over stretches of every length, so lags to spare cost little.
    return max(k for k, error in zip(options, errors, strict=True) if error <= 1.03 * min(errors))
