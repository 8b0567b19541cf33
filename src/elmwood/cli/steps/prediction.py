"""A model's answers for each row of a table, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from elmwood._io.tables.reader import OpenTable
from elmwood._models.table.model import TableModel, intervals
from elmwood._tabular.labels import position_of, spellings_of
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._utils.types import Array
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
    converter, keep = replace(Converter.like(model, {}), target=None), find_all(table, wanted.keep)
    chunk = None
    for chunk in converter.batches(table, keep):
        yield beside(chunk.exact, _answers(model, converter.features(chunk), wanted))
    if chunk is None:
        raise TableError("The table has no rows of data.")
    notes += converter.notes()


def coordinates(points: Array) -> Answers:
    """Name the columns of an embedding."""
    return {f"component_{k}": column for k, column in enumerate(points.T, 1)}


def beside(kept: pl.DataFrame, answers: Answers) -> pl.DataFrame:
    """Put the answers after the columns that are copied."""
    if clash := [name for name in kept.columns if name in answers]:
        raise TableError(f"The output has its own column {listed(clash)}, so it cannot be kept.")
    return pl.DataFrame(kept.to_dict() | answers)


def _answers(model: TableModel, X: Array, wanted: Wanted) -> Answers:
    if model.task == "embedding":
        return coordinates(model.model.transform(X))
    if model.task == "classification":
        chances = model.model.predict_proba(X)
        chosen = wanted.threshold.choose(chances) if wanted.threshold else chances.argmax(axis=1)
        names = [f"probability_{label}" for label in spellings_of(model.classes_)]
        columns = dict(zip(names, chances.T, strict=True)) if wanted.probabilities else {}
        return {"prediction": pl.Series(model.classes_).gather(chosen)} | columns
    answers: Answers = {"prediction": model.model.predict(X)}
    if wanted.coverage is not None:
        answers["lower"], answers["upper"] = intervals(model, X, wanted.coverage).T
    return answers
