"""Distributions for counts and for amounts that are often zero, given their predicted means.

Such a target's errors change their shape with the mean, which no scale can follow.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.stats import nbinom

from elmwood._core.calibration.quantiles import ErrorQuantiles
from elmwood._core.features.samples import weighted_quantile
from elmwood._utils.types import Array

COMPARED_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99])
_MEANS = 96
_MANY_ZEROS, _SMALL_COUNT, _FEWEST_POSITIVE = 0.05, 20, 20


@dataclass(frozen=True, eq=False)
class Law:
    """The quantiles at any levels, for each of some `means`."""

    means: Array
    quantiles: Callable[[Array, Array], Array]  # from a column of levels and a line of means
    whole: bool

    def tabulated(self, levels: Array) -> ErrorQuantiles:
        return ErrorQuantiles(self.quantiles(levels[:, None], self.means), self.whole, self.means)


def better_law(
    predicted: Array, truth: Array, weights: Array, rival: Callable[[], Array]
) -> Law | None:
    """Return the law of least pinball loss, if that is less than the `rival`'s quantiles have."""

    def pinball(found: Array) -> float:
        errors = truth[:, None] - (found.round() if laws[0].whole else found).clip(0)
        return float(weights @ (errors * (COMPARED_LEVELS - (errors < 0))).sum(axis=1))

    def loss(law: Law) -> float:
        table = law.tabulated(COMPARED_LEVELS).table
        return pinball(np.column_stack([np.interp(predicted, law.means, line) for line in table]))

    if not (laws := list(_laws(predicted, truth, weights / weights.sum()))):
        return None
    return best if loss(best := min(laws, key=loss)) < pinball(rival()) else None


def _laws(predicted: Array, truth: Array, shares: Array) -> Iterator[Law]:
    if truth.min() < 0 or np.count_nonzero(truth) < _FEWEST_POSITIVE:
        return
    whole, unit = not (truth % 1).any(), float(shares @ truth)
    own = np.maximum(predicted, 1e-3 * unit)
    means = np.append(np.geomspace(own.min(), 4 * own.max(), _MEANS), 1e3 * own.max())
    if whole and unit < _SMALL_COUNT and means[-1] < 1e9:
        yield Law(means, _negative_binomial(own, truth, shares), whole)
    if shares @ (truth == 0) > _MANY_ZEROS:
        yield Law(means, _hurdle(own, truth, shares), whole)


def _negative_binomial(own: Array, truth: Array, shares: Array) -> Callable[[Array, Array], Array]:
    """Fit a variance of μ + aμ + bμ², by maximum likelihood."""

    def law(logarithms: Array, means: Array) -> tuple[Array, Array]:
        excess = np.exp(logarithms[0]) + np.exp(logarithms[1]) * means
        return means / excess, 1 / (1 + excess)

    best = _minimiser(lambda point: -shares @ nbinom.logpmf(truth, *law(point, own)), [-2, -2])
    return lambda levels, means: nbinom.ppf(levels, *law(best, means))


def _hurdle(own: Array, truth: Array, shares: Array) -> Callable[[Array, Array], Array]:
    """Fit the chance of any amount as 1 − exp(−aμᵇ). Such amounts, over their mean, are alike."""
    is_positive, unit = truth > 0, shares @ own

    def hazard(point: Array, means: Array) -> Array:
        return np.exp((point[0] + point[1] * np.log(means / unit)).clip(-30, 5))

    def loss(point: Array) -> float:
        rates = hazard(point, own)
        return float(shares @ np.where(is_positive, -np.log(-np.expm1(-rates)), rates))

    hazards = partial(hazard, _minimiser(loss, [0, 1]))
    sizes = (truth * -np.expm1(-hazards(own)) / own)[is_positive]

    def quantiles(levels: Array, means: Array) -> Array:
        chances = -np.expm1(-hazards(means))
        among = (1 - (1 - levels) / chances).clip(0)
        return (among > 0) * weighted_quantile(sizes, shares[is_positive], among) * means / chances

    return quantiles


def _minimiser(loss: Callable[[Array], float], start: list[float]) -> Array:
    return minimize(loss, start, bounds=[(-12, 8)] * 2, method="L-BFGS-B").x
