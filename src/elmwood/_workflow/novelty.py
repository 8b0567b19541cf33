"""From an open table with no target to a model that finds strange rows."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from elmwood import __version__
from elmwood._models.table.large import encoding_rows
from elmwood._models.table.model import TableModel
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.progress import track
from elmwood._workflow.dataset import Roles, infer_schema, load
from elmwood._workflow.models import ModelChoice, silenced, train
from elmwood._workflow.rows import Converter, Examples
from elmwood._workflow.updating import profile_after, with_checksum


def fit_novelty(
    table: OpenTable, roles: Roles, choice: ModelChoice, notes: list[Note]
) -> TableModel:
    """Learn from every row. A uniform sample gives the encoding and the scales."""
    schema = infer_schema(table, roles := roles.found_in(table))
    most = encoding_rows(len(schema.columns))
    data = load(
        table, schema, roles, notes, most=most, seed=choice.seed, store_rows=choice.store_rows
    )
    converter, estimator = data.converter, choice.build(None, None)
    train(estimator, data.examples, None, converter.encoding)
    checksum = converter.checksum(data.examples)
    silenced(estimator, choice.jobs)
    for examples in _batches(table, converter, choice.verbose) if table.n_rows > most else ():
        if len(others := examples[~np.isin(examples.lines, data.examples.lines)]):
            estimator.partial_fit(others.X)
            checksum = converter.checksum(others, checksum)
    return data.packed(
        silenced(estimator),
        task="novelty",
        model=choice.name,
        **_facts(estimator),
        checksums=[checksum],
        read_in_chunks=table.n_rows > most,
        seed=choice.seed,
        version=__version__,
    )


def update_novelty(
    old: TableModel, table: OpenTable, notes: list[Note], verbose: bool
) -> TableModel:
    """Return the model with a table's rows added."""
    converter, estimator = Converter.of_inputs(old), deepcopy(old.model)
    checksum, added = "0", 0
    for examples in _batches(table, converter, verbose):
        estimator.partial_fit(examples.X)
        checksum, added = converter.checksum(examples, checksum), added + len(examples)
    notes += converter.notes()
    report = with_checksum(old.report, checksum) | _facts(estimator)
    report |= {"rows": report["rows"] + added, "rows_added": added}
    model = TableModel._around(estimator, converter.encoding, report)
    return model._profiled(profile_after(old, table, added))


def _batches(table: OpenTable, converter: Converter, shown: bool) -> Iterator[Examples]:
    return map(converter.examples, track(converter.batches(table), "Learning", None, shown))


def _facts(estimator: Any) -> dict[str, Any]:
    settings = {"neurons": estimator._function.features.counts[0]}
    return {"settings": settings, "false_alarm_rate": estimator.false_alarm_rate_}
