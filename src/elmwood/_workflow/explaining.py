"""Explanations of a table's rows: a sample for importances and pictures, or all as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from elmwood import plot
from elmwood._core.backends.workers import split_rows
from elmwood._core.features.samples import subsample
from elmwood._models.explanation.explain import Explanation, explained, rows_to_explain
from elmwood._models.explanation.explainer import Explainer
from elmwood._models.table.model import TableModel
from elmwood._report import page, wording
from elmwood._report.terms import terms_of
from elmwood._tabular.labels import spellings_of
from elmwood._tabular.names import TableError, locate
from elmwood._tabular.options import Note
from elmwood._tabular.table import Chunk, OpenTable
from elmwood._workflow.dataset import find_all
from elmwood._workflow.prediction import (
    Answers,
    Wanted,
    after_kept,
    answers,
    n_targets,
    numbered_columns,
)
from elmwood._workflow.python_models import file_schema
from elmwood._workflow.rows import Converter

_ROWS_ON_PAGE = 6
_BATCH_CELLS = 2_000_000


def explainer_of(model: TableModel, seed: int, rough: bool = False) -> Explainer:
    """Return the explainer of a model from the command, or of the one from Python inside it."""
    return Explainer(model if file_schema(model) else model.model, seed, rough)


def explain_chunk(
    model: TableModel, explainer: Explainer, converter: Converter, chunk: Chunk
) -> Explanation:
    """Explain some rows of a table."""
    features = converter.features(chunk)
    if file_schema(model):
        return explained(explainer, features, explainer.cells(chunk.values))
    return explained(explainer, *explainer.read(features))


def explain_sample(model: TableModel, rows: Chunk | OpenTable, seed: int) -> Explanation | None:
    """Explain as many rows as take a moment. A very wide table gets no answer."""
    explainer = explainer_of(model, seed, rough=True)
    if not (count := rows_to_explain(explainer)):
        return None
    converter = Converter.like(model, {})
    if isinstance(rows, OpenTable):
        rows = rows.sample(converter.encoding.schema, count, seed=seed)
    chosen = subsample(len(rows.lines), None, count, np.random.default_rng(seed))
    return explain_chunk(model, explainer, converter, rows.take(chosen))


@dataclass(frozen=True, eq=False)
class TableExplanations:
    """A table's explanations, of the class at `output` if one was asked for."""

    model: TableModel
    source: OpenTable
    output: int | None
    seed: int
    as_factors: bool = False

    @cached_property
    def explainer(self) -> Explainer:
        return explainer_of(self.model, self.seed)

    @cached_property
    def sample(self) -> Explanation | None:
        found = explain_sample(self.model, self.source, self.seed)
        return found and self._narrowed(found)

    def rows(self, start: int, count: int) -> Explanation:
        """Explain a few rows from this position on, within one batch."""
        converter, passed = Converter.of_inputs(self.model), 0
        for chunk in converter.batches(self.source):
            if start < passed + len(chunk.lines):
                first = start - passed
                return self._of(converter, chunk.take(slice(first, first + count)))
            passed += len(chunk.lines)
        raise TableError(f"The table has {passed:,} rows of data, so no row {start + 1:,}.")

    def draw(self, axes: Any, row: int | None, columns: Sequence[str]) -> None:
        """Draw one row's reasons, some columns' effect, or the importances."""
        if len(columns) > 2:
            raise ValueError("--effect takes one column or two.")
        if row or (self.sample and len(self.sample.values) == 1 and not columns):
            plot.reasons(self.rows((row or 1) - 1, 1), ax=axes)
        elif self.sample is None:
            raise ValueError("This model has too many columns for that picture. Use --row.")
        elif columns:
            first, *other = locate(columns, self.sample.feature_names)
            plot.effect(self.sample, first, *other, ax=axes)
        else:
            plot.importances(self.sample, ax=axes)

    def table(self, wanted: Wanted, notes: list[Note]) -> Iterator[pl.DataFrame]:
        """Yield the kept columns, each column's contribution, the base value and the prediction."""
        converter, chunk = Converter.of_inputs(self.model), None
        cells = len(self.explainer.names) * len(self.explainer.output_names)
        for batch in converter.batches(self.source, find_all(self.source, wanted.keep)):
            for rows in split_rows(len(batch.lines), min(2000, 1 + _BATCH_CELLS // cells)):
                columns, totals = self._columns(self._of(converter, chunk := batch.take(rows)))
                totals |= answers(self.model, converter.features(chunk), wanted)
                for name, column in totals.items():
                    while name in columns:  # a user's column may have any name
                        name += "_"
                    columns[name] = column
                yield after_kept(chunk.exact, columns)
        if chunk is None:
            raise TableError("The table has no rows of data.")
        notes += converter.notes()

    def write_page(self, path: Path, n_rows: int) -> None:
        """Write the reasons of the first rows, the main effects and the model's estimate."""
        facts, first = self.model.report, self.rows(0, _ROWS_ON_PAGE)
        captions = [f"Row {k + 1} of {n_rows:,}." for k in range(len(first.values))]
        scores = facts.get("estimate")
        about = scores and f"{wording.estimate_title(scores, 'When it was fitted: estimated')}."
        page.write_page(
            path,
            f"Explaining {facts.get('target', 'the predictions')}",
            wording.model_lines(facts) if facts else (),
            page.reasons_section(first, captions),
            page.effects_section(self.sample, {} if self.output == 0 else terms_of(self.model)),
            page.scores_section(scores, None, about or "", None),
        )

    def _of(self, converter: Converter, chunk: Chunk) -> Explanation:
        return self._narrowed(explain_chunk(self.model, self.explainer, converter, chunk))

    def _narrowed(self, found: Explanation) -> Explanation:
        values, base, k = found.values, found.base_values, self.output
        if k is None or (values.ndim == 2 and k == 1):
            return found
        if values.ndim == 2:  # the first class's log-odds are the second's, negated
            name = f"log-odds of {self.model.classes_[0]}"
            return replace(found, values=-values, base_values=-base, output_names=[name])
        name = found.output_names[k]
        return replace(found, values=values[..., k], base_values=base[:, k], output_names=[name])

    def _columns(self, found: Explanation) -> tuple[Answers, Answers]:
        """Return the contributions of the columns that are used, and what they add up to."""
        values, base, totals = found.values, found.base_values, Answers()
        if self.model.task == "classification" and not n_targets(self.model):
            rows = np.arange(len(values))
            chosen = np.full(len(rows), 1 if self.output is None else self.output)
            if values.ndim == 3:
                chosen = (base + values.sum(axis=1)).argmax(axis=1)
                values, base = values[rows, :, chosen], base[rows, chosen]
            classes = pl.Series(spellings_of(self.model.classes_)).gather(chosen)
            totals = {"log_odds": base + values.sum(axis=1), "explained_class": classes}
        if self.as_factors:
            if found.factors is None:
                raise ValueError(
                    "--factors needs effects that multiply. Fit --model additive with --loss or "
                    "--exposure."
                )
            values, base = found.factors, np.full(len(values), found.base_rate)
        contributions = Answers()
        for k in np.unique(self.explainer.players.owners):
            contributions |= numbered_columns(found.feature_names[k], values[:, k])
        base_name = "base_rate" if self.as_factors else "base_value"
        return contributions, numbered_columns(base_name, base) | totals
