"""Turning chunks of a table into the arrays that a model takes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self
from zlib import crc32

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood._core.features.hashing import hash_rows
from elmwood._models.table.model import TableModel
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import category_keys
from elmwood._tabular.labels import MISSING, UNKNOWN, positions, relabelled, spellings_of, tally
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._tabular.schema import ColumnType
from elmwood._tabular.table import Chunk, OpenTable
from elmwood._utils.rows import naming_lines
from elmwood._utils.types import Array, Rows
from elmwood._workflow.python_models import Passthrough

_BATCH_CELLS = 4_000_000  # of features, which may be many times the cells of the file
_MOST_UNSEEN = 100
_ENOUGH_ROWS = 20  # in fewer, a column may be empty by chance


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded rows. `y` is a number or a class's position, and means nothing unless `labelled`."""

    X: Array
    y: Array
    labelled: Array
    lines: Array
    weights: Array | None = None
    times: Array | None = None
    groups: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> Self:
        """Put several together."""
        names = [each.name for each in fields(cls) if getattr(parts[0], each.name) is not None]
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_weight(self) -> bool:
        """Whether any row has a target and counts for something."""
        return bool((self.labelled if self.weights is None else self.weights[self.labelled]).any())

    def __getitem__(self, rows: Rows) -> "Examples":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            return self if rows.all() else self[np.flatnonzero(rows)]  # which a frame takes too
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(self, **{k: part[rows] for k, part in parts.items() if part is not None})


@dataclass(eq=False)
class Converter:
    """Makes `Examples` of chunks, and remembers what it met that the model does not know."""

    encoding: Any  # an Encoding, or the Passthrough of a model that was saved from Python
    target: ColumnType | None = None
    classes: Sequence[str] = ()  # none for a regression
    relabel: Mapping[str, str] = field(default_factory=dict)
    weight: ColumnType | None = None
    time: ColumnType | None = None
    group: str | None = None
    unseen: dict[CategoryColumn, dict[str, None]] = field(default_factory=dict)
    unknown_labels: Counter[str] = field(default_factory=Counter)
    empty: set[str] | None = None  # the inputs that have had no value so far

    @classmethod
    def like(cls, model: TableModel, relabel: Mapping[str, str]) -> Self:
        """Return a converter for later tables of the kind that a model learnt from."""
        classes = spellings_of(model.classes_) if is_classifier(model) else ()
        return cls(model._predictor.encoding, model.target_, classes, relabel)

    @classmethod
    def of_inputs(cls, model: TableModel) -> Self:
        """Return one that asks for no target."""
        return replace(cls.like(model, {}), target=None)

    def batches(self, table: OpenTable, keep: Sequence[str] = ()) -> Iterator[Chunk]:
        """Read the columns that are needed, in pieces that stay small once encoded."""
        extra, exact = [self.weight, self.time], [*keep, self.group]
        if self.target and not self.classes:
            extra.append(self.target)
        elif self.target:
            exact.append(self.target.name)
        columns = dict.fromkeys([*self.encoding.schema.columns, *filter(None, extra)])
        schema = replace(self.encoding.schema, columns=tuple(columns))
        step = max(1, _BATCH_CELLS // max(len(self.encoding.sources), len(self.classes)))
        for chunk in table.chunks(schema, list(filter(None, exact))):
            for start in range(0, len(chunk.lines), step):
                yield chunk.take(slice(start, start + step))

    def features(self, chunk: Chunk) -> Array:
        """Encode the input columns."""
        if self.empty is None and len(chunk.lines) >= _ENOUGH_ROWS:
            self.empty = {column.name for column in self.encoding.schema.columns}
        if self.empty:
            self.empty = {name for name in self.empty if _is_empty(chunk.values[name])}
        values = [chunk.values[column.name] for column in self.encoding.schema.columns]
        if isinstance(self.encoding, Passthrough):
            return self.encoding.hand_over(values, chunk.lines)
        with naming_lines(chunk.lines):
            return self.encoding.encode(values, len(chunk.lines), self._met)

    def _met(self, column: CategoryColumn, levels: list[str]) -> None:
        if len(met := self.unseen.setdefault(column, {})) <= _MOST_UNSEEN:
            met.update(dict.fromkeys(levels))

    def examples(self, chunk: Chunk) -> Examples:
        """Encode the inputs, the target and whatever decides the split."""
        y, labelled = self.targets(chunk)
        times = groups = None
        if self.time:
            times = as_times(chunk.values[self.time.name])
        if self.group:
            groups = category_keys(chunk.exact[self.group]).fill_null("").hash().to_numpy()
        weights = self.weights(chunk, labelled)
        return Examples(self.features(chunk), y, labelled, chunk.lines, weights, times, groups)

    def targets(self, chunk: Chunk) -> tuple[Array, Array]:
        """Return each row's target, and whether it has one."""
        if self.target is None:
            return np.full(len(chunk.lines), MISSING), np.zeros(len(chunk.lines), bool)
        if not self.classes:
            numbers = chunk.values[self.target.name].to_numpy()
            return numbers, ~np.isnan(numbers)
        spelled = relabelled(chunk.exact[self.target.name], self.relabel)
        places = positions(spelled, self.classes, self.target.missing)
        if (unknown := places == UNKNOWN).any():
            self.unknown_labels += tally(spelled.filter(unknown))
        return places, places != MISSING

    def checksum(self, examples: Examples, start: str = "0") -> str:
        """Add some labelled rows to a checksum that no order, file format or chunking changes."""
        spellings = np.array([crc32(name.encode()) for name in self.classes])
        y = spellings[examples.y] if self.classes else examples.y
        pairs = np.column_stack([hash_rows(examples.X) >> np.uint64(11), y])  # exact as floats
        # A product of two hashes, or swaps would cancel.
        hashes = hash_rows(pairs) * (hash_rows(pairs, salt=1) | np.uint64(1))
        return f"{(int(start, 16) + int(hashes.sum())) % 2**64:016x}"

    def notes(self) -> list[Note]:
        """Warn once of each column that held new categories, or nothing at all."""
        notes = []
        if self.empty:
            text = f"Every value is missing in {listed(sorted(self.empty))}, which the model uses."
            notes.append(Note(text, warning=True))
        for column, levels in self.unseen.items():
            many = len(levels) > _MOST_UNSEEN  # and so no longer counted
            named = f"{listed(list(levels)[:5])} and many more" if many else listed(levels)
            lone = ", or had one row" if column.n_pooled else ""
            text = (
                f"Column {column.name!r} holds categories that are new to the model{lone}: "
                f"{named}. They count as none of the known ones."
            )
            notes.append(Note(text, warning=True))
        return notes

    def weights(self, chunk: Chunk, labelled: Array) -> Array | None:
        """Return the rows' weights, if a column gives any."""
        if self.weight is None:
            return None
        weights = chunk.values[self.weight.name].to_numpy()
        if (bad := labelled & ~(weights >= 0)).any():
            raise TableError(
                f"The weight {self.weight.name!r} is missing or negative at line "
                f"{chunk.lines[bad.argmax()]:,}. Weights must be zero or more."
            )
        return weights


def _is_empty(column: pl.Series) -> bool:
    return not (category_keys(column.unique()) if column.dtype == pl.String else column).count()


def as_times(column: pl.Series) -> Array:
    """Return dates, times or numbers as floats in the same order, with NaN for missing values."""
    return column.to_physical().cast(pl.Float64).to_numpy()
