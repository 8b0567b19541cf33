"""Adding the rows of another table to a fitted model."""

import re
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elmwood._core.validation.profile import Profile
from elmwood._models.table.model import TableModel
from elmwood._report.scores import Outcomes
from elmwood._tabular import labels
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._tabular.profiles import cells_of
from elmwood._tabular.table import OpenTable
from elmwood._utils.types import Array
from elmwood._workflow.dataset import count_rows
from elmwood._workflow.estimates import Estimate
from elmwood._workflow.explaining import explain_sample
from elmwood._workflow.fitting import Fitted
from elmwood._workflow.models import add_rows, can_update, settings_of
from elmwood._workflow.plans import Plan
from elmwood._workflow.rows import Converter
from elmwood._workflow.streaming import stream

_SCORED_ROWS = 20_000
_REMEMBERED_TABLES = 1000


def require_updatable(old: TableModel) -> None:
    """Refuse a model that cannot take more rows."""
    if not can_update(old.model):
        raise ValueError(
            f"This {type(old.model).__name__} cannot take more rows. Only a file that fit "
            "--model elm or one-class wrote can: use that, or fit a new one on all the rows."
        )


def require_same_target(old: TableModel, table: OpenTable, target: str | None) -> None:
    """Refuse a --target other than the model's."""
    if target and old.target_ and table.find(target) != table.find(old.target_.name):
        raise ValueError(f"The model's target is {old.target_.name!r}. Leave out --target.")


def update(
    old: TableModel,
    table: OpenTable,
    relabel: Mapping[str, str],
    notes: list[Note],
    forgetting: float | str | None = None,
    verbose: bool = False,
) -> Fitted:
    """Return the model with these rows added. Its encoding and its layer stay as they are."""
    converter = replace(Converter.like(old, relabel), weight=old.weight_)
    n_rows, counts, mean = _count(table, converter)
    report = dict(old.report)
    typed, added = None, counts[""]
    if converter.classes:
        typed, report["class_rows"] = _classes(old, counts, converter, notes)
        converter.classes = tuple(report["class_rows"])
        added = sum(report["class_rows"].values()) - report["rows"]
    if not added:
        raise TableError("No row of the table has a target, so there is nothing to add.")

    estimator, parts, checksum = deepcopy(old.model), [], "0"
    if output := old._predictor.output:  # earlier files hold the intervals beside the estimator
        estimator._predictor = replace(estimator._predictor, output=output)
    if forgetting is not None:
        estimator.set_params(forgetting=forgetting)
    rng = np.random.default_rng(0)
    for examples in stream(table, converter, "Learning", verbose):
        scored = examples[rng.random(len(examples)) < _SCORED_ROWS / added]
        if scored.has_weight:
            parts.append(
                Outcomes.of(old.model, scored.X, scored.y, converter.classes, scored.weights)
            )
        checksum = converter.checksum(examples, checksum)
        add_rows(estimator, examples, typed)
    notes += converter.notes()
    report = with_checksum(report, checksum)

    if threshold := old._predictor.threshold:  # new classes may have moved its own
        positive = converter.classes.index(old.report["threshold"]["positive"])
        threshold = replace(threshold, positive=positive)
    if outcomes := Outcomes.joined(parts) if parts else None:
        plan = Plan("new_rows", "the new rows, before they were added", "rows like the latest")
        report["estimate"] = Estimate(plan, outcomes).report(report, threshold)
        report |= {"latest_estimate": None, "group_estimate": None}
        report.pop("random_estimate", None)
    total = report["rows"] + added
    if typed is None:
        report["target_mean"] += (mean - report["target_mean"]) * added / total
    report |= count_rows(n_rows, added) | {"rows": total, "rows_added": added}
    report["settings"] = settings_of(estimator)
    model = TableModel._around(estimator, converter.encoding, report, old.target_, old.weight_)
    model._profiled(profile_after(old, table, added))
    explain = partial(explain_sample, model, table, report.get("seed", 0))
    return Fitted(model._deciding_by(threshold), outcomes, explain)


def with_checksum(report: dict[str, Any], checksum: str) -> dict[str, Any]:
    """Return a report that knows one more table, or refuse that table as known."""
    if checksum in (earlier := report.get("checksums", [])):
        raise TableError(
            "The model has already learnt a table of just these rows, so nothing was changed. If "
            "they have truly come again, add them in one table with the next rows."
        )
    return report | {"checksums": [*earlier, checksum][-_REMEMBERED_TABLES:]}


def profile_after(old: TableModel, table: OpenTable, n_added: int) -> Profile | None:
    """Add a table's rows to the counts of any profile, in proportion to those that it has."""
    encoding, profile = old._predictor.encoding, old._predictor.profile
    if profile is None:
        return None
    size = int(np.clip(profile.counts[0].sum() * n_added / old.report["rows"], 1, _SCORED_ROWS))
    cells = cells_of(encoding, table.sample(encoding.schema, size).values.get_columns())
    return replace(profile, counts=profile.counts + profile.count(cells))


def _count(table: OpenTable, converter: Converter) -> tuple[int, Counter[str], float]:
    """Read the targets alone: the rows, each label's count ("" for numbers), and their mean."""
    assert converter.target is not None
    n_rows, total, counts = 0, 0.0, Counter[str]()
    encoding = replace(converter.encoding, schema=replace(converter.encoding.schema, columns=()))
    alone = replace(converter, encoding=encoding, weight=None)
    for chunk in alone.batches(table):
        n_rows += len(chunk.lines)
        if converter.classes:
            spelled = chunk.exact[converter.target.name]
            counts += labels.tally(labels.relabelled(spelled, converter.relabel))
            labels.require_few_spellings(converter.target.name, len(counts))
        else:
            y, labelled = alone.targets(chunk)
            counts[""] += int(labelled.sum())
            total += float(y[labelled].sum())
    return n_rows, counts, total / max(counts[""], 1)


def _classes(
    old: TableModel, counts: Counter[str], converter: Converter, notes: list[Note]
) -> tuple[Array, dict[str, Any]]:
    assert old.target_ is not None
    kind = labels.typed_labels(converter.classes).dtype.kind
    sizes, unknown = Counter(old.report["class_rows"]), Counter[str]()
    places = labels.positions_of(list(counts), converter.classes, old.target_.missing)
    for (spelling, count), place in zip(counts.items(), places, strict=True):
        if place == labels.UNKNOWN:
            unknown[spelling] = count
        elif place != labels.MISSING:
            sizes[converter.classes[place]] += count
    if remedy := labels.mismatch_remedy(unknown, converter.classes, guess=False):
        raise TableError(f"The labels {listed(unknown)} look like the model's own. Use {remedy}")
    if new := labels.learn_classes(unknown, (), False, notes):
        notes.append(Note(f"New classes were added: {listed(new)}.", warning=True))
    for name, count in new.items():  # among classes spelled 0.0 and 1.0, a new 2 is 2.0
        whole = re.fullmatch(r"(-?\d+)(\.0)?", name) if kind != "U" else None
        sizes[whole[1] + ".0" * (kind == "f") if whole else name] += count
    labels.require_few_classes(old.target_.name, len(sizes))
    typed = labels.typed_labels(list(sizes))
    if typed.dtype.kind != kind:
        raise TableError(
            f"The model's classes are numbers, such as {converter.classes[0]}, but the table has "
            f"{listed(new)}. Rename them with --relabel OLD=NEW."
        )
    return typed, {name: sizes[name] for name in labels.spellings_of(typed)}
