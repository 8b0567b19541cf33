"""The pairwise squared loss, without forming pairs.

Over the pairs of a query of m rows, Σ (rᵢ − rⱼ)² = m Σ (rᵢ − mean r)². So it is a ridge problem
without an intercept, on rows centred within their query and weighted by its size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.passes import features_of, moments_of
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.penalty import PenaltyPath, leave_one_out_path
from elmwood._core.linalg.ridge import LeaveOneOutRows, Primal
from elmwood._core.ridge.fitting import TUNING_ROWS
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.ridge.solve import solve
from elmwood._utils.types import Array, Matrix

_QUERIES_AT_ONCE = 2048  # whose mean features are held together
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class _WithinQueries:
    """A map from the number of a row to its features, less the mean of its query."""

    features: FeatureMap
    X: Matrix
    queries: Array
    first: int  # the query of the first mean
    means: Array

    @property
    def n_features(self) -> int:
        return self.features.n_features

    def fill(self, rows: Matrix, out: Array) -> Array:
        numbers = rows[:, 0]
        self.features.fill(self.X[numbers], out)
        out -= self.means[self.queries[numbers] - self.first]
        return out


def fit_ranking(
    features: FeatureMap, problem: Problem, queries: Array, rng: np.random.Generator
) -> Fit:
    """Fit the differences of one target within queries, which are numbered 0, 1, 2, ...."""
    workers, sizes = problem.workers, np.bincount(queries).astype(float)
    y = problem.Y[:][:, 0].astype(float)
    y -= y[np.unique(queries, return_index=True)[1]][queries]  # equal scores become exactly zero
    centred = (y - (np.bincount(queries, y) / sizes)[queries])[:, None]
    scored_rows, copies = np.empty(0, np.intp), np.empty(0)
    if not isinstance(problem.penalty, float):
        scored_rows, copies = _rows_to_score(problem, queries, sizes[queries], rng)

    moments, values = None, np.empty((len(scored_rows), features.n_features))
    for rows, within in _batches(features, problem.X, queries, workers):
        weights = sizes[queries[rows]]
        part = moments_of(within, rows[:, None], centred[rows], weights, "float64", workers)
        moments = part if moments is None else moments.merge(part)
        if (here := np.isin(scored_rows, rows)).any():
            values[here] = features_of(within, scored_rows[here, None], "float64", workers)
    assert moments is not None
    system = Primal.of(moments, fit_intercept=False)

    def validate(candidates: Array | None) -> PenaltyPath:
        # A row that leaves moves its query's mean too: it lies this much further from the rest.
        size = sizes[queries[scored_rows]]
        stretch, weights = size / np.maximum(size - copies, 1), size * copies
        inputs, targets = values * stretch[:, None], centred[scored_rows] * stretch[:, None]
        scored = LeaveOneOutRows(inputs, targets, weights, weights / stretch)
        return leave_one_out_path(system, scored, candidates)

    solution = solve(system, problem.penalty, validate)
    return Fit(Model(features, solution.readout, "float64"), solution.alpha, solution.path)


def _rows_to_score(
    problem: Problem, queries: Array, sizes: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return distinct rows that are in a pair, and how many copies leave their query with each."""
    labels, paired = np.column_stack([problem.Y[:], queries]), 1.0 * (sizes > 1)
    distinct = replace(problem, Y=labels, weights=paired).validation_rows(TUNING_ROWS, rng)
    return distinct.indices, np.ceil(distinct.removed)


def _batches(
    features: FeatureMap, X: Matrix, queries: Array, workers: Workers
) -> Iterator[tuple[Array, _WithinQueries]]:
    """Yield the rows of some whole queries, and the map that centres them."""
    order, sizes = np.argsort(queries, kind="stable"), np.bincount(queries)
    starts = np.cumsum(np.append(0, sizes))
    for batch in split_rows(len(sizes), _QUERIES_AT_ONCE):
        rows = order[starts[batch.start] : starts[batch.stop]]
        means = _query_sums(features, X, rows, queries[rows] - batch.start, workers)
        means /= sizes[batch, None]
        yield rows, _WithinQueries(features, X, queries, batch.start, means)


def _query_sums(
    features: FeatureMap, X: Matrix, rows: Array, queries: Array, workers: Workers
) -> Array:
    """Return the sum of the features in each query, for rows in the order of their queries."""
    sums = np.zeros((queries[-1] + 1, features.n_features))

    def sums_of(block: slice) -> tuple[Array, Array]:
        present, starts = np.unique(queries[block], return_index=True)
        values = features_of(features, X[rows[block]], "float64", Workers(1))
        return present, np.add.reduceat(values, starts)

    def add(result: tuple[Array, Array]) -> None:
        sums[result[0]] += result[1]

    workers.run(sums_of, split_rows(len(rows), _ROWS_AT_ONCE), "Centring queries", collect=add)
    return sums
