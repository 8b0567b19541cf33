"""Picking rows of a table with the Markov chain."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from elmwood._models.elm.estimators import ELMClassifier, ELMRegressor
from elmwood._models.markov.sampler import MarkovSampler
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood.cli.steps.dataset import Roles, infer_schema, load
from elmwood.cli.steps.models import as_parameters, targets_of


@dataclass(frozen=True, eq=False)
class Picked:
    """The rows in the chain's order, as they are spelled and with their numbers and dates read."""

    spelled: pl.DataFrame
    typed: pl.DataFrame
    separator: str | None
    sampler: MarkovSampler
    facts: dict[str, Any]


def pick_rows(table: OpenTable, roles: Roles, options: dict[str, Any], notes: list[Note]) -> Picked:
    """Run the chain over the rows that have a target. Every column is kept, used or not."""
    roles = roles.found_in(table)
    schema = infer_schema(table, roles)
    wanted = {column.name for column in schema.columns} | set(roles.drop)
    names = [name for name in table.names if name in wanted]
    data = load(table, schema, replace(roles, keep=names), notes)
    pilot = ELMRegressor() if data.labels is None else ELMClassifier()
    sampler = MarkovSampler(estimator=pilot, **as_parameters(options))
    sampler.fit(data.examples.X, targets_of(data.examples, data.labels))
    chunk = data.chunk.take(sampler.sample_indices_)
    spelled = chunk.exact[names]
    labels = roles.target if data.labels is not None else None
    read = [
        column for column in chunk.values if column.dtype != pl.String and column.name != labels
    ]
    return Picked(spelled, spelled.with_columns(read), schema.separator, sampler, data.facts)
