"""One pass over a large table, for a uniform sample and for all that a sample would miss."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from elmwood._core.estimator.reservoir import ClassTotals
from elmwood._tabular.encoders import ExposureColumn
from elmwood._tabular.encoding import ignore_unseen
from elmwood._utils.inputs import check_numeric_targets
from elmwood._utils.labels import check_labels
from elmwood._utils.rows import naming_lines
from elmwood._utils.types import Array, Rows

_TAIL_ROWS = 200  # at each end of a target, by which outliers are judged
_CLASS_ROWS = 5
_MOST_SPELLINGS = 1_000_000  # of a column; beyond that the rarest count as unseen


@dataclass(frozen=True, eq=False)
class TypedRows:
    """Rows whose columns have been read, but not yet encoded."""

    values: pl.DataFrame
    y: Array
    weights: Array
    lines: Array | None = None  # in their file, if they come from one

    @classmethod
    def joined(cls, parts: Sequence["TypedRows"]) -> Self:
        """Put several together."""
        y = np.concatenate([p.y for p in parts])
        weights = np.concatenate([p.weights for p in parts])
        lines = None if parts[0].lines is None else np.concatenate([p.lines for p in parts])
        return cls(pl.concat([p.values for p in parts], how="vertical_relaxed"), y, weights, lines)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Rows) -> "TypedRows":
        lines = None if self.lines is None else self.lines[rows]
        return TypedRows(self.values[rows], self.y[rows], self.weights[rows], lines)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of some rows."""

    sample: list[TypedRows]
    notable: TypedRows  # of the others: a few of each class, or those with extreme targets
    tallies: dict[str, pl.DataFrame]  # of each category's spellings
    classes: ClassTotals | None
    n_rows: Array  # all, those with weight, and those with a target but no exposure
    totals: Array  # of the first target: unweighted, weighted, and weighted without exposure

    def merge(self, other: "Survey") -> "Survey":
        """Return the survey of both sets of rows."""
        classes = self.classes.merge(other.classes) if self.classes and other.classes else None
        notable = TypedRows.joined([self.notable, other.notable])
        notable = _notable(notable, np.arange(len(notable)), bool(classes))
        tallies = {name: _merged(self.tallies[name], other.tallies[name]) for name in self.tallies}
        sums = self.n_rows + other.n_rows, self.totals + other.totals
        return Survey(self.sample + other.sample, notable, tallies, classes, *sums)


@dataclass(frozen=True, eq=False)
class Surveyor:
    """Checks each part of a table as `fit` would, and surveys it."""

    model: Any  # which is not fitted
    has_classes: bool
    categories: Sequence[str]
    exposure: ExposureColumn | None
    share: float  # of the rows, that the sample takes
    seed: int

    def __call__(self, number: int, rows: TypedRows) -> Survey:
        classes, amounts, is_exposed = None, np.zeros(len(rows)), np.ones(len(rows), bool)
        with naming_lines(rows.lines):
            if self.has_classes:
                classes = ClassTotals.of(check_labels(rows.y, len(rows), at_least=1), rows.weights)
            else:
                amounts = check_numeric_targets(rows.y, len(rows)).reshape(len(rows), -1)[:, 0]
                self.model._require_possible(rows.y, rows.weights)
            if self.exposure:
                cells = rows.values[self.exposure.name]
                is_exposed = (
                    self.exposure.encode(cells, ignore_unseen)[:, 0] > self.exposure.negligible
                )
        is_live = (rows.weights > 0) & is_exposed
        rng = np.random.default_rng([self.seed, number])
        is_drawn = is_live & (rng.random(len(rows)) < self.share)
        others = np.flatnonzero(~is_drawn & (is_live | self.has_classes))
        lost = rows.weights * amounts * ~is_exposed
        return Survey(
            [rows[np.flatnonzero(is_drawn)]],
            _notable(rows, others, self.has_classes),
            {name: _tally(rows.values[name].filter(is_live)) for name in self.categories},
            classes,
            np.array([len(rows), is_live.sum(), np.count_nonzero(lost)]),
            np.array([amounts.sum(dtype=float), rows.weights @ amounts, lost.sum()]),
        )


def warn_of_no_exposure(count: int) -> None:
    """Say what becomes of rows that have a target but no exposure."""
    warnings.warn(
        f"{count:,} rows have a target but no exposure, or next to none. They count towards "
        "the total, and towards no effect.",
        stacklevel=7,
    )


def _notable(rows: TypedRows, among: Array, has_classes: bool) -> TypedRows:
    if not len(y := rows.y[among]):
        return rows[among]
    if has_classes:
        codes = check_labels(y, len(y), at_least=1).codes
        order = np.lexsort((rows.weights[among] == 0, codes))
        ranks = np.arange(len(y)) - np.searchsorted(codes[order], codes[order])
        return rows[among[np.sort(order[ranks < _CLASS_ROWS])]]
    order = np.argsort(y.reshape(len(y), -1), axis=0, kind="stable")
    return rows[among[np.union1d(order[:_TAIL_ROWS], order[-_TAIL_ROWS:])]]


def _tally(cells: pl.Series) -> pl.DataFrame:
    return cells.cast(pl.String).rename("cell").value_counts().cast({"count": pl.Int64})


def _merged(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    tally = pl.concat([first, second]).group_by("cell").sum()
    if len(tally) <= _MOST_SPELLINGS:
        return tally
    return tally.sort("count", "cell", descending=[True, False]).head(_MOST_SPELLINGS)
