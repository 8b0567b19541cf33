"""The few rows from which scales, centres and widths are learnt."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elmwood._core.features.hashing import hash_rows
from elmwood._utils.matrices import column_ranges, dense
from elmwood._utils.types import Array, Matrix

# Sparse input of up to this many columns is made dense a block at a time, and so gives the same
# model as dense input. Wider input stays sparse, which rules out centring it.
MAX_DENSE_COLUMNS = 2048


@dataclass(frozen=True, eq=False)
class ReferenceSample:
    """Distinct rows, in an order that their values alone decide, with their total weights.

    So a weight acts exactly as repeating a row does, and shuffling the table changes nothing.
    """

    rows: Matrix
    weights: Array


def draw_by_weight(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` different positions, drawn in proportion to their positive weights."""
    arrivals = np.log(rng.exponential(size=len(weights))) - np.log(weights)
    return np.argsort(arrivals)[:count]


def subsample(n_rows: int, weights: Array | None, size: int, rng: np.random.Generator) -> Array:
    """Return up to `size` of the rows with positive weight, in order, all equally likely."""
    live = None if weights is None or weights.min() > 0 else np.flatnonzero(weights)
    count = n_rows if live is None else len(live)
    rng = rng.spawn(1)[0]  # so that later draws do not depend on whether this one was needed
    chosen = np.arange(count) if count <= size else np.sort(rng.choice(count, size, replace=False))
    return chosen if live is None else live[chosen]


def reference_size(n_columns: int, at_least: int = 0) -> int:
    """Return the most rows that a reference sample holds."""
    return max(at_least, int(np.clip(200_000 // n_columns, 5000, 20_000)))


def draw_reference(
    X: Matrix, weights: Array | None, rng: np.random.Generator, at_least: int = 0
) -> ReferenceSample:
    """Return a table's reference sample: all of a small one, a uniform draw from a large one."""
    chosen = subsample(X.shape[0], weights, reference_size(X.shape[1], at_least), rng)
    rows = X[chosen]
    _, first, group = np.unique(hash_rows(rows), return_index=True, return_inverse=True)
    totals = np.bincount(group, None if weights is None else weights[chosen]).astype(float)
    rows = rows[first].astype(np.float64, copy=False)
    rows = dense(rows) if X.shape[1] <= MAX_DENSE_COLUMNS else rows
    order = np.argsort(_sort_keys(rows), kind="stable")
    return ReferenceSample(
        sparse.csr_array(rows[order]) if sparse.issparse(rows) else rows[order], totals[order]
    )


def column_order(rows: Matrix) -> Array:
    """Order the columns by where each one's mean lies within its range.

    Neither their units nor their given order affect that, so it can deal out random weights.
    """
    lowest, unit = _lowest_and_unit(rows)
    with np.errstate(over="ignore", invalid="ignore"):
        marks = (np.ravel(rows.mean(axis=0)) - lowest) * unit
    return np.argsort(marks.round(6), kind="stable")


def _lowest_and_unit(rows: Matrix) -> tuple[Array, Array]:
    lowest, highest = column_ranges(rows)
    spread = highest / 2 - lowest / 2
    return lowest, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-300)


def _sort_keys(rows: Matrix) -> Array:
    """Project the rows on a direction that neither the columns' units nor their order affect."""
    unit = _lowest_and_unit(rows)[1]
    direction = (
        np.random.default_rng(0).uniform(0.5, 1, len(unit))[column_order(rows).argsort()] * unit
    )
    return rows @ direction if sparse.issparse(rows) else np.einsum("ij,j->i", rows, direction)


def quantiles(column: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Return `count` values spread evenly over a column's weight, and the mid-rank of each."""
    values, group = np.unique(column, return_inverse=True)
    shares = np.bincount(group, weights) / weights.sum()
    below = shares.cumsum()
    # The odd offset keeps a step from landing on a tie, where rounding would decide.
    levels = np.linspace(0, 1, count) - 1e-9 * np.pi
    picked = np.searchsorted(below, levels).clip(max=len(values) - 1)
    return values[picked], (below - shares / 2)[picked]


def weighted_quantile(values: Array, weights: Array, shares: Array | float) -> Array:
    """Return weighted quantiles along the first axis, which NumPy offers only from version 2."""

    def of_column(column: Array) -> Array:
        running = np.cumsum(weights[order := np.argsort(column)])
        return column[order[np.searchsorted(running[:-1], shares * (1 - 1e-9) * running[-1])]]

    return of_column(values) if values.ndim == 1 else np.apply_along_axis(of_column, 0, values)
