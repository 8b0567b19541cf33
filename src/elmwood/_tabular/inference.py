"""Working out how to read a column, from evidence gathered a piece at a time.

A column starts with every type that might fit it. Each piece rules out those that fit worse
than a rival; if several are left and they give different values, the column is ambiguous.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmwood._tabular.dates import ISO, TIME, likely_formats
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.numbers import looks_like_codes
from elmwood._tabular.options import Note, ReadOptions
from elmwood._tabular.schema import ColumnType, kind_of
from elmwood._tabular.source import Piece

_FEW_VALUES = 10  # so few numbers among words are categories, as in 1, 2, "3 or more"
_UNIT = r"^[-+]?[\d.,]*\d ?([\pL°][\pL°/²³]{0,9})$"

_OWN_FORMATS = {"date": ISO, "time": TIME}  # of columns that come typed

Cell = tuple[str, str]  # its text and its place


@dataclass
class TypeInference:
    """The evidence on one column. `known` is its type in training, if this is a later table."""

    name: str
    options: ReadOptions
    separator: str | None  # None for a frame, whose user has no flags to settle things with
    known: ColumnType | None = None
    separator_changed: bool = False  # since training, whose decimal mark is then no guide
    misfits: dict[ColumnType, int] = field(default_factory=dict)
    first_misfit: dict[ColumnType, Cell] = field(default_factory=dict)
    disagreement: Cell | None = None
    n_cells: int = 0
    distinct: set[object] = field(default_factory=set)
    codes: bool = False
    lengths: set[int] = field(default_factory=set)

    @property
    def plain(self) -> bool:
        """Whether the cells so far are numbers that a CSV parser may be left to read."""
        point = self._typed("number")
        sure = len(self.misfits) == 1 or self.separator in (",", "", None)
        return self.misfits.get(point) == 0 and sure and not self.codes

    @property
    def settled(self) -> bool:
        """Whether more rows could not change the choice among the types."""
        return self.n_cells > 0 and (len(self.misfits) <= 1 or self.plain)

    def add(self, cells: pl.Series, piece: Piece) -> None:
        """Take in one more piece of the column."""
        if self.n_cells and not self.misfits:
            return
        if (kind := kind_of(cells)) != "text":
            self._add_typed(cells, kind)
            return
        if not self.n_cells and self._start_plain(cells):
            return
        text = self._typed("number").text(cells)
        if not text.count():
            return
        if not self.n_cells:
            self.misfits = dict.fromkeys(self._candidates(text.drop_nulls()), 0)
        self._compare(text, piece)
        self.n_cells += text.count()

    def proven(self) -> ColumnType | None:
        """Return the one type that fits every cell, if there is just one."""
        return next(iter(self.misfits)) if list(self.misfits.values()) == [0] else None

    def decide(self, proven: set[ColumnType], notes: list[Note]) -> ColumnType:
        """Choose a type. The table's `proven` types settle an ambiguous column."""
        if not self.misfits:
            return self.known or self._typed("text")
        candidate = self._choose(proven)
        if self.known:
            return candidate
        if self.codes:
            digits = min(self.lengths) if len(self.lengths) == 1 else 0
            return self._typed("text", digits=digits)
        if not (share := self.misfits[candidate] / self.n_cells):
            return candidate
        value, place = self.first_misfit[candidate]
        if self.separator is not None and share <= 0.1 and len(self.distinct) > _FEW_VALUES:
            advice = f" If it holds categories, use --categorical {self.name!r}."
            raise TableError(candidate.complaint(value, place) + advice)
        if share < 0.9:
            text = (
                f"Column {self.name!r} mixes {candidate.kind}s with text, such as "
                f"{listed([value])} at {place}, so it was read as text. If that means a missing "
                "value, use --missing."
            )
            notes.append(Note(text, warning=True))
        return self._typed("text")

    def _typed(self, kind: str, **details: Any) -> ColumnType:
        missing = (self.known or self.options).missing
        return ColumnType(self.name, kind, missing=missing, **details)

    def _start_plain(self, cells: pl.Series) -> bool:
        """Take a short cut for text that is plainly numbers, which matters in wide tables."""
        expected = self.known is None or (self.known.kind == "number" and not self.known.unit)
        if not expected or self.options.decimal or self.options.missing or cells.dtype != pl.String:
            return False
        numbers = cells.cast(pl.Float64, strict=False)
        if not 0 < numbers.count() == cells.count() or cells.str.contains(r"^0\d|[nN]").any():
            return False
        if cells.str.contains(r"\.(\d\d?$|\d{4})").any():  # not a group of thousands
            marks = "."
        elif cells.str.contains(".", literal=True).any():
            return False
        else:
            marks = ".,"
        self.misfits = {self._typed("number", decimal=mark): 0 for mark in marks}
        self.n_cells = numbers.count()
        self._remember(numbers)
        return True

    def _add_typed(self, cells: pl.Series, kind: str) -> None:
        if not cells.count():
            return
        if not self.n_cells and (self.known is None or self.known.kind == kind):
            self.misfits = {self._typed(kind, date_format=_OWN_FORMATS.get(kind)): 0}
        if len(self.misfits) > 1 and kind == "number" and (cells % 1 != 0).any():
            self.misfits = {r: n for r, n in self.misfits.items() if r.decimal == "."}
        self.n_cells += cells.count()
        self._remember(cells)

    def _candidates(self, text: pl.Series) -> list[ColumnType]:
        sample = text.gather_every(len(text) // 100 + 1)
        marks = self.options.decimal or ".,"
        unit = self.known.unit if self.known else _common_unit(sample)
        numbers = [self._typed("number", decimal=mark, unit=unit) for mark in marks]
        wanted = self.known.kind if self.known else None
        if wanted == "number":
            return numbers
        if form := self.options.date_format:
            given = self._typed("time" if form == TIME else "date", date_format=form)
            if wanted in (None, given.kind) and likely_formats(sample, [form]):
                return [given]
        if not wanted and any(r.parse(sample).count() >= len(sample) / 2 for r in numbers):
            return numbers
        forms = likely_formats(sample)
        dates = [self._typed("time" if f == TIME else "date", date_format=f) for f in forms]
        dates = [candidate for candidate in dates if wanted in (None, candidate.kind)]
        if self.known and self.known.date_format not in forms:  # it may be the user's own format
            dates += [self.known] * len(likely_formats(sample, [self.known.date_format or TIME]))
        return dates

    def _compare(self, text: pl.Series, piece: Piece) -> None:
        values: dict[ColumnType, pl.Series] = {}
        for candidate in self.misfits:
            values[candidate] = parsed = candidate.parse(text)
            if failures := parsed.null_count() - text.null_count():
                self.misfits[candidate] += failures
                row = (parsed.is_null() & text.is_not_null()).arg_true()[0]
                self.first_misfit.setdefault(candidate, (text[row], piece.place(row)))
        fewest = min(self.misfits.values(), default=0)
        self.misfits = {candidate: n for candidate, n in self.misfits.items() if n == fewest}
        if not self.misfits:
            return
        first, *rivals = (values[candidate] for candidate in self.misfits)
        for rival in rivals:
            if self.disagreement is None and len(rows := (first != rival).arg_true()):
                self.disagreement = text[rows[0]], piece.place(rows[0])
        self._remember(first)
        if not self.known and first.dtype.is_float() and (self.codes or not self.n_cells):
            self.codes = self.codes or looks_like_codes(text)
            self.lengths.update(text.str.len_chars().drop_nulls().unique() if self.codes else ())

    def _remember(self, values: pl.Series) -> None:
        if len(self.distinct) <= _FEW_VALUES:
            known = values.to_physical().drop_nulls()
            self.distinct.update(known.unique().head(_FEW_VALUES + 1))

    def _choose(self, proven: set[ColumnType]) -> ColumnType:
        rivals = list(self.misfits)
        known = [r for r in rivals if self.known and _style(r) == _style(self.known)]
        styles = {_style(candidate) for candidate in proven if candidate.kind == rivals[0].kind}
        as_elsewhere = [candidate for candidate in rivals if _style(candidate) in styles]
        if len(rivals) == 1 or self.disagreement is None:
            return (as_elsewhere or rivals)[0]
        value, place = self.disagreement
        is_number = rivals[0].kind == "number"
        if len(as_elsewhere) == 1 and (self.separator or not is_number):
            return as_elsewhere[0]
        if is_number and self.separator in (",", "", None) and "," not in value and styles != {","}:
            return rivals[0]  # a point, in a format that has little use for decimal commas
        if known and not (is_number and self.separator_changed):
            return known[0]
        if self.misfits[rivals[0]] > self.n_cells / 10:  # it will be text either way
            return rivals[0]
        if self.separator is None:
            raise TableError(
                f"The dates in column {self.name!r}, such as {value!r}, could be "
                f"{' or '.join(map(_style, rivals))}. Convert them to dates first, or name it in "
                "categorical."
            )
        flag = "--decimal" if is_number else "--date-format"
        choices = " or ".join(f"{flag} '{_style(candidate)}'" for candidate in rivals)
        raise TableError(
            f"Column {self.name!r} has {listed([value])} at {place}, which can be read in more "
            f"than one way. Say which with {choices}."
        )


def infer_type(name: str, cells: pl.Series, piece: Piece) -> ColumnType:
    """Return the type of a frame's column, by the rules for a file that has decimal points."""
    if cells.dtype != pl.String:
        kind = "boolean" if cells.dtype == pl.Boolean else kind_of(cells)
        return ColumnType(name, kind, date_format=_OWN_FORMATS.get(kind))
    inference = TypeInference(name, ReadOptions(decimal="."), None)
    inference.add(cells, piece)
    return inference.decide(set(), [])


def _style(candidate: ColumnType) -> str:
    return candidate.date_format or candidate.decimal


def _common_unit(sample: pl.Series) -> str:
    if not re.search(r"\d ?[^\d\s.,]+$", sample[0]):
        return ""
    units = sample.str.extract(_UNIT).unique()
    spaced = sample.str.contains(" ").all()  # 4G and 12A are names
    return units[0] if len(units) == 1 and units[0] and (spaced or len(units[0]) > 1) else ""
