"""The fitted forecaster: experts, blended by each series' own backtest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.ridge.model import Model
from elmwood._models.forecast.windows import FORMS, WindowPlan, Windows
from elmwood._utils.options import check_number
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
    """An expert's weight is ``exp(prior) / recent_error ** trust``."""

    design: WindowPlan
    models: tuple[Model, ...]  # one for each form; none, if there were too few windows
    priors: Array
    trust: float
    quantiles: Array | None  # of the scaled errors, as levels × steps

    @property
    def memory(self) -> int:
        """How many of a series' last values its forecast depends on."""
        return self.design.memory + int(_distances(self.design)[-1]) + 1

    def forecast(self, windows: Windows, coverage: float | None, workers: Workers) -> list[Array]:
        """Return the forecasts and, for a coverage, their lower and upper ends."""
        reaches = [0.0]
        if coverage is not None:
            check_number("coverage", coverage, above=0, at_most=2 * LEVELS[-1] - 1 + 1e-9)
            if self.quantiles is None:
                raise ValueError("The series were too short to give intervals. Fit on more values.")
            tails = [(1 - coverage) / 2, (1 + coverage) / 2]
            low, high = np.array([np.interp(tails, LEVELS, each) for each in self.quantiles.T]).T
            reaches += [np.minimum(low, 0), np.maximum(high, 0)]
        parts = []
        for rows in split_rows(len(windows), BLOCK_ORIGINS):
            found = member_forecasts(self.models, some := windows[rows], workers)
            middle, scale = found.blended(self.priors, self.trust)
            parts.append([some.floored(middle + scale * each) for each in reaches])
        return list(np.concatenate(parts, axis=1))


def member_forecasts(
    models: tuple[Model, ...], windows: Windows, workers: Workers
) -> MemberForecasts:
    """Ask each expert, and try it from earlier origins on the values that were known by then."""
    count, lengths = len(windows), windows.lengths
    shares = np.arange(1, 7)[:, None] / 12  # of a series that is too short for those distances
    back = np.minimum(_distances(windows.design)[:, None], np.ceil(lengths * shares).astype(int))
    origins = windows.origins - np.vstack([0 * lengths, np.minimum(back, lengths - 1)])
    every = windows.at(np.tile(windows.series, len(origins)), origins.ravel())
    learnt = []
    for form, model in zip(FORMS, models, strict=False):
        scaled = every.scaled(form)
        learnt.append(scaled.values(model.outputs(scaled.inputs, workers)))
    forecasts = np.array([every.floored(each) for each in (*learnt, *every.naive())])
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
