"""Picking rows of a table with the Markov chain."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from elmwood._models.elm.estimators import ELMClassifier, ELMRegressor
from elmwood._models.markov.sampler import MarkovSampler
from elmwood._report.wording import grid
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.text import printable
from elmwood._workflow.dataset import Roles, infer_schema, load
from elmwood._workflow.models import as_parameters, check_shares, targets_of

_MOST_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Picked:
    """The rows in the chain's order, as they are spelled and with their numbers and dates read."""

    spelled: pl.DataFrame
    typed: pl.DataFrame
    separator: str | None
    sampler: MarkovSampler
    facts: dict[str, Any]
    class_rows: dict[str, int]  # in the sample; empty for a regression


def pick_rows(table: OpenTable, roles: Roles, options: dict[str, Any], notes: list[Note]) -> Picked:
    """Run the chain over the rows that have a target. Every column is kept, used or not."""
    roles = roles.found_in(table)
    schema = infer_schema(table, roles)
    wanted = {column.name for column in schema.columns} | set(roles.drop)
    names = [name for name in table.names if name in wanted]
    data = load(table, schema, replace(roles, keep=names), notes)
    check_shares(options, data.labels is not None)
    if options["keep_shares"] is None:
        options = options | {"keep_shares": data.labels is not None and not options.get("balance")}
    pilot = ELMRegressor() if data.labels is None else ELMClassifier()
    sampler = MarkovSampler(estimator=pilot, **as_parameters(options))
    sampler.fit(data.examples.X, targets_of(data.examples, data.labels))
    chunk = data.chunk.take(sampler.sample_indices_)
    spelled = chunk.exact[names]
    labels = roles.target if data.labels is not None else None
    read = [
        column for column in chunk.values if column.dtype != pl.String and column.name != labels
    ]
    class_rows = {}
    if classes := data.facts.get("class_rows"):
        counts = np.bincount(data.examples.y[sampler.sample_indices_], minlength=len(classes))
        class_rows = dict(zip(classes, counts.tolist(), strict=True))
    typed = spelled.with_columns(read)
    return Picked(spelled, typed, schema.separator, sampler, data.facts, class_rows)


def share_lines(picked: Picked) -> list[str]:
    """Say what share of the table each class has, and what share of the sample."""
    if not picked.class_rows:
        return []
    names = list(picked.class_rows)
    counts = np.array([[picked.facts["class_rows"][n], picked.class_rows[n]] for n in names])
    shares = counts / counts.sum(axis=0)
    before, after = shares.T
    shown = np.sort(np.argsort(-abs(after - before), kind="stable")[:_MOST_CLASSES])
    rows = [[printable(names[k]), *map(_per_cent, shares[k])] for k in shown]
    lines = grid([["class", "table", "sample"], *rows])
    if rest := len(names) - len(shown):
        lines.append(f"  and {rest:,} more, whose shares moved less")
    # A class that lost a tenth of its rows, and more than a uniform sample would by chance.
    expected = before * counts[:, 1].sum()
    thinned = expected - counts[:, 1] > np.maximum(expected / 10, 3 * np.sqrt(expected))
    if thinned.any() and not picked.sampler.balance:
        lines.append(
            "The chain changed the classes' shares. To keep them, leave out --no-keep-shares."
        )
    return lines


def _per_cent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
