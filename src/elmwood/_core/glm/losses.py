"""Losses, each expanded to second order in the scores of a link."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from elmwood._core.glm.links import LINKS, Link
from elmwood._utils.types import Array

_LEAST_CURVATURE = 1e-6
LEAST_MEAN = 0.05  # of amounts under the identity link, relative to their mean
_MOST_SCORE = 40  # of a trial step, so that no power of its mean overflows


@dataclass(frozen=True, eq=False)
class Expansion:
    """A loss to second order around some scores, whose last axis runs over the outputs."""

    losses: Array  # one for each row: half the deviance, but for a constant
    residuals: Array  # the gradient, negated
    curvature: Array  # one for each row: the expected Hessian's mean eigenvalue
    times_hessian: Callable[[Array], Array]


class Loss(ABC):
    """The negative log-likelihood of a family of distributions."""

    has_dispersion = True  # a factor of the variance, which must be estimated

    @abstractmethod
    def expand(self, link: Link, scores: Array, Y: Array) -> Expansion:
        """Return the loss and its derivatives at these scores."""

    def refined(self, mean: Array, Y: Array, weights: Array) -> "Loss":
        """Return a loss of this kind that suits a fit's residuals better, or else this one."""
        return self


class SquaredError(Loss):
    """Gaussian errors. Under a curved link, its Hessian is Gauss and Newton's."""

    def expand(self, link: Link, scores: Array, Y: Array) -> Expansion:
        errors = Y - (mean := link.mean(scores))
        slope = link.derivatives(mean)[0]
        curvature = np.broadcast_to(hessian := np.square(slope), errors.shape)[..., 0]
        return Expansion(_inner(errors, errors) / 2, slope * errors, curvature, _times(hessian))


@dataclass(frozen=True)
class Tweedie(Loss):
    """One target whose variance follows a power of its mean: 1 for Poisson's, 2 for the gamma."""

    power: float = 1.5
    is_fixed: bool = False  # whether the user chose the power

    def expand(self, link: Link, scores: Array, Y: Array) -> Expansion:
        if not link.multiplies:
            return self._expand_mean(scores, Y)
        mean, power = link.mean(scores.clip(-_MOST_SCORE, _MOST_SCORE)), self.power
        slope, bend = link.derivatives(mean)
        ratio = slope * mean**-power
        residuals, expected = ratio * (Y - mean), ratio * slope
        hessian = expected - residuals * (bend - power * slope / mean)
        curvature = np.maximum(expected[..., 0], _LEAST_CURVATURE)
        return Expansion(self._losses(mean, Y)[..., 0], residuals, curvature, _times(hessian))

    def _expand_mean(self, mean: Array, Y: Array) -> Expansion:
        """Expand it under the identity link. Below `LEAST_MEAN` the variance stops falling."""
        clipped = np.maximum(mean, LEAST_MEAN)
        precision = clipped**-self.power
        beyond = precision * (clipped - mean) * (Y - (clipped + mean) / 2)
        losses = self._losses(clipped, Y) + beyond
        return Expansion(
            losses[..., 0], precision * (Y - mean), precision[..., 0], _times(precision)
        )

    def _losses(self, mean: Array, Y: Array) -> Array:
        logs = np.log(mean)  # SciPy's boxcox would take it twice, and a value at a time
        first, second = (
            np.expm1(each * logs) / each if each else logs
            for each in (2 - self.power, 1 - self.power)
        )
        return first - Y * second

    def deviances(self, mean: Array, Y: Array) -> Array:
        """Return each target's deviance from a positive mean."""
        return 2 * (self._losses(mean, Y) - self._losses(np.maximum(Y, 1e-300), Y))

    def refined(self, mean: Array, Y: Array, weights: Array) -> "Tweedie":
        """Estimate the power from the residuals' variance in each tenth of the predictions."""
        if self.is_fixed:
            return self
        mean, y = mean.ravel(), Y.ravel()
        tenths = np.searchsorted(np.quantile(mean, np.arange(1, 10) / 10), mean)
        count, level, squares = (
            np.bincount(tenths, weights * each) for each in (1, mean, np.square(y - mean))
        )
        if (used := squares > 0).sum() < 3:
            return self
        means, variances = (np.log(each[used] / count[used]) for each in (level, squares))
        return Tweedie(float(np.clip(np.polyfit(means, variances, 1)[0], 1.05, 1.9)))


class LogLoss(Loss):
    """Classes, under their canonical links: one score for two of them, and else a score each."""

    has_dispersion = False

    def expand(self, link: Link, scores: Array, Y: Array) -> Expansion:
        mean = link.mean(scores)
        if not link.n_redundant:
            # The likelier class's probability never underflows, so its logarithm is safe.
            losses = np.maximum(scores, 0) - Y * scores - np.log(np.maximum(mean, 1 - mean))
            hessian = np.maximum(mean * (1 - mean), _LEAST_CURVATURE)
            return Expansion(losses.sum(axis=-1), Y - mean, hessian[..., 0], _times(hessian))

        def times_hessian(step: Array) -> Array:
            return mean * (step - _inner(mean, step)[..., None])

        losses = scores.max(axis=-1) - _inner(Y, scores) - np.log(mean.max(axis=-1))
        curvature = np.maximum((1 - _inner(mean, mean)) / (Y.shape[-1] - 1), _LEAST_CURVATURE)
        return Expansion(losses, Y - mean, curvature, times_hessian)


@dataclass(frozen=True)
class Family:
    """A loss and a link, which together make a generalised linear model."""

    loss: Loss
    link: Link

    @property
    def is_quadratic(self) -> bool:
        """Whether the Hessian is the same at any scores."""
        return isinstance(self.loss, SquaredError) and self.link.name == "identity"

    def expand(self, scores: Array, Y: Array) -> Expansion:
        return self.loss.expand(self.link, scores, Y)

    def standardise(self, Y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Do as the link does, but leave an amount's zero where it is."""
        if self.link.multiplies or not isinstance(self.loss, Tweedie):
            return self.link.standardise(Y, weights)
        scaled, _, logarithm = LINKS["log"].standardise(Y, weights)
        return scaled, np.exp(logarithm), np.zeros(1)


def _times(diagonal: Array) -> Callable[[Array], Array]:
    # Given `diagonal.__mul__`, NumPy would take a large array for a temporary, and overwrite it.
    return partial(np.multiply, diagonal)


def _inner(a: Array, b: Array) -> Array:
    return np.einsum("...k,...k->...", a, b)


LEAST_SQUARES = Family(SquaredError(), LINKS["identity"])


def log_loss_for(n_scores: int) -> Family:
    """Return the family of classes that have so many scores a row."""
    return Family(LogLoss(), LINKS["logistic" if n_scores == 1 else "softmax"])
