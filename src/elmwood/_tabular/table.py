"""A table, from a file or in memory, read to typed columns whole or in chunks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from elmwood._tabular.cells import stacked, without_markers
from elmwood._tabular.frames import as_frame
from elmwood._tabular.inference import TypeInference
from elmwood._tabular.names import TableError, fold, listed, locate, require_distinct
from elmwood._tabular.options import Note, ReadOptions
from elmwood._tabular.plain import plain_numbers
from elmwood._tabular.schema import ColumnType, Schema, converted
from elmwood._tabular.source import IN_MEMORY, Piece, Source, numbered
from elmwood._tabular.suspects import suspect_values
from elmwood._utils.types import Array, Rows, Table


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of a table.

    Attributes
    ----------
    values : polars.DataFrame
        The columns of the schema, as finite floats, datetimes, times or text; missing values are
        null.
    exact : polars.DataFrame
        The columns asked for as they are spelled, less spaces around; only empty cells are null.
    lines : ndarray
        Each row's line in its file, from 1.
    """

    values: pl.DataFrame
    exact: pl.DataFrame
    lines: Array

    def take(self, rows: Rows) -> "Chunk":
        """Return some of the rows."""
        values, exact = (each[rows] if each.width else each for each in (self.values, self.exact))
        return Chunk(values, exact, self.lines[rows])


class OpenTable:
    """A table that may be read any number of times. `open_table` makes one.

    Attributes
    ----------
    names : tuple of str
        The columns. Without a header they are column_1, column_2, ..., or as in training. A
        stored index is among them only once `find` has been asked for it.
    categorical : tuple of str
        Those that the file itself says are categories.
    has_header : bool
    n_rows : int
        The rows of data, once `learn` has counted them.
    """

    def __init__(
        self, source: Source, options: ReadOptions, like: Schema | None, notes: list[Note]
    ) -> None:
        self._source, self._options, self._notes = source, options, notes
        self._learnt: set[ColumnType] = set()
        self._all, self._hidden = source.names, set(source.index)
        self.names, self.has_header, self.n_rows = self._shown(), source.has_header, 0
        if like and not (self.has_header and (like.has_header or set(like.names) & {*self.names})):
            names = iter(like.names_by_width(len(self.names)))
            self._all = tuple(
                n if k in self._hidden else next(names) for k, n in enumerate(self._all)
            )
            self.names = self._shown()
        self.categorical = tuple(self._all[k] for k in sorted(source.categorical - source.index))

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user should be told of the reading so far."""
        return tuple(dict.fromkeys(self._notes))

    def find(self, column: str) -> str:
        """Return the column meant by a name, by "first" or "last", or by a number from 1."""
        if column in self.names:
            return column
        if fold(column) not in map(fold, self._all):
            counted = [name for k, name in enumerate(self._all) if k not in self._source.index]
            places = {"first": 1, "last": len(counted)}
            number = int(column) if column.isdecimal() else places.get(fold(column), 0)
            if 1 <= number <= len(counted):
                return counted[number - 1]
        self._hidden.discard(place := locate([column], self._all)[0])
        self.names = self._shown()
        return self._all[place]

    def learn(
        self, target: str | None = None, drop: Iterable[str] = (), text: Iterable[str] = ()
    ) -> Schema:
        """Go through the table once, and work out how to read each column.

        Columns in `drop` are left out, and those in `text` are text whatever they look like.
        """
        target = None if target is None else self.find(target)
        dropped, texts = set(map(self.find, drop)), set(map(self.find, text))
        kept = {k: n for k, n in enumerate(self._all) if n not in dropped and k not in self._hidden}
        if index := [self._all[k] for k in sorted(self._hidden)]:
            remark = "is the table's index, and is left out unless a flag such as --time names it"
            self._notes.append(Note(f"{listed(index)} {remark}."))
        require_distinct(list(kept.values()))
        inferences = {k: self._inference(name) for k, name in kept.items() if name not in texts}
        decided = self._decide(inferences, thorough=True)
        columns = tuple(
            decided.get(k) or ColumnType(name, "text", missing=self._options.missing)
            for k, name in kept.items()
            if k not in inferences or inferences[k].n_cells or not name.startswith("Unnamed: ")
        )
        self._learnt.update(columns)
        return Schema(
            columns, self.names, target, self.has_header, self._source.separator, decodes=True
        )

    def chunks(self, schema: Schema, exact: Sequence[str] = ()) -> Iterator[Chunk]:
        """Yield the rows in order, in bounded memory, with the `exact` columns as text too."""
        columns = self._adapt(schema)
        found = {self.find(name): name for name in exact}
        spelled = dict(zip(found.values(), locate(list(found), self._all), strict=True))
        numeric = {
            k
            for k, column in columns.items()
            if (column.kind, column.decimal, column.unit) == ("number", ".", "")
        }.difference(spelled.values())
        for piece in self._source.pieces(sorted({*columns, *spelled.values()}), numeric):
            values = converted(columns, piece)
            yield Chunk(pl.DataFrame(values), _as_spelled(piece, spelled), piece.lines)

    def read(self, schema: Schema, exact: Sequence[str] = ()) -> Chunk:
        """Return all the rows, and note any value that may have been misread."""
        return self._checked(_joined(list(self.chunks(schema, exact))))

    def sample(
        self, schema: Schema, n_rows: int, exact: Sequence[str] = (), seed: int = 0
    ) -> Chunk:
        """Do as `read` for a uniform sample of the whole table, however that is sorted."""
        rng, priorities, bar = np.random.default_rng(seed), np.empty(0), 1.0
        kept: list[Chunk] = []

        def least() -> Array:
            return np.sort(np.argpartition(priorities, min(n_rows, len(priorities) - 1))[:n_rows])

        for chunk in self.chunks(schema, exact):
            rows = np.flatnonzero((drawn := rng.random(len(chunk.lines))) < bar)
            kept, priorities = [*kept, chunk.take(rows)], np.append(priorities, drawn[rows])
            if len(priorities) > 2 * n_rows:
                kept, priorities = [_joined(kept).take(rows := least())], priorities[rows]
                bar = priorities.max()
        return self._checked(_joined(kept).take(least()))

    @property
    def can_split(self) -> bool:
        """Whether its rows can be read out of order, as Parquet's can."""
        return self._source.split is not None

    def split(self) -> list["OpenTable"]:
        """Return tables of a few of its rows each, which read their columns as this one does."""
        assert self._source.split is not None
        sources = self._source.split()
        parts = [copy(self) for _ in sources]
        for part, source in zip(parts, sources, strict=True):
            part._source, part._notes = source, []
        return parts

    def head(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the first rows of some columns, as they are spelled."""
        places = dict(zip(names, locate(names, self._all), strict=True))
        piece = next(iter(self._source.pieces(sorted(places.values()), set())), None)
        return _as_spelled(piece, places) if piece else pl.DataFrame(schema=names)

    def glance(self, names: Sequence[str], lines: Array) -> pl.DataFrame | None:
        """Read these lines of some columns that have no other use, unless anything is wrong."""
        quiet = copy(self)
        quiet._notes, quiet._learnt = [], set()
        with suppress(TableError):
            schema = quiet.learn(drop=[each for each in self.names if each not in names])
            parts = [
                each.values.filter(np.isin(each.lines, lines))
                for each in quiet.chunks(schema)
                if schema.columns
            ]
            return found if parts and len(found := pl.concat(parts)) == len(lines) else None
        return None

    def _shown(self) -> tuple[str, ...]:
        return tuple(name for k, name in enumerate(self._all) if k not in self._hidden)

    def _checked(self, chunk: Chunk) -> Chunk:
        self._notes += suspect_values(chunk.values, chunk.exact.columns)
        return chunk

    def _inference(
        self, name: str, known: ColumnType | None = None, changed: bool = False
    ) -> TypeInference:
        return TypeInference(name, self._options, self._source.separator, known, changed)

    def _adapt(self, schema: Schema) -> dict[int, ColumnType]:
        """Fit the types of another file to this one's decimal mark and date format."""
        places = locate([column.name for column in schema.columns], self._all)
        changed = schema.separator != self._source.separator
        columns, inferences = {}, {}
        for k, column in zip(places, schema.columns, strict=True):
            missing = tuple(dict.fromkeys(column.missing + self._options.missing))
            known = column if missing == column.missing else replace(column, missing=missing)
            columns[k] = known
            if column.kind not in ("text", "boolean") and column not in self._learnt:
                inferences[k] = self._inference(column.name, known, changed)
        return columns | (self._decide(inferences, thorough=False) if inferences else {})

    def _decide(
        self, inferences: dict[int, TypeInference], thorough: bool
    ) -> dict[int, ColumnType]:
        numeric: set[int] = set()  # the source consults this anew for each block
        n_rows = 0
        for piece in self._source.pieces(list(inferences), numeric):
            n_rows += len(piece.lines)
            missing = {k: each.missing for k, each in inferences.items() if each.expects_plain}
            plain = plain_numbers(piece.cells, missing)
            for k, inference in inferences.items():
                if k in plain:
                    inference.add_plain(plain[k], piece.cells[k], piece)
                else:
                    inference.add(piece.cells[k], piece)
            numeric.clear()
            numeric.update(k for k, inference in inferences.items() if inference.plain)
            if not thorough and all(inference.settled for inference in inferences.values()):
                break
        if thorough:
            self.n_rows = n_rows
            if not n_rows:
                raise TableError("The table has no rows of data.")
        # Without their names the types are few, however wide the table.
        found = filter(None, (inference.proven() for inference in inferences.values()))
        proven = {replace(each, name="") for each in found}
        return {k: inference.decide(proven, self._notes) for k, inference in inferences.items()}


def read_frame(table: Table, schema: Schema) -> pl.DataFrame:
    """Read a table in memory to the same columns as a file was read.

    Parameters
    ----------
    table : data frame, array or list of rows
        Its cells may be typed already, or still text.
    schema : Schema

    Examples
    --------
    >>> size = ColumnType("size", "number", missing=("-200",))
    >>> schema = Schema((size,), ("size",), None, True, ",")
    >>> read_frame(pl.DataFrame({"SIZE": ["1,5", "-200"]}), schema)["size"].to_list()
    [1.5, None]
    """
    names = (frame := as_frame(table)).names_for([column.name for column in schema.columns])

    def pieces(wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        yield Piece({k: frame.column(k) for k in wanted}, np.arange(frame.shape[0]), IN_MEMORY)

    source = Source(names or numbered(frame.shape[1]), names is not None, "", pieces)
    return next(OpenTable(source, ReadOptions(), schema, []).chunks(schema)).values


def _as_spelled(piece: Piece, places: dict[str, int]) -> pl.DataFrame:
    if not places:
        return pl.DataFrame()
    cells = (piece.cells[k] for k in places.values())
    text = [each if each.dtype == pl.String else each.cast(pl.String) for each in cells]
    whole, count = without_markers(stacked(text), [""]), len(piece.lines)
    return pl.DataFrame({name: whole.slice(k * count, count) for k, name in enumerate(places)})


def _joined(chunks: list[Chunk]) -> Chunk:
    if not chunks:
        raise TableError("The table has no rows of data.")
    return Chunk(
        pl.concat([chunk.values for chunk in chunks]),
        pl.concat([chunk.exact for chunk in chunks]),
        np.concatenate([chunk.lines for chunk in chunks]),
    )
