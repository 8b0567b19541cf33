"""Link functions, between a model's scores and its means. The last axis runs over the outputs."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, logit, softmax

from elmwood._utils.types import Array


class Link(ABC):
    """A link. `name` stands for it in files."""

    name: str
    gives_logits = False  # whether a model's outputs are its scores, and not their means
    multiplies = False  # whether effects that add in the scores multiply in the mean
    n_redundant = 0  # of a row's scores, those that the others fix

    @abstractmethod
    def mean(self, scores: Array) -> Array:
        """Return the inverse of the link."""

    @abstractmethod
    def scores(self, mean: Array) -> Array:
        """Return the link itself."""

    def derivatives(self, mean: Array) -> tuple[Array | float, Array | float]:
        """Return the mean's slope in the score, and its second derivative over that slope."""
        raise NotImplementedError(f"The {self.name} link goes only with the log loss.")

    def outputs(self, scores: Array) -> Array:
        """Return what a model gives for these scores."""
        return scores if self.gives_logits else self.mean(scores)

    def scores_of_outputs(self, outputs: Array) -> Array:
        return outputs if self.gives_logits else self.scores(outputs)

    def mean_of_outputs(self, outputs: Array) -> Array:
        return self.mean(outputs) if self.gives_logits else outputs

    def standardise(self, Y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Return targets of about unit size, and the factor and shift that undo it in scores."""
        return Y, np.ones(1), np.zeros(1)


class Identity(Link):
    """The score is the mean."""

    name = "identity"

    def mean(self, scores: Array) -> Array:
        return scores

    def scores(self, mean: Array) -> Array:
        return mean

    def derivatives(self, mean: Array) -> tuple[float, float]:
        return 1.0, 0.0

    def standardise(self, Y: Array, weights: Array) -> tuple[Array, Array, Array]:
        size, mean, spread = relative_moments(Y, weights)
        return Y / (spread * size) - mean / spread, spread * size, mean * size


class Log(Link):
    """The score is the logarithm of the mean."""

    name, multiplies = "log", True

    def mean(self, scores: Array) -> Array:
        return np.exp(scores)

    def scores(self, mean: Array) -> Array:
        return np.log(mean)

    def derivatives(self, mean: Array) -> tuple[Array, float]:
        return mean, 1.0

    def standardise(self, Y: Array, weights: Array) -> tuple[Array, Array, Array]:
        size, mean, _ = relative_moments(Y, weights)
        return Y / (mean * size), np.ones(1), np.log(mean * size)


class Logistic(Link):
    """The score is the log-odds of the second of two classes."""

    name, gives_logits = "logistic", True

    def mean(self, scores: Array) -> Array:
        return expit(scores)

    def scores(self, mean: Array) -> Array:
        return logit(mean)


class Softmax(Link):
    """A score for each class."""

    name, gives_logits, n_redundant = "softmax", True, 1

    def mean(self, scores: Array) -> Array:
        return softmax(scores, axis=-1)

    def scores(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean(axis=-1, keepdims=True)


LINKS = {link.name: link for link in (Identity(), Log(), Logistic(), Softmax())}


def relative_moments(Y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each target's size, and its mean and spread in that unit, where nothing overflows."""
    size = np.maximum(abs(Y).max(axis=0), 1e-300)
    mean = np.average(Y / size, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(Y / size - mean), axis=0, weights=weights))
    return size, mean, np.where(spread > 1e-15, spread, 1)
