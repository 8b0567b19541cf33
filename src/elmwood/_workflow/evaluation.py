"""Scoring a fitted model on a table whose targets are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from elmwood import plot
from elmwood._core.calibration.thresholds import Threshold
from elmwood._models.table.model import TableModel
from elmwood._report.evaluation import Evaluation, scores_of, unknown_labels
from elmwood._report.scores import Outcomes, score_intervals
from elmwood._report.terms import terms_of
from elmwood._tabular.labels import mismatch_remedy, require_few_spellings
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._tabular.schema import ColumnType
from elmwood._tabular.table import OpenTable
from elmwood._utils.rows import naming_lines
from elmwood._utils.text import printable
from elmwood._utils.types import Array, Table
from elmwood._workflow.explaining import explain_sample
from elmwood._workflow.prediction import Wanted, n_targets, require_intervals
from elmwood._workflow.rows import Converter
from elmwood.plot._scores import lift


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
    source: str,
) -> list[Evaluation]:
    """Score each output against its column of `targets`, by default the one learnt from."""
    if model.task == "embedding":
        raise ValueError("This model is an embedding, so there is nothing to score. Use predict.")
    if model.task == "novelty":
        raise ValueError("This model has no target, so there is nothing to score. Use predict.")
    targets, count = targets or [each.name for each in [model.target_] if each], n_targets(model)
    if len(targets) != (count or 1):
        needed = f"{count} columns, with commas between" if (count or 1) > 1 else "column"
        raise ValueError(f"Name the true {needed} with --target, among {listed(table.names, 20)}.")
    if wanted.coverage is not None:
        require_intervals(model)
    explain, terms = partial(explain_sample, model, table, 0), partial(terms_of, model)
    results = []
    for k, name in enumerate(targets):
        converter = Converter.like(model, relabel)
        converter.target = replace(model.target_ or ColumnType(name, "number"), name=name)
        if count and converter.classes:
            converter.classes = ("0", "1")
        inner = _OneOutput(model.model, k) if count else model.model
        scores, outcomes = _evaluate(model, inner, converter, name, table, notes, wanted)
        results.append(Evaluation(scores, outcomes, explain, source, terms))
    return results


def draw(result: Evaluation, threshold: Threshold | None, axes: Any) -> None:
    """Draw the confusion matrix, or predicted against actual values: of amounts, by decile."""
    found, names = result._outcomes, np.array(list(result.scores.get("classes", ())))
    if len(names):
        known, chosen = found.truth >= 0, found.chosen(threshold)
        plot.confusion_matrix(names[found.truth[known]], names[chosen[known]], ax=axes)
    elif deciles := result.scores.get("deciles"):
        lift(deciles, axes)
        axes.set_title(f"Gini {result.scores['gini']:.3f}")
    else:
        plot.predicted_against_actual(found.truth, found.predicted, ax=axes)
    axes.set_title(f"{printable(result.scores['target'])}: {axes.get_title()}", parse_math=False)


def _evaluate(
    model: TableModel,
    inner: Any,
    converter: Converter,
    name: str,
    table: OpenTable,
    notes: list[Note],
    wanted: Wanted,
) -> tuple[dict[str, Any], Outcomes]:
    n_rows, parts, ends = 0, [], []
    for chunk in converter.batches(table):
        examples = converter.examples(chunk)
        n_rows += len(examples)
        require_few_spellings(name, len(converter.unknown_labels))
        if examples.labelled.any():
            examples = examples[examples.labelled]
            with naming_lines(examples.lines):
                parts.append(Outcomes.of(inner, examples.X, examples.y, converter.classes, None))
            if wanted.coverage is not None:
                found = model._interval(examples.X, wanted.coverage)
                ends.append(found[:, inner.place] if found.ndim == 3 else found)
    if not parts:
        raise TableError(f"No row has a value of {name!r} to compare with. Use predict.")
    outcomes, classes = Outcomes.joined(parts), converter.classes
    _check_labels(converter.unknown_labels, classes, len(outcomes.truth), notes)
    notes += converter.notes()
    scores = scores_of(model, name, outcomes, classes, wanted.threshold, converter.unknown_labels)
    scores["rows_without_target"] = n_rows - len(outcomes.truth)
    if wanted.coverage is not None:
        scores["interval"] = score_intervals(outcomes, np.concatenate(ends), wanted.coverage)
    return scores, outcomes


def _check_labels(
    unknown: Counter[str], classes: Sequence[str], n_rows: int, notes: list[Note]
) -> None:
    if not unknown:
        return
    found = unknown_labels(unknown, classes, n_rows)
    remedy = mismatch_remedy(unknown, classes, guess=True) or "--relabel OLD=NEW"
    advice = f"If they are the same classes, use {remedy}"
    if unknown.total() > n_rows / 2:
        raise TableError(f"{found} {advice}")
    notes.append(Note(f"{found} They count as errors. {advice}", warning=True))
