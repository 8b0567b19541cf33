"""Summaries of the repeats."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import stats

from elmwood._models.markov.reproduction.experiment import Result
from elmwood._utils.types import Array


class Scores:
    """The repeats' results, looked up by case."""

    def __init__(self, results: list[Result]) -> None:
        self.datasets = list(dict.fromkeys(each.dataset for each in results))
        self._cases: dict[tuple[object, ...], list[Result]] = defaultdict(list)
        for each in results:
            self._cases[each[:4]].append(each)

    def errors(self, dataset: str, m: int, sampling: str, flipped: float = 0.0) -> Array:
        """Return the misclassification rate of each repeat."""
        return np.array([each.error for each in self._cases[dataset, m, flipped, sampling]])

    def mean_losses(self, dataset: str, sizes: list[int], sampling: str) -> Array:
        """Return the mean squared loss at each sample size."""
        cases = (self._cases[dataset, m, 0.0, sampling] for m in sizes)
        return np.array([np.mean([each.squared_loss for each in case]) for case in cases])


def deviation(values: Array) -> float:
    """Return the sample standard deviation, which one repeat does not have."""
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan


def paired_interval(first: Array, second: Array) -> tuple[float, float, float]:
    """Return the mean of ``first - second``, and the ends of its 95% confidence interval."""
    differences = first - second
    count, mean = len(differences), differences.mean()
    margin = stats.t.ppf(0.975, count - 1) * deviation(differences) / np.sqrt(count)
    return mean, mean - margin, mean + margin


class Rate(NamedTuple):
    """How a loss falls with the sample size m."""

    exponent: float  # p in the best fit of a + b·m^(−p)
    r_squared: float  # of the fit of a + b·log(m)/m


def learning_rate(sizes: list[int], losses: Array) -> Rate:
    """Compare the fall of the losses with the paper's rate."""
    m, exponents = np.array(sizes, float), np.arange(0.01, 3, 0.01)

    def explained(curve: Array) -> float:
        return float(np.corrcoef(curve, losses)[0, 1] ** 2)

    return Rate(max(exponents, key=lambda p: explained(m**-p)), explained(np.log(m) / m))
