"""Choosing the seasons, the lags and the penalties, on the latest windows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import subsample
from elmwood._models.additive.effects import Effects
from elmwood._models.forecast.blend import Blend
from elmwood._models.forecast.by_step import fit_by_step
from elmwood._models.forecast.calendar import CalendarEffects
from elmwood._models.forecast.calibration import fit_blend
from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.experts import Expert, TrainingWindows, fit_experts
from elmwood._models.forecast.history import History
from elmwood._models.forecast.panel import Panel
from elmwood._models.forecast.seasons import find_seasons
from elmwood._models.forecast.windows import FORMS, NAIVE, WindowPlan, Windows
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_LATEST = 0.2  # the share of each series' origins that makes the choices
_WINDOWS, _WINDOW_CELLS, _TRIAL_WINDOWS = 60_000, 30_000_000, 8000
_VALIDATION_WINDOWS = 1200, 5000  # at least, where there are so many, and at most
_FEWEST_WINDOWS = 12
_NEURONS = 1100
_STEP_ORIGINS, _ENOUGH_WINDOWS = 25_000, 20  # for each step, without the member that goes by step
_SPIKES = 3.0, 50.0  # the second where bursts are usual, or a known column may explain them
# The members that need no training, with their priors.
_OTHERS = dict.fromkeys(NAIVE, -1.5) | {"theta": 0.0, "damped": -1.0}
_FOR_MEANS = {"level": -1.5}


@dataclass(frozen=True)
class ForecastRequest:
    """What the user asked for. None is to be chosen."""

    horizon: int
    lags: int | None
    season: int | None
    n_neurons: int | None
    country: str | None = None


def train(
    panel: Panel,
    clock: Clock,
    request: ForecastRequest,
    static_roles: Array,
    rng: np.random.Generator,
    workers: Workers,
) -> Blend:
    """Fit the members to the earlier windows, their blend to the latest, and them to all."""
    calendar, quiet = CalendarEffects.learn(panel, clock, request.country), workers.quiet()
    design = _plan(panel, clock, calendar, request)
    history = History.of(panel, clock, calendar, design.seasons[0], design.spike)
    empty = Windows(design, clock, history, *np.zeros((2, 0), int))  # all others are drawn from it
    if not (request.lags or design.for_means):
        empty = _with_lags(empty, _choose_lags(empty, rng, quiet))
    width = empty.design.width + (request.horizon + design.seasons[0]) * (1 + panel.known.shape[1])
    size = width + (request.n_neurons or _NEURONS)
    job = f"A forecaster of {width:,} inputs and outputs"
    require_memory(60.0 * size**2 + 8e5 * width, job, "Lower horizon or lags.")

    most = min(_WINDOWS, _WINDOW_CELLS // width)
    examples = None if design.for_means else _split_in_time(empty, most, rng)
    members, models = list[str](), list[Expert]()
    if examples:
        n_neurons = request.n_neurons or int(np.clip(len(examples.earlier) // 4, 10, _NEURONS))
        members, validation = _choose_forms(examples, rng, quiet), examples.validation
        models = fit_experts(members, examples, n_neurons, rng, workers)
    else:
        cut = np.maximum(panel.lengths - _n_latest(panel.lengths), 2)
        validation = _between(empty, cut, panel.lengths, _n_validating(panel), rng)
    has_columns = panel.known.size or panel.static is not None or request.country
    is_short = not examples or len(examples.earlier) < _ENOUGH_WINDOWS * request.horizon
    is_needed = has_columns or is_short
    by_step = _by_step(empty, validation, static_roles, rng, quiet) if is_needed else None
    if by_step:
        members.append("by_step")
    elif not examples:  # the others need no training, so every origin can test them
        first = np.maximum(panel.lengths // 3, 2)
        validation = _between(empty, first, panel.lengths, _n_validating(panel), rng)
    others = _FOR_MEANS if design.for_means else _OTHERS
    if design.seasons[0] == design.seasons[-1]:
        others = {name: prior for name, prior in others.items() if name != "long_season"}
    design = replace(empty.design, members=(*members, *others))
    priors = np.array([0.0] * len(members) + list(others.values()))

    first_effects, final_effects = by_step or (None, None)
    first_models, trust = tuple(each.first for each in models), 0.0 if design.for_means else 2.0
    start = Blend(design, first_models, priors, trust, None, first_effects, calendar)
    blend = fit_blend(start, replace(validation, design=design), quiet)
    return replace(blend, models=tuple(each.final for each in models), by_step=final_effects)


def _plan(
    panel: Panel, clock: Clock, calendar: CalendarEffects | None, request: ForecastRequest
) -> WindowPlan:
    """Find the seasons, and whether these are sales that come in bursts."""
    history = History.of(panel, clock, calendar, 1, spike := _SPIKES[1])
    least_level = _least_level(history)
    if not (least_level or panel.known.size):
        history = History.of(panel, clock, calendar, 1, spike := _SPIKES[0])
    seasons = find_seasons(history.panel, clock.seasons())
    if (season := request.season) and season != seasons[0]:
        seasons = [season, *[each for each in seasons[1:] if each % season == 0 and season > 1]]
    known = panel.known[~np.isnan(panel.known).any(axis=1)][:: 1 + len(panel.known) // 100_000]
    scale = np.array([known.mean(axis=0), np.where(np.ptp(known, axis=0), known.std(axis=0), 1)])
    cycle, span = clock.steps_a_year or seasons[-1], int(panel.lengths.max())
    return WindowPlan(
        request.horizon,
        request.lags or 8,
        tuple(seasons),
        span,
        scale,
        spike=spike,
        country=request.country,
        cycle=cycle * (1 < cycle < min(span, 1000)),
        least_level=least_level,
        counts_own=True,
        known_positive=tuple(bool(each.all()) for each in (known > 0).T),
    )


def _least_level(history: History) -> float:
    """Return a low level of sales, if a running median would lose a part of them, and else 0.

    That is so of rare sales and of promotions. Their medians add up to far too little.
    """
    panel, ratios, sizes = history.panel, [], []
    if np.nanmin(panel.values) < 0:
        return 0.0
    for k in range(0, len(panel.starts), 1 + len(panel.starts) // 500):
        own = history.filled[panel.starts[k] : panel.ends[k]]
        if len(own) >= 8 and own.any():
            smoothed = median_filter(own, 3, mode="mirror")
            ratios.append((smoothed.mean() / own.mean(), (own == 0).mean()))
            sizes.append(own.mean())
    kept, zeros = np.mean(ratios, axis=0) if ratios else (1, 0)
    is_bursty = kept < (0.98 if zeros > 0.03 else 0.9)
    return 0.1 * float(np.quantile(sizes, 0.1)) if is_bursty else 0.0


def _by_step(
    empty: Windows, validation: Windows, roles: Array, rng: np.random.Generator, workers: Workers
) -> tuple[Effects, Effects] | None:
    """Fit that member to the values before the validation windows, and to them all."""
    panel = empty.panel
    cuts = panel.ends - _n_latest(panel.lengths)
    np.minimum.at(cuts, validation.series, validation.origins)
    first = np.maximum(np.minimum(panel.lengths // 4, 8), 2)
    first = first if empty.design.for_means else np.maximum(first, panel.idle + 1)
    earlier = _between(empty, first, cuts - panel.starts, _STEP_ORIGINS // 3, rng)
    every = _between(empty, first, panel.lengths, _STEP_ORIGINS, rng)
    return fit_by_step(earlier, cuts, every, validation, roles, rng, workers)


def _n_latest(counts: Array) -> Array:
    return np.ceil(_LATEST * counts).astype(int)


def _n_validating(panel: Panel) -> int:
    return int(np.clip(4 * len(panel.names), *_VALIDATION_WINDOWS))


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


def _split_in_time(empty: Windows, most: int, rng: np.random.Generator) -> TrainingWindows | None:
    """Split the origins in time. No earlier window's targets reach a later one's."""
    horizon, lengths = empty.design.horizon, empty.panel.lengths
    first = np.minimum(empty.design.width, np.maximum(lengths // 3, 2))
    first = np.maximum(first, empty.panel.idle + 1)  # a constant past, scaled, is only rounding
    stop = lengths - horizon + 1
    cut = np.maximum(stop - _n_latest(stop - first), first)
    total = max(np.maximum(stop - first, 0).sum(), 1)

    def draw(first: Array, stop: Array) -> Windows:
        count = np.maximum(stop - first, 0).sum() * min(1, most / total)
        return _between(empty, first, stop, round(count), rng).observed()

    earlier = draw(first, cut - horizon + 1)
    later = draw(np.maximum(cut - horizon + 1, first), stop)
    # A validation window may run past the end of its series, so that short ones have enough.
    last = np.where(stop > first, stop + horizon // 2, 0)
    count = min(_n_validating(empty.panel), most // 8)
    validation = _between(empty, cut, last, count, rng).observed()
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
    if len(options) < 2 or not (examples := _split_in_time(widest, _TRIAL_WINDOWS, rng)):
        return options[-1] if options else int(max(2, min(season + 1, most)))
    errors, n_neurons = dict[int, float](), min(100, len(examples.earlier) // 4)
    for lags in reversed(options):
        earlier, later, validation = (
            _with_lags(each, lags)
            for each in (examples.earlier, examples.later[:10], examples.validation)
        )
        trial = TrainingWindows(earlier, later, validation, examples.error_scale)
        errors[lags] = min(e.error for e in fit_experts(FORMS[::2], trial, n_neurons, rng, workers))
        if errors[lags] > 1.03 * min(errors.values()) and len(earlier) > _TRIAL_WINDOWS / 2:
            break  # with so many windows, that is no chance, and fewer lags would do worse yet
    # Rectifiers look back over stretches of every length, so lags to spare cost little.
    return max(k for k, error in errors.items() if error <= 1.03 * min(errors.values()))


def _choose_forms(
    examples: TrainingWindows, rng: np.random.Generator, workers: Workers
) -> list[str]:
    """Where each form costs much, leave out the one with which a small layer does worst."""
    if (stride := len(examples.earlier) // _TRIAL_WINDOWS) < 2:
        return list(FORMS)
    parts = examples.earlier[::stride], examples.later[:10], examples.validation[::2]
    trial = TrainingWindows(*parts, examples.error_scale[::2])
    worst = FORMS[np.argmax([each.error for each in fit_experts(FORMS, trial, 100, rng, workers)])]
    return [form for form in FORMS if form != worst]
