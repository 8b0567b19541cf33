"""The pairwise squared loss, without forming pairs.

Over the pairs of a query of m rows, Σ (rᵢ − rⱼ)² = m Σ (rᵢ − mean r)². So it is a ridge problem
without an intercept, on rows centred within their query and weighted by its size.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.passes import features_of, sum_over_rows
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.factors import factorise
from elmwood._core.linalg.penalty import leave_one_out_path
from elmwood._core.linalg.ridge import Primal, Probe
from elmwood._core.problem import Fit, Model, Problem
from elmwood._core.solve import PROBE_ROWS, overflow_error, overflowed
from elmwood._core.validation import distinct_rows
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
    """Fit the differences of one target within queries, which are numbered from 0 without gaps."""
    workers, sizes = problem.workers, np.bincount(queries).astype(float)
    y = problem.Y[:][:, 0].astype(float)
    y -= y[np.unique(queries, return_index=True)[1]][queries]  # equal scores become exactly zero
    centred = (y - (np.bincount(queries, y) / sizes)[queries])[:, None]
    probed, copies = np.empty(0, np.intp), np.empty(0)
    if not isinstance(problem.penalty, float):
        probed, copies = _probe_rows(problem, queries, sizes[queries], rng)

    moments, values = None, np.empty((len(probed), features.n_features))
    for rows, within in _batches(features, problem.X, queries, workers):
        weights = sizes[queries[rows]]
        part = sum_over_rows(within, rows[:, None], centred[rows], weights, "float64", workers)
        moments = part if moments is None else moments.merge(part)
        if (here := np.isin(probed, rows)).any():
            values[here] = features_of(within, probed[here, None], "float64", workers)
    assert moments is not None
    system = Primal.of(moments, fit_intercept=False)
    if overflowed(system, moments):
        raise overflow_error("float64")

    alpha, path = problem.penalty, None
    if not isinstance(alpha, float):
        # A row that leaves moves its query's mean too: it lies this much further from the rest.
        size = sizes[queries[probed]]
        stretch = size / np.maximum(size - copies, 1)
        values *= stretch[:, None]
        weights = size * copies
        probe = Probe(values, centred[probed] * stretch[:, None], weights, weights / stretch)
        path = leave_one_out_path(system, probe, alpha)
        alpha = path.best
    readout = system.solve(factorise(system.matrix, alpha, system.noise))
    return Fit(Model(features, readout, "float64"), alpha, path)


def _probe_rows(
    problem: Problem, queries: Array, sizes: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return distinct rows that are in a pair, and how many copies leave their query with each."""
    paired = (sizes > 1) * 1.0 if sizes.max() > 1 else None
    labels = np.column_stack([problem.Y[:], queries])
    distinct = distinct_rows(problem.X, labels, paired, PROBE_ROWS, rng, problem.workers)
    return distinct.indices, np.ceil(distinct.leaving)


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
