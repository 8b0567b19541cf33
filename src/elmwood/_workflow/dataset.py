"""Reading a table to learn from: which column does what, and how each is encoded."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elmwood._core.calibration.intervals import Intervals
from elmwood._models.table.model import TableModel
from elmwood._models.table.outlying_targets import outlying_targets, set_aside_message
from elmwood._tabular import labels
from elmwood._tabular.encoding import Encoding, Learning
from elmwood._tabular.names import TableError, fold, listed
from elmwood._tabular.options import Note
from elmwood._tabular.profiles import profile_of_values
from elmwood._tabular.schema import ColumnType, Schema
from elmwood._tabular.table import Chunk, OpenTable
from elmwood._utils.types import Array
from elmwood._workflow.rows import Converter, Examples
from elmwood._workflow.task import choose_task


@dataclass(frozen=True)
class Roles:
    """What the user said of the columns."""

    target: str | None = None
    task: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    exposure: str | None = None
    time: str | None = None
    group: str | None = None
    keep: Sequence[str] = ()
    relabel: Mapping[str, str] = field(default_factory=dict)
    case_sensitive: bool = False
    independent: bool = False  # whether new rows will have the same dates and groups

    def found_in(self, table: OpenTable) -> "Roles":
        """Return these roles with each column spelled as the table spells it."""
        single = {k: getattr(self, k) for k in ("target", "weight", "exposure", "time", "group")}
        names: dict[str, Any] = {k: None if v is None else table.find(v) for k, v in single.items()}
        names |= {k: find_all(table, getattr(self, k)) for k in ("drop", "categorical", "keep")}
        roles = replace(self, **names)
        if roles.target and roles.target in (*roles.drop, roles.weight, roles.time, roles.group):
            raise TableError(
                f"{roles.target!r} is the target, so it cannot also be given to --drop, --weight, "
                "--time or --group."
            )
        if roles.exposure in roles.not_inputs:
            raise TableError(f"{roles.exposure!r} is the exposure, so it can have no other role.")
        if roles.target in roles.categorical and not roles.task:
            return replace(roles, task="classification")
        return roles

    @property
    def not_inputs(self) -> dict[str, str]:
        """The columns that a model must not learn from, each with the reason."""
        reasons = dict.fromkeys(self.drop, "dropped, as asked")
        others = {self.group: "groups the rows", self.weight: "weights the rows"}
        return reasons | {k: v for k, v in (others | {self.target: "the target"}).items() if k}


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table, or a sample of a large one, ready to learn from.

    `labels` are the classes as a model holds them, and `facts` begin the model's report.
    """

    converter: Converter
    chunk: Chunk
    examples: Examples
    labels: Array | None
    facts: dict[str, Any]

    def take(self, rows: Array) -> "Dataset":
        """Return these of its rows."""
        return replace(self, chunk=self.chunk.take(rows), examples=self.examples[rows])

    def packed(
        self, fitted: Any, intervals: Intervals | None = None, **findings: Any
    ) -> TableModel:
        """Return a model that was fitted to these examples, made to take raw columns."""
        parts, report = self.converter, self.facts | findings
        profile = profile_of_values(parts.encoding, self.chunk.values, self.examples.weights)
        return TableModel._around(
            fitted, parts.encoding, report, parts.target, parts.weight, intervals
        )._profiled(profile)


def find_all(table: OpenTable, wanted: Iterable[str]) -> tuple[str, ...]:
    """Find columns that were given one at a time, or with commas between them."""
    known = set(map(fold, table.names))
    parts = (
        part for each in wanted for part in ([each] if fold(each) in known else each.split(","))
    )
    return tuple(dict.fromkeys(table.find(part.strip()) for part in parts))


def infer_schema(table: OpenTable, roles: Roles) -> Schema:
    """Go through the table once, to work out how to read the columns that have a use."""
    needed = (roles.weight, roles.time)
    unread = [name for name in (*roles.drop, roles.group) if name and name not in needed]
    amounts = roles.target if roles.task == "regression" else None
    text = [*roles.categorical, *(name for name in table.categorical if name != amounts)]
    if roles.target and (roles.task == "classification" or roles.relabel):
        text.append(roles.target)
    return table.learn(roles.target, unread, [name for name in text if name not in needed])


def load(
    table: OpenTable,
    schema: Schema,
    roles: Roles,
    notes: list[Note],
    *,
    unlabelled: bool = False,
    minus_one: bool = False,
    most: int | None = None,
    seed: int = 0,
    detailed: bool = False,
    store_rows: bool = False,
) -> Dataset:
    """Read and encode every row, or a sample of at `most` so many.

    Rows with no target are left out, unless the model can use `unlabelled` ones, which
    `minus_one` may mark.
    """
    exact = [name for name in (roles.target, roles.group, *roles.keep) if name]
    chunk = table.sample(schema, most, exact, seed) if most else table.read(schema, exact)
    columns = {column.name: column for column in schema.columns}
    facts: dict[str, Any] = {"task": "embedding", "target": roles.target, "rows": table.n_rows}
    target, typed = None, None
    if roles.target:
        if roles.target not in columns:
            raise TableError(f"The target {roles.target!r} is empty. Choose another --target.")
        spelled = labels.relabelled(chunk.exact[roles.target], roles.relabel)
        task, reason = choose_task(chunk.values[roles.target], spelled, roles.task)
        target = columns[roles.target]
        facts |= {"task": task, "task_reason": reason}
        if task == "classification":
            counts = count_labels(table, schema, target, roles) if most else labels.tally(spelled)
            if minus_one:
                target = _without_minus_one(target, counts, table.n_rows, notes)
            sizes = _classes(counts, target, roles, notes)
            typed = labels.typed_labels(list(sizes))
            facts["class_rows"] = {name: sizes[name] for name in labels.spellings_of(typed)}

    # The encoding is learnt below, once it is known which rows count.
    converter = Converter(
        None,
        target,
        tuple(facts.get("class_rows", ())),
        roles.relabel,
        _column_of(columns, roles.weight, "--weight", ["number"]),
        _column_of(columns, roles.time, "--time", ["date", "time", "number"]),
        roles.group,
    )
    if target:
        y, labelled = converter.targets(chunk)
        facts |= count_rows(table.n_rows, round(labelled.mean() * table.n_rows), unlabelled)
        if typed is None:
            facts["target_mean"] = float(y[labelled].mean())
        if not (unlabelled or labelled.all()):
            chunk = chunk.take(np.flatnonzero(labelled))
    declared = [name for name in table.categorical if name != roles.time]
    weights = converter.weights(chunk, np.ones(len(chunk.lines), bool))
    share = min(most / table.n_rows, 1.0) if most else 1.0
    how = Learning(detailed, store_rows, weights, declared, roles.exposure, share)
    converter.encoding = _learn_encoding(schema, chunk, roles, how)
    facts["columns"] = describe_columns(table, schema, converter, roles)
    return Dataset(converter, chunk, converter.examples(chunk), typed, facts)


def without_outlying_targets(data: Dataset, notes: list[Note]) -> Dataset:
    """Leave out the rows whose amounts are mistakes, and say so."""
    examples = data.examples
    if not len(rows := outlying_targets(examples.X, examples.y, examples.weights)):
        return data
    first = f"line {examples.lines[rows[0]]:,}"
    notes.append(Note(set_aside_message(examples.y, rows, first), warning=True))
    data = data.take(kept := np.delete(np.arange(len(examples)), rows))
    facts = data.facts | {"rows": len(kept), "target_mean": float(data.examples.y.mean())}
    return replace(data, facts=facts)


def count_rows(n_rows: int, n_labelled: int, unlabelled: bool = False) -> dict[str, int]:
    """Report the rows that are learnt from, and those that have no target."""
    return {
        "rows": n_rows if unlabelled else n_labelled,
        "rows_without_target": n_rows - n_labelled,
    }


def count_labels(
    table: OpenTable, schema: Schema, target: ColumnType, roles: Roles
) -> Counter[str]:
    """Count the labels of a table too large to hold, where a sample might miss a class."""
    counts: Counter[str] = Counter()
    for chunk in table.chunks(replace(schema, columns=()), [target.name]):
        counts += labels.tally(labels.relabelled(chunk.exact[target.name], roles.relabel))
        labels.require_few_spellings(target.name, len(counts))
    return counts


def _without_minus_one(
    target: ColumnType, counts: Counter[str], n_rows: int, notes: list[Note]
) -> ColumnType:
    """Take -1 for no label, as scikit-learn does, unless it is plainly one of the classes."""
    sizes = labels.learn_classes(counts, target.missing, False, [])
    if (place := labels.positions_of(["-1"], list(sizes))[0]) < 0 or len(sizes) < 3:
        return target
    spelling = list(sizes)[place]
    if labels.are_numbers(list(sizes)) and sum(sizes.values()) < n_rows:  # others have no label
        text = f"{spelling} counts as a class. If it means no label, use --relabel={spelling}=."
        notes.append(Note(text, warning=True))
        return target
    text = (
        f"{sizes[spelling]:,} rows marked {spelling} count as having no label. If it is a class, "
        f"rename it with --relabel={spelling}=NAME."
    )
    notes.append(Note(text, warning=True))
    return replace(target, missing=(*target.missing, "-1"))


def _classes(
    counts: Counter[str], target: ColumnType, roles: Roles, notes: list[Note]
) -> dict[str, int]:
    labels.require_few_spellings(target.name, len(counts))
    sizes = labels.learn_classes(counts, target.missing, roles.case_sensitive, notes)
    labels.require_few_classes(target.name, len(sizes))
    if len(sizes) < 2:
        raise TableError(
            f"The target {target.name!r} needs two classes, but missing values aside it has only "
            f"{listed(sizes) or 'none'}. Check --target, --missing and --case-sensitive."
        )
    return sizes


def _column_of(
    columns: dict[str, ColumnType], name: str | None, flag: str, kinds: list[str]
) -> ColumnType | None:
    if name is not None and (name not in columns or columns[name].kind not in kinds):
        wanted = " or ".join(f"{kind}s" for kind in kinds)
        raise TableError(f"{flag} needs a column of {wanted}, and {name!r} is not one.")
    return None if name is None else columns[name]


def _learn_encoding(schema: Schema, chunk: Chunk, roles: Roles, how: Learning) -> Encoding:
    others = roles.not_inputs
    if not (inputs := tuple(column for column in schema.columns if column.name not in others)):
        raise TableError(
            "The table has no column left to learn from. If it should have more, check --sep."
        )
    values = (chunk.values[column.name] for column in inputs)
    categorical = [*roles.categorical, *how.declared]
    return Encoding.learn(replace(schema, columns=inputs), values, categorical, how)


def describe_columns(
    table: OpenTable, schema: Schema, converter: Converter, roles: Roles
) -> dict[str, str]:
    """Say in one line how each column is read, or why it is not."""
    described = converter.encoding.describe() | roles.not_inputs
    for column in schema.columns:
        if details := column.describe().partition(", ")[2]:
            described[column.name] += f" ({details})"
    return {name: described[name] for name in table.names if name in described}
