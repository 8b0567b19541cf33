"""A table's typed columns as one number a cell, which is what a `Profile` counts."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from elmwood._core.validation.profile import MOST_COLUMNS, Profile, rows_to_profile
from elmwood._tabular.categories import UNPOOLED_LEVELS, CategoryColumn
from elmwood._tabular.cells import category_keys
from elmwood._tabular.encoders import Column, DateColumn, NumberColumn, days_of
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.text import TextColumn
from elmwood._utils.forks import fork_safe
from elmwood._utils.inputs import check_weights
from elmwood._utils.types import Array, Table

_RARE = 20  # rows; levels with no more share one bin, since their own counts are mostly chance


def profile_of_table(encoding: Encoding, X: Table, weights: Table) -> Profile | None:
    """Return the profile of the table in memory from which an encoding was learnt."""
    is_plain = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
    if is_plain and all(isinstance(each, NumberColumn) for each in encoding.columns):
        rows = rows_to_profile(X.shape, check_weights(weights, len(X)))
        return None if rows is None else Profile.of(X[rows])
    return _of_frame(encoding, X, weights) if len(encoding.used) <= MOST_COLUMNS else None


@fork_safe
def _of_frame(encoding: Encoding, X: Table, weights: Table) -> Profile | None:
    values = pl.DataFrame({each.name: each for each in encoding.values(X)})
    return profile_of_values(encoding, values, weights)


def profile_of_values(encoding: Encoding, values: pl.DataFrame, weights: Table) -> Profile | None:
    """Do the same for a table whose columns are typed already."""
    shape = len(values), len(encoding.used)
    if (rows := rows_to_profile(shape, check_weights(weights, len(values)))) is None:
        return None
    return Profile.of(cells_of(encoding, (values[c.name][rows] for c in encoding.used), True))


def cells_of(encoding: Encoding, values: Iterable[pl.Series], are_own: bool = False) -> Array:
    """Return a matrix of the columns that an encoding uses, which may be its training rows."""
    pairs = zip(encoding.used, values, strict=True)
    return np.column_stack([numbers_of(column, each, are_own) for column, each in pairs])


def n_named(column: CategoryColumn) -> int:
    """Return how many of the commonest levels are counted as themselves."""
    is_few = len(column.levels) + column.n_pooled <= UNPOOLED_LEVELS
    return len(column.levels) if is_few else int((column.counts > _RARE).sum())


def numbers_of(column: Column, values: pl.Series, are_own: bool = False) -> Array:
    """Return a category's rank, a text's length, a date's day, or the number itself."""
    if isinstance(column, CategoryColumn):
        # A training row's level is new if it would be without that row, as a new row finds it.
        named, is_known = n_named(column), column.counts - are_own > column.pools
        ranks = np.where(is_known, named, np.inf)
        ranks[:named] = np.arange(named)
        return np.append(ranks, [np.inf, np.nan])[column.places(values)]
    if isinstance(column, TextColumn):
        return category_keys(values).str.len_chars().cast(pl.Float64).to_numpy()
    return days_of(values) if isinstance(column, DateColumn) else values.to_numpy()
