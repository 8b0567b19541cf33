"""Predicting a class from a probability other than the likeliest, and choosing that probability."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from elmwood._utils.options import check_choice, check_number
from elmwood._utils.types import Array

_COSTS = ("false_positive", "false_negative")


@dataclass(frozen=True)
class Threshold:
    """Predict the class at `positive` wherever its probability reaches `level`."""

    level: float
    positive: int

    def choose(self, probabilities: Array) -> Array:
        """Return each row's class. Below the level, it is the likeliest of the others."""
        ranks = probabilities.copy()
        ranks[:, self.positive] = np.where(ranks[:, self.positive] >= self.level, 2, -1)
        return ranks.argmax(axis=1)


@dataclass(frozen=True)
class ThresholdRule:
    """A threshold as it was asked for: a level, "f1", or the costs of the two errors."""

    wanted: float | str | tuple[float, ...]
    positive: int

    @classmethod
    def check(cls, threshold: Any, pos_label: Any, classes: Array) -> Self | None:
        """Read the parameters as a user gave them."""
        positive = positive_class(pos_label, classes)
        if threshold is None:
            return None
        if pos_label is None and len(classes) > 2:
            raise ValueError(
                "Among more than two classes, pos_label must say whose threshold it is."
            )
        if isinstance(threshold, str):
            return cls(check_choice("threshold, if a word,", threshold, ["f1"]), positive)
        if not isinstance(threshold, Mapping):
            return cls(check_number("threshold", threshold, at_least=0, at_most=1), positive)
        if set(threshold) != set(_COSTS):
            raise ValueError(
                f"As costs, threshold needs the keys {' and '.join(map(repr, _COSTS))}; "
                f"got {list(threshold)}."
            )
        costs = (check_number(f"The {name} cost", threshold[name], above=0) for name in _COSTS)
        return cls(tuple(costs), positive)

    def fitted(self, probabilities: Array, truth: Array, weights: Array | None) -> Threshold:
        """Return the best threshold for held-out rows, whose classes are given as positions."""
        if isinstance(self.wanted, float):
            return Threshold(self.wanted, self.positive)
        weights = np.ones(len(truth)) if weights is None else weights / weights.max()
        is_positive = truth == self.positive
        scores = logit(probabilities[:, self.positive].clip(1e-9, 1 - 1e-9))
        scores, places = np.unique(scores.round(2), return_inverse=True)
        levels = np.linspace(scores.min() - 2, scores.max() + 2, 600)
        # A soft step, narrower the more rows there are, keeps a lucky few from deciding.
        width = 1.5 / np.cbrt(1 + min(is_positive.sum(), (~is_positive).sum()))
        by_class = np.array([np.bincount(places, weights * k) for k in (is_positive, ~is_positive)])
        hits, alarms = np.transpose([by_class @ expit((scores - each) / width) for each in levels])
        misses = by_class[0].sum() - hits
        if isinstance(self.wanted, str):
            losses = -2 * hits / np.maximum(2 * hits + alarms + misses, 1e-300)
        else:
            losses = np.divide(self.wanted, max(self.wanted)) @ [alarms, misses]
        return Threshold(float(expit(levels[losses.argmin()])), self.positive)

    def decisions(self, probabilities: Array, truth: Array, weights: Array, folds: Array) -> Array:
        """Return each row's class, by a threshold that was chosen without its fold."""
        chosen = np.empty(len(truth), np.intp)
        for k in np.unique(folds):
            rest = others if weights[others := folds != k].any() else folds == k
            threshold = self.fitted(probabilities[rest], truth[rest], weights[rest])
            chosen[folds == k] = threshold.choose(probabilities[folds == k])
        return chosen


def positive_class(pos_label: Any, classes: Array) -> int:
    """Return the position of the class that a user calls positive, by default the last."""
    if pos_label is None:
        return len(classes) - 1
    if not np.isscalar(pos_label) or pos_label not in (labels := classes.tolist()):
        raise ValueError(
            f"pos_label is {pos_label!r}, but the classes are {classes[:12].tolist()}."
        )
    return labels.index(pos_label)
