"""AutoELM's fitted function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.functions.function import Function
from elmwood._core.functions.shapley import Attribution, Players, against_background
from elmwood._core.glm.links import LINKS
from elmwood._core.ridge.model import Model
from elmwood._models.additive.effects import Effects
from elmwood._models.auto.local_kernels import LocalKernels
from elmwood._utils.types import Array

_QUERY_ROWS = 200_000


def with_scores(X: Array, effects: Effects, outputs: Array) -> Array:
    """Return the rows with further columns: the scores of the additive model's outputs for them."""
    scores = effects.link.scores_of_outputs(outputs) - effects.intercept
    return np.concatenate([X, scores], axis=1, dtype=np.result_type(X.dtype, np.float32))


@dataclass(frozen=True, eq=False)
class TwoStages(Function):
    """The additive model times a weight, plus a stage that sees its scores as further columns."""

    effects: Effects
    weight: float
    second: tuple[Function, ...]

    @property
    def n_outputs(self) -> int:
        return self.effects.n_outputs

    @property
    def is_sampled(self) -> bool:
        return bool(self.second)

    @property
    def is_centred(self) -> bool:
        return self.effects.is_centred and not self.second

    def rows_held(self, asked: bool) -> Iterator[str]:
        for each in (self.effects, *self.second):
            yield from each.rows_held(asked)

    def outputs(self, X: Array, workers: Workers) -> Array:
        first = self.effects.outputs(X, workers)
        out = self.weight * first
        for rows in split_rows(len(X), _QUERY_ROWS) if self.second else ():
            widened = with_scores(X[rows], self.effects, first[rows])
            out[rows] += sum(each.outputs(widened, workers) for each in self.second)
        return out

    def attribution(self, X: Array, players: Players, workers: Workers) -> Attribution:
        """Return the additive model's own contributions, plus sampled ones of the second stage."""
        contributions = self.effects.contributions(X, players, workers)
        first = self.effects.in_outputs(contributions) * self.weight
        for each in self.second:
            outputs = partial(each.outputs, workers=workers)
            background = each.background[:, : X.shape[1]]
            first += against_background(outputs, X, background, players, each, contributions)
        return first

    def describe(self, *others: Function) -> list[str]:
        """Say what was kept, here and in any kernels beside it."""
        (additive,) = self.effects.describe()
        if not (self.second or others):
            return [f"an additive model: {additive}", "  kernels added nothing"]
        lines = _described([*self.second, *others])
        if not self.weight:
            return [*lines, "  the additive model added nothing"]
        return [*lines, f"  stacked with an additive model of weight {self.weight:.2f}: {additive}"]


@dataclass(frozen=True, eq=False)
class Stack(Function):
    """Outputs are ``unit * (the weighted sum of the terms) + origin``."""

    terms: tuple[Function, ...]
    weights: tuple[float, ...]
    unit: Array
    origin: Array
    lookup: Any = None  # which only earlier files have
    link: str = "identity"  # under which that lookup moves the outputs
    floor: Array | None = None  # the least that each output may be
    intercept: Array | None = None  # which is part of the sum

    @property
    def n_outputs(self) -> int:
        return len(self.unit)

    @property
    def is_sampled(self) -> bool:
        return any(each.is_sampled for each in self.terms)

    @property
    def is_centred(self) -> bool:
        return all(each.is_centred for each in self.terms)

    def rows_held(self, asked: bool) -> Iterator[str]:
        for each in self.terms:
            yield from each.rows_held(asked)
        if self.lookup:
            yield "a fingerprint and the target of each"

    def outputs(self, X: Array, workers: Workers) -> Array:
        out = np.zeros((len(X), len(self.unit)))
        if self.intercept is not None:
            out += self.intercept
        for term, weight in zip(self.terms, self.weights, strict=True):
            out += weight * term.outputs(X, workers)
        if self.lookup is not None:
            self.lookup.adjust(X, out, LINKS[self.link])
        return self.finished(out)

    def attribution(self, X: Array, players: Players, workers: Workers) -> Attribution:
        shape = len(X), players.count, self.n_outputs
        total = Attribution(np.zeros(shape), np.zeros(self.n_outputs))
        for term, weight in zip(self.terms, self.weights, strict=True):
            if not (own := term.attribution(X, players, workers)):
                background = (self.terms[0] if isinstance(term, Model) else term).background
                outputs = partial(term.outputs, workers=workers)
                own = against_background(outputs, X, background, players, term)
            total += own * weight
        base = self.finished(total.base + (0 if self.intercept is None else self.intercept))
        # What the lookup and the floor change belongs to no one column.
        return Attribution(total.values * self.unit, base).adding_up_to(self.outputs(X, workers))

    def finished(self, sums: Array) -> Array:
        """Return the outputs, given the weighted sums of the terms."""
        return self.floored(sums * self.unit + self.origin)

    def times(self, factors: Array) -> "Stack":
        """Return the regressor whose outputs are so many times these."""
        floor = None if self.floor is None else factors * self.floor
        return replace(self, unit=factors * self.unit, origin=factors * self.origin, floor=floor)

    def floored(self, outputs: Array) -> Array:
        return outputs if self.floor is None else np.maximum(outputs, self.floor)

    def as_effects(self) -> Effects | None:
        """Return its additive model, if the stack is no more than a multiple of that."""
        first, is_shifted = self.terms[0], self.origin.any() or np.any(self.intercept)
        if self.is_sampled or self.lookup or is_shifted or not isinstance(first, TwoStages):
            return None
        factors = self.weights[0] * first.weight * self.unit
        return first.effects.times(factors) if factors.all() else None

    def additive_alone(self) -> "Stack":
        """Return the stack of its additive model as that was fitted."""
        first = replace(cast(TwoStages, self.terms[0]), weight=1.0, second=())
        return replace(self, terms=(first,), weights=(1.0,), intercept=0 * self.unit)

    def of_additive(self, outputs: Array) -> Array:
        """Return the outputs of a stack that has no kernels, given its additive model's."""
        assert self.intercept is not None
        return self.finished(cast(TwoStages, self.terms[0]).weight * outputs + self.intercept)

    def describe(self) -> list[str]:
        """Say what was kept."""
        if isinstance(first := self.terms[0], TwoStages):
            return first.describe(*self.terms[1:])
        steps = [
            f"  on top of {weight:.0%} of a sum of one-column steps"
            for term, weight in zip(self.terms, self.weights, strict=True)
            if isinstance(term, Model)
        ]
        return _described([each for each in self.terms if not isinstance(each, Model)]) + steps


def _described(terms: Sequence[Any]) -> list[str]:
    """Describe each term. The shares of all their kernels add up to one."""
    kernels = [each for each in terms if isinstance(each, LocalKernels)]
    total = sum(component.share for each in kernels for component in each.components)
    return [line for t in terms for line in (t.describe(total) if t in kernels else t.describe())]
