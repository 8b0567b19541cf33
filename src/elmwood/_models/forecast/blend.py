"""The fitted forecaster: experts, blended by each series' own backtest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.calibration.quantiles import ErrorQuantiles
from elmwood._core.ridge.model import Model
from elmwood._models.additive.effects import Effects
from elmwood._models.forecast.by_step import forecast_by_step
from elmwood._models.forecast.calendar import CalendarEffects
from elmwood._models.forecast.windows import FORMS, LOCAL, NAIVE, WindowPlan, Windows
from elmwood._utils.types import Array

LEVELS = np.arange(1, 200) / 200  # of the errors' quantiles
BLOCK_ORIGINS = 500


@dataclass(frozen=True, eq=False)
class MemberForecasts:
    """The experts' forecasts, as experts × windows × steps, and their recent scaled errors."""

    forecasts: Array
    errors: Array
    difficulty: Array

    def blended(self, priors: Array, trust: float) -> tuple[Array, Array]:
        """Return the forecasts, and the scale of each window's errors."""
        weights = softmax(priors[:, None] - trust * np.log(self.errors), axis=0)
        scale = np.sqrt((weights * self.errors).sum(axis=0))[:, None] * self.difficulty
        return np.einsum("ew,ews->ws", weights, self.forecasts), scale


@dataclass(frozen=True, eq=False)
class Blend:
    """A member's weight is ``exp(prior) / recent_error ** trust``."""

    design: WindowPlan
    models: tuple[Model, ...]  # one for each member that is a form of window
    priors: Array
    trust: float
    quantiles: Array | None  # of the scaled errors, as levels × steps
    by_step: Effects | None = None
    calendar: CalendarEffects | None = None
    law: ErrorQuantiles | None = None  # of sales, given their forecast; it stands for `quantiles`

    @property
    def members(self) -> tuple[str, ...]:
        return self.design.members or FORMS[: len(self.models)] + NAIVE

    @property
    def memory(self) -> int:
        """How many of a series' last values its forecast depends on."""
        return self.design.memory + int(_distances(self.design)[-1]) + 1

    def forecast(self, windows: Windows, levels: Sequence[float], workers: Workers) -> list[Array]:
        """Return the forecasts, and then their quantiles at each level."""
        if len(levels) and self.quantiles is None:
            raise ValueError("The series were too short to give intervals. Fit on more values.")
        parts = []
        for rows in split_rows(len(windows), BLOCK_ORIGINS):
            found = member_forecasts(self, some := windows[rows], workers)
            middle, scale = found.blended(self.priors, self.trust)
            middle = some.finished(middle)
            parts.append([middle, *(self._quantile(some, middle, scale, each) for each in levels)])
        return list(np.concatenate(parts, axis=1))

    def _quantile(self, windows: Windows, middle: Array, scale: Array, level: float) -> Array:
        assert self.quantiles is not None
        if self.law and self.law.means is not None:
            found = np.interp(middle, self.law.means, _at(level, self.law.table)) * (middle > 0)
            return found.round() if self.law.whole else found
        if self.design.for_means:
            scale = middle
        elif (factors := windows.history.factors) is not None:
            scale = scale * factors[windows.ahead]
        return windows.floored(middle + scale * _at(level, self.quantiles))


def _at(level: float, table: Array) -> Array:
    return np.array([np.interp(level, LEVELS, each) for each in table.T])


def _forecasts_of(blend: Blend, windows: Windows, workers: Workers) -> Array:
    """Return each member's forecasts."""
    members, found = blend.members, windows.naive()
    found |= windows.local if set(members) & set(LOCAL) else {}
    for form, model in zip((each for each in members if each in FORMS), blend.models, strict=True):
        scaled = windows.scaled(form)
        found[form] = scaled.values(model.outputs(scaled.inputs, workers))
    if blend.by_step:
        found["by_step"] = forecast_by_step(blend.by_step, windows, workers)
    return np.array([windows.floored(found[name]) for name in members])


def member_forecasts(blend: Blend, windows: Windows, workers: Workers) -> MemberForecasts:
    """Ask each member, and try it from earlier origins on the values that were known by then."""
    if blend.design.for_means:  # a member that was lately right is most often one that said zero
        forecasts = _forecasts_of(blend, windows, workers)
        return MemberForecasts(forecasts, np.ones(forecasts.shape[:2]), windows.difficulty)
    count, lengths = len(windows), windows.lengths
    shares = np.arange(1, 7)[:, None] / 12  # of a series that is too short for those distances
    back = np.minimum(_distances(windows.design)[:, None], np.ceil(lengths * shares).astype(int))
    origins = windows.origins - np.vstack([0 * lengths, np.minimum(back, lengths - 1)])
    every = windows.at(np.tile(windows.series, len(origins)), origins.ravel())
    forecasts = _forecasts_of(blend, every, workers)
    forecasts = forecasts.reshape(len(forecasts), len(origins), count, -1)
    slots = every.ahead.reshape(forecasts.shape[1:])[1:]
    truth = np.where(slots < windows.origins[:, None], windows.panel.values[slots], np.nan)
    misses = np.nansum(abs(forecasts[:, 1:] - truth), axis=(1, 3))
    errors = misses / np.maximum((~np.isnan(truth)).sum(axis=(0, 2)), 1) / windows.difficulty[:, 0]
    return MemberForecasts(forecasts[:, 0], errors + 1e-3, windows.difficulty)


def _distances(design: WindowPlan) -> Array:
    """Return how long before an origin the experts are tried: a few horizons, or long seasons."""
    unit, longer = max(design.horizon, design.seasons[0] // 2, 6), design.seasons[-1]
    farthest = [longer, 2 * longer] if longer > 3 * unit else [4 * unit, 7 * unit]
    return np.array([-(-unit // 2), unit, 2 * unit, 3 * unit, *farthest])
