"""A model's answers for each row of a table, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from elmwood._core.base import steps_of
from elmwood._core.coding import ClassCoding
from elmwood._models.table.model import TableModel
from elmwood._tabular.labels import position_of, spellings_of
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.types import Array, Table
from elmwood.cli.steps.dataset import find_all
from elmwood.cli.steps.rows import Converter

Answers = dict[str, Array | pl.Series]


@dataclass(frozen=True)
class Threshold:
    """Predict the class at `positive` wherever its probability reaches `level`."""

    level: float
    positive: int

    @classmethod
    def of(cls, model: TableModel, level: float | None, positive: str | None) -> Self | None:
        """Check the two flags, if either was given."""
        if level is None and positive is None:
            return None
        require_task(model, "classification", "--threshold")
        if n_targets(model):
            raise ValueError("--threshold needs one class a row, and this model is multi-label.")
        classes = spellings_of(model.classes_)
        if level is None or positive is None:
            raise ValueError(
                "--threshold and --positive go together: a probability, and the class that it is "
                f"for, among {listed(classes)}."
            )
        return cls(level, position_of(positive, classes, "--positive"))

    def choose(self, probabilities: Array) -> Array:
        """Return each row's class. Below the level, it is the likeliest of the others."""
        ranks = probabilities.copy()
        ranks[:, self.positive] = np.where(ranks[:, self.positive] >= self.level, 2, -1)
        return ranks.argmax(axis=1)


@dataclass(frozen=True)
class Wanted:
    """What to give beside, or in place of, the plain prediction."""

    keep: Sequence[str] = ()
    probabilities: bool = False
    threshold: Threshold | None = None
    coverage: float | None = None


def n_targets(model: Any) -> int | None:
    """Return how many columns a model predicts, if its `y` was a matrix."""
    predictor = list(steps_of(model))[-1]._fitted()
    if isinstance(predictor.output, ClassCoding):
        return len(predictor.output.classes) if predictor.output.kind == "multilabel" else None
    if predictor.output is None:
        return n_targets(predictor.function) if hasattr(predictor.function, "predict") else None
    return None if predictor.output.flat else predictor.function.n_outputs


def require_task(model: TableModel, task: str, flag: str) -> None:
    """Refuse a flag that means nothing for this model."""
    if model.task != task:
        raise ValueError(f"{flag} is for {task}, and this is a model for {model.task}.")


def predict(
    model: TableModel, table: OpenTable, wanted: Wanted, notes: list[Note]
) -> Iterator[pl.DataFrame]:
    """Yield the kept columns and the answers, in the table's order."""
    if wanted.probabilities:
        require_task(model, "classification", "--probabilities")
    if wanted.coverage is not None:
        require_task(model, "regression", "--interval")
        if not (model._predictor.output or hasattr(model.model, "predict_interval")):
            raise ValueError("This model has no intervals. Use AutoELMRegressor, or elmwood fit.")
    converter, keep = replace(Converter.like(model, {}), target=None), find_all(table, wanted.keep)
    chunk = None
    for chunk in converter.batches(table, keep):
        yield _after(chunk.exact, _answers(model, converter.features(chunk), wanted))
    if chunk is None:
        raise TableError("The table has no rows of data.")
    notes += converter.notes()


def _columns(name: str, values: Array) -> Answers:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{k}": column for k, column in enumerate(values.T, 1)}


def _after(kept: pl.DataFrame, answers: Answers) -> pl.DataFrame:
    """Put the answers after the columns that are copied."""
    if clash := [name for name in kept.columns if name in answers]:
        raise TableError(f"The output has its own column {listed(clash)}, so it cannot be kept.")
    return pl.DataFrame(kept.to_dict() | answers)


def _answers(model: TableModel, X: Table, wanted: Wanted) -> Answers:
    if model.task == "embedding":
        return _columns("component", np.asarray(model.model.transform(X)))
    if model.task == "regression":
        answers = _columns("prediction", model.model.predict(X))
        if wanted.coverage is not None:
            ends = model._interval(X, wanted.coverage)
            answers |= _columns("lower", ends[..., 0]) | _columns("upper", ends[..., 1])
        return answers
    probabilities, labels = model.model.predict_proba(X), spellings_of(model.classes_)
    if n_targets(model):  # each label has its own probability
        answers = _columns("prediction", (probabilities > 0.5).astype(int))
        return answers | (_columns("probability", probabilities) if wanted.probabilities else {})
    chosen = wanted.threshold.choose(probabilities) if wanted.threshold else probabilities.argmax(1)
    classes = pl.Series(model.classes_ if model.classes_.dtype.kind in "biuf" else labels)
    columns = zip(labels, probabilities.T, strict=True) if wanted.probabilities else ()
    return {"prediction": classes.gather(chosen)} | {f"probability_{k}": p for k, p in columns}
