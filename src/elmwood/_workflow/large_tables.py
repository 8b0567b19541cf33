"""AutoELM and the additive model on a file too large to hold, in chunks or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elmwood._core.backends.partitions import Chunks, DaskPartitions, Partitions
from elmwood._models.table.large import LargeTable
from elmwood._models.table.survey import TypedRows
from elmwood._tabular.encoding import Learning
from elmwood._tabular.table import OpenTable
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Dataset, count_rows
from elmwood._workflow.estimates import Estimate, out_of_fold_estimate
from elmwood._workflow.models import ModelChoice
from elmwood._workflow.rows import Converter, Examples

_CONNECTING_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Have Dask use the cluster whose scheduler is at this address, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            '--scheduler needs Dask. Install it with: pip install "dask[distributed]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS)
    except (OSError, ValueError):
        raise ValueError(
            f"No Dask scheduler answers at {address!r}. Give its address as tcp://HOST:PORT."
        ) from None
    with client:  # closing it ends its tasks
        yield


def surveyed(
    table: OpenTable, few: Dataset, estimator: Any, choice: ModelChoice
) -> tuple[LargeTable, Dataset]:
    """Go through the table once. Return it, and the few rows in the encoding of them all."""
    converter, n_outputs = few.converter, 1 if few.labels is None else len(few.labels)
    how = Learning(True, choice.store_rows, declared=table.categorical)
    parts = _parts(table, few, estimator, choice)
    large = LargeTable.of(estimator, parts, few.facts["rows"], n_outputs, converter.encoding, how)
    converter.encoding = large.encoding
    count, total = int(large.survey.n_rows[0]), large.survey.totals[0]
    few.facts.update(count_rows(table.n_rows, count))
    if few.labels is None:
        few.facts["target_mean"] = float(total / count)
    few = replace(few, examples=converter.examples(few.chunk))
    converter.unseen = {}  # they are the levels that one row has
    return large, few.take(large.keeps(few.examples.y))


def fit_large(large: LargeTable, estimator: Any, few: Dataset) -> Estimate | None:
    """Fit the estimator, which then takes features, and estimate its error."""
    held_out, rows = large.fit(estimator), large.sample
    estimator._give_up_encoding()
    y = rows.y if few.labels is None else np.searchsorted(few.labels, rows.y)
    assert rows.lines is not None
    examples = Examples(large.X, y, np.ones(len(y), bool), rows.lines, rows.weights)
    found = out_of_fold_estimate(estimator, held_out, replace(few, examples=examples), None)
    if found is None:
        return None
    description = "a random sample of the rows, held out"
    return replace(found, plan=replace(found.plan, method="holdout", description=description))


def _parts(table: OpenTable, few: Dataset, estimator: Any, choice: ModelChoice) -> Partitions:
    converter, workers = deepcopy(few.converter), estimator._workers()
    if choice.scheduler is None:
        return Chunks(workers, partial(_typed_rows, table, converter, few.labels))
    from dask import delayed

    read = delayed([partial(_all_typed_rows, converter, few.labels)], traverse=False)
    return DaskPartitions(workers, [delayed(_read)(read, part) for part in table.split()])


def _typed_rows(
    table: OpenTable, converter: Converter, labels: Array | None
) -> Iterator[TypedRows]:
    """Yield the rows that have a target."""
    for chunk in converter.batches(table):
        y, labelled = converter.targets(chunk)
        weights = converter.weights(chunk, labelled)
        values = chunk.values[[each.name for each in converter.encoding.schema.columns]]
        rows = TypedRows(values, y, np.ones(len(y)) if weights is None else weights, chunk.lines)
        if len(rows := rows if labelled.all() else rows[np.flatnonzero(labelled)]):
            yield rows if labels is None else replace(rows, y=labels[rows.y])


def _all_typed_rows(
    converter: Converter, labels: Array | None, table: OpenTable
) -> TypedRows | None:
    found = list(_typed_rows(table, converter, labels))
    return TypedRows.joined(found) if found else None


def _read(read: list[Any], table: OpenTable) -> TypedRows | None:
    return read[0](table)
