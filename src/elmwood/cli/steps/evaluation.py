"""Scoring a fitted model on a table whose targets are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from elmwood._models.table.model import TableModel
from elmwood._models.table.raw import threshold_report
from elmwood._tabular.labels import mismatch_remedy, require_few_spellings
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._tabular.schema import ColumnType
from elmwood._tabular.table import OpenTable
from elmwood._utils.types import Array, Table
from elmwood.cli.steps.dataset import count_rows
from elmwood.cli.steps.prediction import Wanted, n_targets, require_intervals
from elmwood.cli.steps.rows import Converter
from elmwood.cli.steps.scores import Outcomes, score, score_intervals


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores, and the true and predicted targets as a picture needs them."""

    report: dict[str, Any]
    outcomes: Outcomes
    truth: Array
    predicted: Array


@dataclass(frozen=True)
class _OneOutput:
    """One column of a model of several targets or labels."""

    model: Any
    place: int
    classes_ = np.array([0, 1])

    def predict(self, X: Table) -> Array:
        return self.model.predict(X)[:, self.place]

    def predict_proba(self, X: Table) -> Array:
        present = self.model.predict_proba(X)[:, self.place]
        return np.column_stack([1 - present, present])


def evaluate(
    model: TableModel,
    table: OpenTable,
    notes: list[Note],
    targets: Sequence[str],
    relabel: Mapping[str, str],
    wanted: Wanted,
) -> list[Evaluation]:
    """Score each output against its column of `targets`, by default the one learnt from."""
    if model.task == "embedding":
        raise ValueError("This model is an embedding, so there is nothing to score. Use predict.")
    targets, count = targets or [each.name for each in [model.target_] if each], n_targets(model)
    if len(targets) != (count or 1):
        needed = f"{count} columns, with commas between" if (count or 1) > 1 else "column"
        raise ValueError(f"Name the true {needed} with --target, among {listed(table.names, 20)}.")
    if wanted.coverage is not None:
        require_intervals(model)
    results = []
    for k, name in enumerate(targets):
        converter = Converter.like(model, relabel)
        converter.target = replace(model.target_ or ColumnType(name, "number"), name=name)
        if count and converter.classes:
            converter.classes = ("0", "1")
        inner = _OneOutput(model.model, k) if count else model.model
        results.append(_evaluate(model, inner, converter, name, table, notes, wanted))
    return results


def _evaluate(
    model: TableModel,
    inner: Any,
    converter: Converter,
    name: str,
    table: OpenTable,
    notes: list[Note],
    wanted: Wanted,
) -> Evaluation:
    n_rows, parts, ends = 0, [], []
    for chunk in converter.batches(table):
        examples = converter.examples(chunk)
        n_rows += len(examples)
        require_few_spellings(name, len(converter.unknown_labels))
        if examples.labelled.any():
            examples = examples[examples.labelled]
            parts.append(Outcomes.of(inner, examples, converter.classes))
            if wanted.coverage is not None:
                found = model._interval(examples.X, wanted.coverage)
                ends.append(found[:, inner.place] if found.ndim == 3 else found)
    if not parts:
        raise TableError(f"No row has a value of {name!r} to compare with. Use predict.")
    outcomes, classes = Outcomes.joined(parts), converter.classes
    _check_labels(converter.unknown_labels, classes, len(outcomes.truth), notes)
    notes += converter.notes()

    report: dict[str, Any] = {"task": model.task, "target": name}
    report |= count_rows(n_rows, len(outcomes.truth))
    # A model from Python has kept no baseline, so that is this table's own mean or commonest class.
    sizes = {each: np.sum(outcomes.truth == k) for k, each in enumerate(classes)}
    facts = model.report or {"target_mean": float(outcomes.truth.mean()), "class_rows": sizes}
    report |= score(outcomes, facts, wanted.threshold) | threshold_report(model, wanted.threshold)
    if wanted.coverage is not None:
        report["interval"] = score_intervals(outcomes, np.concatenate(ends), wanted.coverage)
    if not classes:
        return Evaluation(report, outcomes, outcomes.truth, outcomes.predicted)
    chosen = outcomes.chosen(wanted.threshold)
    known, names = outcomes.truth >= 0, np.array(classes)
    counts = confusion_matrix(outcomes.truth, chosen, labels=np.arange(len(classes)))
    report |= {"confusion": counts.tolist(), "unknown_labels": dict(converter.unknown_labels)}
    return Evaluation(report, outcomes, names[outcomes.truth[known]], names[chosen[known]])


def _check_labels(
    unknown: Counter[str], classes: Sequence[str], n_rows: int, notes: list[Note]
) -> None:
    if not unknown:
        return
    found = (
        f"{unknown.total():,} of {n_rows:,} rows have labels that the model does not know: "
        f"{listed(sorted(unknown))}. Its classes are {listed(classes)}."
    )
    remedy = mismatch_remedy(unknown, classes, guess=True) or "--relabel OLD=NEW"
    advice = f"If they are the same classes, use {remedy}"
    if unknown.total() > n_rows / 2:
        raise TableError(f"{found} {advice}")
    notes.append(Note(f"{found} They count as errors. {advice}", warning=True))
