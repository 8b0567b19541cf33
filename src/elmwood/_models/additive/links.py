"""Links between scores and targets, each with its loss. The last axis runs over the outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from elmwood._utils.types import Array

_LEAST_CURVATURE = 1e-6


@dataclass(frozen=True, eq=False)
class Expansion:
    """A loss to second order around some scores."""

    losses: Array  # one for each row: half the deviance, but for a constant
    residuals: Array  # the gradient, negated
    curvature: Array  # one for each row: the expected Hessian's mean eigenvalue
    times_hessian: Callable[[Array], Array]


class Link:
    """The identity, with the squared error."""

    name = "identity"
    has_noise = True  # whether the noise's variance must be estimated

    def mean(self, scores: Array) -> Array:
        return scores

    def scores(self, mean: Array) -> Array:
        return mean

    def expand(self, scores: Array, Y: Array) -> Expansion:
        residuals = Y - scores
        losses = np.square(residuals).sum(axis=-1) / 2
        return Expansion(losses, residuals, np.ones(losses.shape), lambda step: step)


@dataclass(frozen=True)
class Log(Link):
    """Tweedie regression, which keeps predictions on the mean and above zero."""

    power: float = 1.5  # of the mean, that the variance follows: between Poisson's 1 and gamma's 2

    name = "log"

    def mean(self, scores: Array) -> Array:
        return np.exp(scores)

    def scores(self, mean: Array) -> Array:
        return np.log(mean)

    def expand(self, scores: Array, Y: Array) -> Expansion:
        mean, up, down = np.exp(scores.clip(-40, 40)), 2 - self.power, self.power - 1
        expected = np.exp(up * scores.clip(-40, 40))
        observed = Y * expected / mean
        losses, hessian = expected / up + observed / down, up * expected + down * observed
        curvature = np.maximum(expected[..., 0], _LEAST_CURVATURE)
        return Expansion(losses[..., 0], observed - expected, curvature, _times(hessian))

    def matching(self, mean: Array, y: Array, weights: Array) -> "Log":
        """Return the link whose power follows the residuals, across tenths of the predictions."""
        tenths = np.searchsorted(np.quantile(mean, np.arange(1, 10) / 10), mean)
        count, level, squares = (
            np.bincount(tenths, weights * each) for each in (1, mean, np.square(y - mean))
        )
        if (used := squares > 0).sum() < 3:
            return self
        means, variances = (np.log(each[used] / count[used]) for each in (level, squares))
        slope = np.polyfit(means, variances, 1)[0]
        return Log(float(np.clip(slope, 1.05, 1.9)))


class Logistic(Link):
    """Log-odds of the second of two classes."""

    name, has_noise = "logistic", False

    def mean(self, scores: Array) -> Array:
        return 1 / (1 + np.exp(np.minimum(-scores, 700)))

    def scores(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def expand(self, scores: Array, Y: Array) -> Expansion:
        mean = self.mean(scores)
        losses = np.maximum(scores, 0) - Y * scores - np.log(np.maximum(mean, 1 - mean))
        hessian = np.maximum(mean * (1 - mean), _LEAST_CURVATURE)
        return Expansion(losses[..., 0], Y - mean, hessian[..., 0], _times(hessian))


class Softmax(Link):
    """A score for each class."""

    name, has_noise = "softmax", False

    def mean(self, scores: Array) -> Array:
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def scores(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean(axis=-1, keepdims=True)

    def expand(self, scores: Array, Y: Array) -> Expansion:
        mean = self.mean(scores)
        losses = -np.log(np.maximum(_inner(mean, Y), 1e-300))
        curvature = np.maximum((1 - _inner(mean, mean)) / (Y.shape[-1] - 1), _LEAST_CURVATURE)

        def times_hessian(step: Array) -> Array:
            return mean * (step - _inner(mean, step)[..., None])

        return Expansion(losses, Y - mean, curvature, times_hessian)


def _times(diagonal: Array) -> Callable[[Array], Array]:
    # Given `diagonal.__mul__`, NumPy would take a large array for a temporary, and overwrite it.
    return partial(np.multiply, diagonal)


def _inner(a: Array, b: Array) -> Array:
    return np.einsum("...k,...k->...", a, b)


LINKS = {link.name: link for link in (Link(), Log(), Logistic(), Softmax())}


def links_for(Y: Array, has_classes: bool, asked: str = "auto") -> tuple[str, ...]:
    """Return the links that suit some targets."""
    if has_classes:
        return ("logistic",) if Y.shape[1] == 1 else ("softmax",)
    can_log = Y.shape[1] == 1 and Y.min() >= 0 and Y.max() > 0
    if asked == "log" and not can_log:
        raise ValueError(
            'link="log" needs one target, which is never negative and not always zero. Use '
            'link="identity".'
        )
    return (asked,) if asked != "auto" else ("identity", "log") if can_log else ("identity",)
