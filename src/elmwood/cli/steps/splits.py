"""Choosing the rows on which a model's error is estimated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from elmwood._core.backends.workers import Workers
from elmwood._core.features.hashing import hash_rows
from elmwood._core.validation.near_copies import near_copy_groups
from elmwood._tabular.names import TableError
from elmwood._utils.types import Array
from elmwood.cli.steps.rows import Examples, as_times

HOLDOUT = 0.2
LATEST = 0.25
FOLDS = 5
FEW_ROWS = 2_000  # up to here one held-out part is too noisy, and several fits are cheap

Rule = Callable[[Examples], Array]


@dataclass(frozen=True, eq=False)
class Split:
    """Each of `folds` tells which rows one trial holds out. `method` is its name in reports."""

    method: str
    description: str
    folds: tuple[Rule, ...]


class Forward:
    """A splitter whose groups are times: it tests each later fifth on all that came before."""

    def split(self, X: Array, y: Array, times: Array) -> Iterator[tuple[Array, Array]]:
        known = times[~np.isnan(times)]
        starts = np.unique(
            np.quantile(known, [0.4, 0.6, 0.8], method="higher").clip(np.unique(known)[1])
        )
        for start, end in pairwise([*starts, np.inf]):
            yield (
                np.flatnonzero(~(times >= start)),
                np.flatnonzero((start <= times) & (times < end)),
            )

    def get_n_splits(self, X: Array, y: Array, times: Array) -> int:
        return len(list(self.split(X, y, times)))


def by_time(times: Array, name: str, fraction: float | None) -> Split:
    """Hold out the latest rows. Rows of one moment stay together."""
    moments = np.unique(known := times[~np.isnan(times)])
    if len(moments) < 2:
        raise TableError(f"Column {name!r} has only one value, so no rows are later than others.")
    start = max(np.quantile(known, 1 - (fraction or LATEST), method="higher"), moments[1])
    description = f"the latest {np.mean(known >= start):.0%} of the rows by {name!r}"
    return Split("time", description, (lambda rows: rows.times >= start,))


def by_group(
    examples: Examples, name: str, fraction: float | None, rng: np.random.Generator
) -> Split:
    """Hold out whole groups."""
    assert examples.groups is not None
    groups, first = np.unique(examples.groups[examples.labelled], return_index=True)
    if len(groups) < 2:
        raise TableError(f"Column {name!r} has only one group, so none can be held out.")
    groups = rng.permutation(groups[first.argsort()])  # the codes' own order is arbitrary
    if fraction is None and examples.labelled.sum() <= FEW_ROWS:
        parts = np.array_split(groups, min(FOLDS, len(groups)))
        description = f"{len(parts)}-fold cross-validation over the groups of {name!r}"
    else:
        count = int(np.clip(round((fraction or HOLDOUT) * len(groups)), 1, len(groups) - 1))
        parts = [groups[:count]]
        description = f"{count:,} held-out groups of the {len(groups):,} in {name!r}"
    return Split("group", description, tuple(map(_in_groups, parts)))


def at_random(
    examples: Examples, classify: bool, fraction: float | None, rng: np.random.Generator
) -> Split:
    """Hold out some of these very rows, with each class in proportion and copies together."""
    groups = _copies(examples, classify)
    # scikit-learn's StratifiedShuffleSplit refuses a class of one row, which real tables have.
    labelled = np.flatnonzero(examples.labelled)
    order = rng.permutation(np.sort(labelled[np.unique(groups[labelled], return_index=True)[1]]))
    if classify:
        order = order[np.argsort(examples.y[order], kind="stable")]
    if fraction is None and len(order) <= FEW_ROWS:
        parts = [order[k::FOLDS] for k in range(min(FOLDS, len(order)))]
        method, description = "cross_validation", f"{len(parts)}-fold cross-validation"
    else:
        count = int(np.clip(round((fraction or HOLDOUT) * len(order)), 1, len(order) - 1))
        parts = [order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]]
        method, description = "holdout", _random_share(fraction or HOLDOUT)
    return Split(method, description, tuple(_in_places(np.isin(groups, groups[p])) for p in parts))


def _copies(examples: Examples, classify: bool) -> Array:
    """Label the rows that must leave together. Repeated measurements, which differ, need not."""
    if (near := near_copy_groups(examples.X, examples.y[:, None], classify, Workers())) is not None:
        return near
    inputs = np.unique(hash_rows(examples.X), return_inverse=True)[1]
    some = examples.y[np.unique(inputs, return_index=True)[1]]
    remeasured = np.bincount(inputs, examples.y != some[inputs]) > 0
    if len(some) < 4 * FOLDS:  # a table of a few cases, all of which will come again
        return np.arange(len(inputs))
    return np.where(remeasured[inputs], -1 - np.arange(len(inputs)), inputs)


def by_hash(fraction: float | None, seed: int) -> Split:
    """Hold out rows by a hash of their line, which gives the same answer in any chunk."""

    def drawn(rows: Examples) -> Array:
        hashes = pl.Series(rows.lines, dtype=pl.Int64).hash(seed).to_numpy()
        return hashes / 2.0**64 < (fraction or HOLDOUT)

    return Split("holdout", _random_share(fraction or HOLDOUT), (drawn,))


def sorted_dates(values: pl.DataFrame) -> pl.Series | None:
    """Return the first column of dates by which the rows are in order, forwards or backwards."""
    dates = (column for column in values if column.dtype == pl.Datetime)
    return next((column for column in dates if direction_of(as_times(column))), None)


def direction_of(times: Array) -> int:
    """Return 1 if the times rise, −1 if they fall, and 0 if they are in no order."""
    steps = np.diff(times[~np.isnan(times)])
    forwards, backwards = (steps > 0).sum(), (steps < 0).sum()
    # A few rows out of place do not make a shuffled table.
    in_order = max(forwards, backwards) >= max(3, 20 * min(forwards, backwards))
    return int(np.sign(forwards - backwards)) if in_order else 0


def _random_share(fraction: float) -> str:
    return f"a random {100 * fraction:.3g}% of the rows, held out"


def _in_groups(groups: Array) -> Rule:
    return lambda rows: np.isin(np.asarray(rows.groups), groups)


def _in_places(held: Array) -> Rule:
    return lambda _: held
