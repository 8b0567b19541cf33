"""A model's answers for each row of a table, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.estimator.stages import steps_of
from elmwood._models.table.model import TableModel
from elmwood._report.evaluation import own_threshold
from elmwood._tabular.labels import position_of, spellings_of
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.ahead import read_ahead
from elmwood._utils.rows import naming_lines
from elmwood._utils.types import Array, Table
from elmwood._workflow.dataset import find_all
from elmwood._workflow.rows import Converter

Answers = dict[str, Any]  # arrays or series


def threshold_for(model: TableModel, level: float | None, positive: str | None) -> Threshold | None:
    """Return the threshold of the two flags. The model's own fills in what they leave out."""
    own = own_threshold(model)
    if level is None and positive is None:
        return own
    place = class_named(model, positive, "--threshold", "--positive")
    if own and (level is None) == (place is not None) and place in (None, own.positive):
        return own if level is None else replace(own, level=level)
    if level is None or place is None:
        raise ValueError(
            "--threshold and --positive go together: a probability, and the class that it is "
            f"for, among {listed(spellings_of(model.classes_))}."
        )
    return Threshold(level, place)


def class_named(model: TableModel, name: str | None, purpose: str, flag: str) -> int | None:
    """Return the position of the class that a flag names, if the model has one class a row."""
    require_task(model, "classification", purpose)
    if n_targets(model):
        raise ValueError(f"{purpose} needs one class a row, and this model is multi-label.")
    return None if name is None else position_of(name, spellings_of(model.classes_), flag)


@dataclass(frozen=True)
class Wanted:
    """What to give beside, or in place of, the plain prediction."""

    keep: Sequence[str] = ()
    probabilities: bool = False
    threshold: Threshold | None = None
    coverage: float | None = None
    quantiles: Sequence[float] = ()


def n_targets(model: Any) -> int | None:
    """Return how many columns a model predicts, if its `y` was a matrix."""
    predictor = list(steps_of(model))[-1]._fitted()
    if isinstance(predictor.output, ClassCoding):
        return len(predictor.output.classes) if predictor.output.kind == "multilabel" else None
    if predictor.output is None:
        return n_targets(predictor.inner) if hasattr(predictor.inner, "predict") else None
    return None if predictor.output.flat else predictor.function.n_outputs


def require_task(model: TableModel, task: str, flag: str) -> None:
    """Refuse a flag that means nothing for this model."""
    if model.task != task:
        raise ValueError(f"{flag} is for {task}, and this is a model for {model.task}.")


def require_intervals(model: TableModel, flag: str = "--interval") -> None:
    """Refuse a flag for a model that has none."""
    require_task(model, "regression", flag)
    if not (model._predictor.output or hasattr(model.model, "predict_interval")):
        raise ValueError("This model has no intervals. Use AutoELMRegressor, or elmwood fit.")


def predict(
    model: TableModel, table: OpenTable, wanted: Wanted, notes: list[Note]
) -> Iterator[pl.DataFrame]:
    """Yield the kept columns and the answers, in the table's order."""
    if wanted.probabilities:
        require_task(model, "classification", "--probabilities")
    if wanted.coverage is not None:
        require_intervals(model)
    if wanted.quantiles:
        require_intervals(model, "--quantiles")
    converter, keep = Converter.of_inputs(model), find_all(table, wanted.keep)
    chunk = None
    for chunk in read_ahead(converter.batches(table, keep)):
        with naming_lines(chunk.lines):
            found = answers(model, converter.features(chunk), wanted)
        yield after_kept(chunk.exact, found)
    if chunk is None:
        raise TableError("The table has no rows of data.")
    notes += converter.notes()


def numbered_columns(name: str, values: Array) -> Answers:
    """Name one column, or number several from 1."""
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{k}": column for k, column in enumerate(values.T, 1)}


def after_kept(kept: pl.DataFrame, answers: Answers) -> pl.DataFrame:
    """Put the answers after the columns that are copied."""
    if clash := [name for name in kept.columns if name in answers]:
        raise TableError(f"The output has its own column {listed(clash)}, so it cannot be kept.")
    return pl.DataFrame(kept.to_dict() | answers)


def answers(model: TableModel, X: Table, wanted: Wanted) -> Answers:
    """Return the output's columns for some encoded rows."""
    if model.task == "embedding":
        return numbered_columns("component", np.asarray(model.model.transform(X)))
    if model.task == "novelty":
        scores = model.model.decision_function(X)
        return {"prediction": np.where(scores < 0, -1, 1), "score": scores}
    if model.task == "regression":
        found = numbered_columns("prediction", model.model.predict(X))
        if wanted.coverage is not None:
            ends = model._interval(X, wanted.coverage)
            found |= numbered_columns("lower", ends[..., 0])
            found |= numbered_columns("upper", ends[..., 1])
        if wanted.quantiles:
            by_level = np.moveaxis(model._quantiles(X, wanted.quantiles), -1, 0)
            for level, values in zip(wanted.quantiles, by_level, strict=True):
                found |= numbered_columns(f"quantile_{level:g}", values)
        return found
    probabilities, labels = model.model.predict_proba(X), spellings_of(model.classes_)
    if n_targets(model):  # each label has its own probability
        found = numbered_columns("prediction", (probabilities > 0.5).astype(int))
        if wanted.probabilities:
            found |= numbered_columns("probability", probabilities)
        return found
    chosen = wanted.threshold.choose(probabilities) if wanted.threshold else probabilities.argmax(1)
    classes = pl.Series(model.classes_ if model.classes_.dtype.kind in "biuf" else labels)
    columns = zip(labels, probabilities.T, strict=True) if wanted.probabilities else ()
    return {"prediction": classes.gather(chosen)} | {f"probability_{k}": p for k, p in columns}
