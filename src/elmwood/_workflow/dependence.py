"""Finding the dates and groups by which a table's rows may depend on one another."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.stats import rankdata

from elmwood._tabular.cells import category_keys
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Dataset
from elmwood._workflow.plans import Plan, by_group, by_time, groups_of, usual_share, varies
from elmwood._workflow.rows import as_times

_FEWEST_ROWS = 40
_MOST_DATES, _MOST_GROUPINGS = 4, 2  # each costs a fit or more
_INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|participant|person|individual|animal|student|customer|client|user|member"
    r"|household|account|device|session|speaker)[ _.]?(id|no|nr|num|number|code|key|name)?"
)
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?id)|.*[a-z](Id|ID)")
_FEWEST_INDIVIDUALS, _FEWEST_GROUPS = 5, 20
_EVENNESS = 0.6  # 1 if all groups are equal, and a half if their sizes are exponential


def date_plans(data: Dataset, columns: pl.DataFrame) -> list[Plan]:
    """Return a plan for each date column, but for one whose latest rows are another's."""
    plans: list[Plan] = []
    for column in columns.select(pl.selectors.datetime()):
        times = np.where(data.examples.labelled, as_times(column), np.nan)
        if np.isfinite(times).sum() >= _FEWEST_ROWS and varies(times):
            ((train, test),) = (plan := by_time(times, column.name, None)).splits
            is_new = all(np.isin(test, each.splits[0][1]).mean() < 0.9 for each in plans)
            plans += [plan] * (is_new and len(test) <= len(train))
    return plans[:_MOST_DATES]


def group_plans(data: Dataset, columns: pl.DataFrame, seed: int) -> list[Plan]:
    """Return plans for the columns that look most like groups."""
    if len(data.examples) < _FEWEST_ROWS:
        return []
    found = sorted(_groupings(data, columns), key=lambda each: -each[0])[:_MOST_GROUPINGS]
    return [by_group(groups, name, usual_share(data.examples), seed) for _, name, groups in found]


def _groupings(data: Dataset, columns: pl.DataFrame) -> Iterator[tuple[float, str, Array]]:
    """Yield how likely each candidate is, its name, and each row's group.

    A category, such as a town or a job, has few levels or some far larger than others, and new
    rows will mostly have those too. Groups, such as patients, are many and of like sizes.
    """
    for column in columns.select(pl.selectors.string() | pl.selectors.float()):
        if (is_number := column.dtype != pl.String) and (column % 1 != 0).any():
            continue
        ranks = (column if is_number else category_keys(column)).rank("dense").cast(pl.Int64)
        sizes = np.bincount(ranks.drop_nulls().to_numpy())[1:]
        if sizes[sizes > 1].sum() < len(column) / 4:
            continue
        count = sizes.sum() ** 2 / (sizes @ sizes)  # of equal groups that would be as mixed
        if is_named := bool(_INDIVIDUAL.fullmatch(column.name)):
            fewest: float = _FEWEST_INDIVIDUALS
        elif is_named := bool(_IDENTIFIER.fullmatch(column.name)):
            fewest = max(_FEWEST_GROUPS, _EVENNESS * len(sizes))
        else:
            fewest = max(_FEWEST_GROUPS, np.sqrt(sizes.sum()) / 2, _EVENNESS * len(sizes))
        if count >= fewest:
            labels = np.where(ranks.is_null(), -np.arange(len(ranks)), ranks.fill_null(0))
            correlation = _intraclass_correlation(labels, data)
            # In a measure, such as an age, neighbouring values are nearly as alike as equal ones.
            if is_named or not is_number or correlation > 0.1 + 2 / np.sqrt(count):
                yield is_named + correlation, column.name, groups_of(labels)


def _intraclass_correlation(labels: Array, data: Dataset) -> float:
    """Return how much less the targets differ within a group than from those of the next."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.examples.labelled))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    y, crosses = data.examples.y[rows], np.diff(labels[rows]) != 0
    gaps = np.square(np.diff(rankdata(y))) if data.labels is None else np.diff(y) != 0
    if crosses.all() or not gaps[crosses].any():
        return 0.0
    return float(1 - gaps[~crosses].mean() / gaps[crosses].mean())
