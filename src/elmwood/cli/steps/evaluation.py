"""Scoring a fitted model on a table whose targets are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from elmwood._io.tables.reader import OpenTable
from elmwood._models.table.model import TableModel
from elmwood._tabular.labels import mismatch_remedy, require_few_classes
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._utils.types import Array
from elmwood.cli.steps.dataset import count_rows
from elmwood.cli.steps.prediction import Threshold
from elmwood.cli.steps.rows import Converter
from elmwood.cli.steps.scores import Outcomes, score


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores, and the true and predicted targets as a picture needs them."""

    report: dict[str, Any]
    truth: Array
    predicted: Array


def evaluate(
    model: TableModel,
    table: OpenTable,
    notes: list[Note],
    *,
    target: str | None = None,
    relabel: Mapping[str, str] | None = None,
    threshold: Threshold | None = None,
) -> Evaluation:
    """Score every row that has a target. `target` names its column, if that differs here."""
    if model.target is None or model.task == "embedding":
        raise ValueError("This model is an embedding, so there is nothing to score. Use predict.")
    converter = Converter.like(model, relabel or {})
    name = model.target.name if target is None else table.find(target)
    converter.target = replace(model.target, column=replace(model.target.column, name=name))
    n_rows, parts = 0, []
    for chunk in converter.batches(table):
        examples = converter.examples(chunk)
        n_rows += len(examples)
        require_few_classes(name, len(converter.unknown_labels) // 10)
        if examples.labelled.any():
            parts.append(Outcomes.of(model.model, examples[examples.labelled], converter.classes))
    if not parts:
        raise TableError(f"No row has a value of {name!r} to compare with. Use predict.")
    outcomes, classes = Outcomes.joined(parts), converter.classes
    _check_labels(converter.unknown_labels, classes, len(outcomes.truth), notes)
    notes += converter.notes()

    report: dict[str, Any] = {"task": model.task, "target": name}
    report |= count_rows(n_rows, len(outcomes.truth))
    if not classes:
        return Evaluation(
            report | score(outcomes, model.report), outcomes.truth, outcomes.predicted
        )
    chosen = threshold.choose(outcomes.predicted) if threshold else outcomes.predicted.argmax(1)
    report |= score(outcomes, model.report, chosen)
    known, names = outcomes.truth >= 0, np.array(classes)
    counts = confusion_matrix(outcomes.truth, chosen, labels=np.arange(len(classes)))
    report |= {"confusion": counts.tolist(), "unknown_labels": dict(converter.unknown_labels)}
    return Evaluation(report, names[outcomes.truth[known]], names[chosen[known]])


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
