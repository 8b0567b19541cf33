"""The fitted additive model: a table of values for each effect."""

from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.histograms import grid_outputs
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._models.additive.axes import Axis, Term, columns_of, place_rows
from elmwood._models.additive.links import LINKS
from elmwood._utils.types import Array

_QUERY_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Effects:
    """A score is the intercept plus each term's value, interpolated between its grid's nodes.

    A classifier's outputs are its scores, and a regressor's the mean that the link makes of them.
    """

    terms: tuple[Term, ...]
    values: Array  # nodes × outputs; each term's mean over the training rows is zero
    intercept: Array
    link: str
    bounds: Array  # the least and the greatest score of each output

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def axes(self) -> list[Axis]:
        """The axes, each once."""
        return list(dict.fromkeys(axis for term in self.terms for axis in term))

    @property
    def grids(self) -> list[list[int]]:
        """Each term, as places among `axes`."""
        places = {axis: k for k, axis in enumerate(self.axes)}
        return [[places[axis] for axis in term] for term in self.terms]

    def outputs(self, X: Array, workers: Workers) -> Array:
        """Return one column for each target."""
        scores = np.tile(self.intercept, (len(X), 1))
        for rows in split_rows(len(X), _QUERY_ROWS) if self.terms else ():
            scores[rows] += grid_outputs(place_rows(self.terms, X[rows]), self.values, workers)
        return self.finished(scores)

    def finished(self, scores: Array) -> Array:
        """Return the outputs of these scores."""
        scores, link = scores.clip(*self.bounds), LINKS[self.link]
        return link.mean(scores) if link.has_noise else scores

    def parts(self, X: Array, workers: Workers) -> Array:
        """Return each term's part in the scores, as terms × rows × outputs."""
        parts = np.zeros((len(self.terms), len(X), self.n_outputs))
        if self.terms:
            grids = place_rows(self.terms, X)
            for k, values in enumerate(np.split(self.values, grids.edges[1:-1])):
                parts[k] = grid_outputs(grids.on(grids.sides[k : k + 1]), values, workers)
        return parts

    def deviations(self, X: Array, weights: Array, workers: Workers) -> Array:
        """Return how much each feature moves these rows' scores. A pair's part is shared evenly."""
        parts = self.parts(X, workers)
        parts /= abs(parts).max(initial=0) or 1.0  # so that no square overflows
        totals: dict[int, Array] = {}
        for term, part in zip(self.terms, parts, strict=True):
            for column in (columns := columns_of(term)):
                totals[column] = totals.get(column, 0) + part / len(columns)
        deviations = np.zeros(X.shape[1])
        for column, total in totals.items():
            deviations[column] = np.sqrt(weights @ np.square(total).sum(axis=1))
        return deviations

    def describe(self) -> list[str]:
        """Count the effects."""
        pairs = sum(len(columns_of(term)) > 1 for term in self.terms)
        return [
            f"{len(self.terms) - pairs:,} effects of one column (smooth curves, steps and levels) "
            f"and {pairs:,} of two, with the {self.link} link"
        ]
