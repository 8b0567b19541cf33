"""Matching a table's columns to a model that was saved from Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from elmwood._core.estimator.predictor import Predictor
from elmwood._core.estimator.stages import steps_of
from elmwood._models.table.model import TableModel
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.schema import ColumnType, Schema
from elmwood._tabular.table import OpenTable
from elmwood._utils.types import Array, Table


@dataclass(frozen=True, eq=False)
class Passthrough:
    """Stands in for an `Encoding`, where the estimator takes the typed columns themselves."""

    schema: Schema
    names: Sequence[str] | None  # the estimator's own for them, if it has any
    raw: bool  # whether it encodes text, dates and missing values

    @property
    def sources(self) -> Array:
        return np.arange(len(self.schema.columns))

    def hand_over(self, values: list[pl.Series], lines: Array) -> Table:
        """Return the columns as the estimator was fitted on them."""
        for cells in () if self.raw else values:
            if cells.has_nulls():
                line = lines[cells.is_null().arg_max()]
                raise TableError(
                    f"Column {cells.name!r} has no value at line {line:,}, which this model needs. "
                    "Fill it in, or fit a pipeline that starts with TableEncoder."
                )
        if self.names is None:
            return pl.DataFrame(values) if self.raw else pl.DataFrame(values).to_numpy()
        return pl.DataFrame(dict(zip(self.names, values, strict=True)))


def file_schema(model: Any) -> Schema | None:
    """Return the schema of the file that a model learnt from, if the command made it."""
    return model.schema if isinstance(model, TableModel) and model.report else None


def for_table(model: Any, table: OpenTable, others: Sequence[str]) -> TableModel:
    """Return a model that reads this table: by name if both have names, and else by position.

    `others` are the table's columns that have another use, the target first.
    """
    if file_schema(model):
        return model
    if hasattr(model, "backtest"):
        raise ValueError("This model is a forecaster. Use it with elmwood forecast --load.")
    first: Any = next(steps_of(model), None)
    has_output = hasattr(model, "predict") or hasattr(model, "transform")
    if not (hasattr(first, "n_features_in_") and has_output):
        raise ValueError(
            f"This {type(model).__name__} is not fitted, or gives no output for a row."
        )
    encoding, given = first._predictor.encoding, getattr(first, "feature_names_in_", None)
    unnamed = encoding.names if encoding else [f"x{k}" for k in range(first.n_features_in_)]
    names = list(unnamed if given is None else given)
    labels = [str(k) for k in range(len(names))]
    if given is not None and table.has_header:
        found = names
    elif encoding and encoding.schema.numbered and set(labels) <= set(table.names):
        found = labels
    else:
        found = _by_position(table, len(names), others)
    types = {name: ColumnType(name, "text" if encoding else "number") for name in names}
    if encoding:  # by name, it needs only the columns that it uses
        used = {each.name: each for each in encoding.schema.columns}
        types = types | used if given is None else used
    columns = tuple(
        replace(types[n], name=f) for n, f in zip(names, found, strict=True) if n in types
    )
    schema = Schema(columns, table.names, None, table.has_header, None)
    wrapped = TableModel(model, schema)
    passthrough = Passthrough(schema, None if given is None else list(types), bool(encoding))
    wrapped._predictor = Predictor(encoding=passthrough, inner=model)
    wrapped.n_features_in_ = len(names)
    wrapped.report, wrapped.target_ = {}, None
    return wrapped


def _by_position(table: OpenTable, count: int, others: Sequence[str]) -> list[str]:
    names = list(table.names)
    for name in others:
        if len(names) > count and name in names:
            names.remove(name)
    if len(names) != count:
        raise TableError(
            f"The model takes {count:,} columns by position, since it or the table has no names "
            f"for them, but the table has {len(names):,}: {listed(names, 12)}. Name any other "
            "with --keep, --target or, for check, --drop."
        )
    return names
