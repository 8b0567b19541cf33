"""The fitted additive model: a table of values for each effect."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from elmwood._core.backends.histograms import grid_outputs
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.curves import FEW_ROWS
from elmwood._core.functions.function import Function
from elmwood._core.functions.shapley import Attribution, Players
from elmwood._core.glm.links import Link
from elmwood._models.additive.axes import Axis, Cross, Term, Words, axes_of, columns_of, place_rows
from elmwood._models.additive.packed_axes import PackedAxes
from elmwood._utils.types import Array

_QUERY_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Support:
    """How far the data bear out each node's value. The first line is the intercept's."""

    errors: Array  # standard errors, nodes × outputs
    weights: Array  # of the training rows

    def scaled(self, factors: Array | float) -> "Support":
        return replace(self, errors=self.errors * factors)


@dataclass(frozen=True, eq=False)
class Effects(Function):
    """A score is the intercept plus each term's value, interpolated between its grid's nodes.

    A classifier's outputs are its scores, and a regressor's the mean that the link makes of them.
    """

    terms: tuple[Term, ...]
    values: Array  # nodes × outputs; each term's mean over the training rows is zero
    intercept: Array
    link: Link
    bounds: Array  # the least and the greatest score of each output
    support: Support | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def axes(self) -> list[Axis]:
        return axes_of(self.terms)

    @property
    def grids(self) -> list[list[int]]:
        """Each term, as places among `axes`."""
        places = {axis: k for k, axis in enumerate(self.axes)}
        return [[places[axis] for axis in term] for term in self.terms]

    @cached_property
    def has_words(self) -> bool:
        return any(isinstance(axis, Words) for axis in self.axes)

    @property
    def tables(self) -> list[Array]:
        """Each term's values, as its axes' nodes × outputs."""
        shapes = [[axis.size for axis in term] for term in self.terms]
        parts = np.split(self.values, np.cumsum(list(map(prod, shapes)), dtype=int))
        return [part.reshape(*shape, -1) for part, shape in zip(parts, shapes, strict=False)]

    @cached_property
    def packed(self) -> PackedAxes:
        return PackedAxes(self.terms)

    def outputs(self, X: Array, workers: Workers) -> Array:
        scores = np.full((len(X), self.n_outputs), self.intercept)
        for rows in split_rows(len(X), _QUERY_ROWS) if self.terms else ():
            is_few = len(X) <= FEW_ROWS and not self.has_words
            grids = self.packed(X) if is_few else place_rows(self.terms, X[rows], workers)
            scores[rows] += grid_outputs(grids, self.values, workers)
        return self.finished(scores)

    def rows_held(self, asked: bool) -> Iterator[str]:
        if asked and any(isinstance(each, Cross) for each in self.axes):
            yield "the pairs of categories that single rows have"

    @property
    def is_sampled(self) -> bool:
        return False

    @property
    def is_centred(self) -> bool:
        return not self.link.multiplies

    def finished(self, scores: Array) -> Array:
        """Return the outputs of these scores."""
        return self.link.outputs(scores.clip(*self.bounds))

    def scaled(self, factor: float, shift: Array | float = 0.0) -> "Effects":
        """Return the model whose scores are so many times these, plus a shift."""
        support = self.support and self.support.scaled(max(factor, 1))  # shrinking adds a bias
        intercept = factor * self.intercept + shift
        return replace(self, values=factor * self.values, intercept=intercept, support=support)

    def times(self, factors: Array) -> "Effects":
        """Return the regressor whose outputs are so many times these."""
        if self.link.multiplies:
            shift = np.log(factors)
            return replace(self, intercept=self.intercept + shift, bounds=self.bounds + shift)
        support = self.support and self.support.scaled(factors)
        values, intercept = factors * self.values, factors * self.intercept
        return Effects(self.terms, values, intercept, self.link, factors * self.bounds, support)

    def contributions(self, X: Array, players: Players, workers: Workers) -> Array:
        """Return each column's contribution to the scores, as rows × columns × outputs."""
        found = np.zeros((len(X), players.count, self.n_outputs))
        for feature, part in self._shared_out(X, workers):
            found[:, players.owners[feature]] += part
        return found

    def attribution(self, X: Array, players: Players, workers: Workers) -> Attribution:
        return self.in_outputs(self.contributions(X, players, workers))

    def in_outputs(self, contributions: Array) -> Attribution:
        """Stretch each row's contributions alike, so that they add up to its outputs."""
        base, total = self.finished(self.intercept), contributions.sum(axis=1)
        least = 1e-9 * (abs(self.intercept) + abs(contributions).sum(axis=1)) + 1e-300
        step = np.where(abs(total) > least, total, least)  # those that cancel take the slope
        slope = (self.finished(self.intercept + step) - base) / step
        return Attribution(contributions * slope[:, None], base)

    def deviations(self, X: Array, weights: Array, workers: Workers) -> Array:
        """Return how much each feature moves these rows' scores."""
        totals, unit = defaultdict[int, Any](float), abs(self.values).max(initial=0) or 1.0
        for feature, part in self._shared_out(X, workers):
            totals[feature] += part / unit  # so that no square overflows
        deviations = np.zeros(X.shape[1])
        for feature, total in totals.items():
            deviations[feature] = np.sqrt(weights @ np.square(total).sum(axis=1))
        return deviations

    def _shared_out(self, X: Array, workers: Workers) -> Iterator[tuple[int, Array]]:
        """Yield each term's features, each with an even share of the term's values."""
        grids = place_rows(self.terms, X, workers)
        for k, term in enumerate(self.terms):
            values = self.values[grids.edges[k] : grids.edges[k + 1]]
            part = grid_outputs(grids.on(grids.sides[k : k + 1]), values, workers)
            for feature in (features := columns_of(term)):
                yield feature, part / len(features)

    def thinned(self, most: int, X: Array) -> "Effects":
        """Keep so many cells of the crosses: those that these rows would miss most."""
        tables = [each.reshape(-1, self.n_outputs) for each in self.tables]
        losses = {
            k: np.bincount(axis.positions(X).astype(np.intp), minlength=axis.size)[:-1]
            * np.square(tables[k][:-1] - tables[k][-1]).sum(axis=1)
            for k, (axis, *_) in enumerate(self.terms)
            if isinstance(axis, Cross)
        }
        if sum(map(len, losses.values())) <= most:
            return self
        least, terms = np.sort(np.concatenate(list(losses.values())))[-most - 1], list(self.terms)
        for k, loss in losses.items():
            kept = (loss > least) | (np.arange(len(loss)) == loss.argmax())
            axis: Any = terms[k][0]
            terms[k], tables[k] = (replace(axis, keys=axis.keys[kept]),), tables[k][[*kept, True]]
        values = np.concatenate(tables).astype(np.float32)  # which halves them in a file
        return replace(self, terms=tuple(terms), values=values.astype(float))

    def describe(self) -> list[str]:
        """Count the effects."""
        pairs = sum(len(columns_of(term)) > 1 for term in self.terms)
        return [
            f"{len(self.terms) - pairs:,} effects of one column (smooth curves, steps and levels) "
            f"and {pairs:,} of two, with the {self.link.name} link"
        ]
