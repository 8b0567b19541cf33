"""A rate, times each row's exposure."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.functions.function import Function
from elmwood._core.functions.shapley import Attribution, Players
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Exposed(Function):
    """The outputs of `rate`, which does not read the feature `column`, times that feature."""

    rate: Any  # an `Effects` or a `Stack`
    column: int
    mean: float  # of the exposure in training

    @property
    def n_outputs(self) -> int:
        return self.rate.n_outputs

    @property
    def is_sampled(self) -> bool:
        return self.rate.is_sampled

    def outputs(self, X: Array, workers: Workers) -> Array:
        return self.rate.outputs(X, workers) * X[:, [self.column]]

    def rows_held(self, asked: bool) -> Iterable[str]:
        return self.rate.rows_held(asked)

    def attribution(self, X: Array, players: Players, workers: Workers) -> Attribution:
        """Scale the rate's contributions. The exposure's own is on the mean rate."""
        own, exposure = self.rate.attribution(X, players, workers), X[:, [self.column]]
        values = own.values * exposure[:, None]
        values[:, players.owners[self.column]] += np.outer(exposure - self.mean, own.base)
        return Attribution(values, self.mean * own.base)

    def describe(self) -> list[str]:
        return self.rate.describe()


def rate_of(function: Any) -> Any:
    """Return a function without its exposure, if it has one."""
    return function.rate if isinstance(function, Exposed) else function
