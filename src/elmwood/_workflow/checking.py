"""Comparing a table with the rows that a model learnt from."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from elmwood._report.check import Drift, check_columns, check_matrix, require_profile, rows_to_check
from elmwood._tabular.names import locate
from elmwood._tabular.table import OpenTable
from elmwood._workflow.python_models import for_table


def check_table(model: Any, table: OpenTable, others: Sequence[str]) -> Drift:
    """Check a uniform sample of a table's rows. The `others` are not among its inputs."""
    encoding = require_profile(model)._predictor.encoding
    schema = for_table(model, table, others)._predictor.encoding.schema
    locate([each.name for each in schema.columns], table.names)  # an absent column is no drift
    size = rows_to_check(len(schema.columns))
    chunks = table.chunks(replace(schema, columns=()), table.names[:1])
    n_rows = sum(len(each.lines) for each in chunks)
    if encoding is None:
        return check_matrix(model, table.sample(schema, size).values.to_numpy(), n_rows)
    # By position, a model from Python has been given its dropped columns too.
    given = encoding.columns if len(schema.columns) > len(encoding.used) else encoding.used
    types = dict(zip((each.name for each in given), schema.columns, strict=True))

    def read(wanted: Collection[str]) -> list[pl.Series]:
        some = replace(schema, columns=tuple(types[name] for name in wanted))
        return table.sample(some, size).values.get_columns()

    return check_columns(model, read, n_rows)
