"""Working out how to read a column, from evidence gathered a piece at a time.

A column starts with every type that might fit it. Each piece rules out those that fit worse
than a rival; if several are left and they give different values, the column is ambiguous.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from elmwood._tabular.dates import ISO, TIME, is_compact, likely_formats
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.numbers import looks_like_codes, too_long_for_floats
from elmwood._tabular.options import Note, ReadOptions
from elmwood._tabular.plain import PlainNumbers, plain_numbers
from elmwood._tabular.schema import ColumnType, kind_of
from elmwood._tabular.source import IN_MEMORY, Piece
from elmwood._tabular.units import find_unit, mixed_units, symbols_in
from elmwood._tabular.zones import zone_of
from elmwood._utils.types import Array

_FEW_VALUES = 10  # so few numbers among words are categories, as in 1, 2, "3 or more"
_MOST_LEVELS, _LEVEL_ROWS = 32, 5  # and so are these, if the words are common and all recur
_CODE, _FEWEST_CODES = r"\pL.*\d|^\d+[-/ ]?\p{Lu}+$", 3  # as V57 and 12A are, among 401 and 12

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
    lettered: set[str] = field(default_factory=set)  # a few misfits that look like codes
    lengths: set[int] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)
    mixed: list[str] = field(default_factory=list)  # a cell of each unit, if they differ
    zone: str = ""

    @property
    def missing(self) -> tuple[str, ...]:
        """The column's own markers of a missing value."""
        return (self.known or self.options).missing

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
        text = self._typed("number").text(cells)
        if not text.count():
            return
        if not self.n_cells:
            self.misfits = dict.fromkeys(self._candidates(text.drop_nulls()), 0)
        self._compare(text, piece)
        if not self.known:
            self._note_spelling(text)
        self.n_cells += text.count()

    @property
    def expects_plain(self) -> bool:
        """Whether `add_plain` may take the next piece, if that is of plain numbers."""
        types = list(self.misfits) if self.n_cells else [self.known or self._typed("number")]
        undated = self.n_cells or self.known or not is_compact(self.options.date_format)
        bare = all(each.kind == "number" and not each.unit for each in types)
        return bool(types and undated and bare and not self.codes and not self.symbols)

    def add_plain(self, numbers: PlainNumbers, cells: pl.Series, piece: Piece) -> None:
        """Do as `add` would for cells that are already read."""
        if not len(known := numbers.values[~np.isnan(numbers.values)]):
            return
        fitting = numbers.marks if numbers.doubt is None else ".,"
        rivals = self.misfits or dict.fromkeys(self._numbers(), 0)
        if not (left := {each: n for each, n in rivals.items() if each.decimal in fitting}):
            self.add(cells, piece)
            return
        if numbers.doubt is not None and len(left) > 1 and self.disagreement is None:
            self.disagreement = cells[numbers.doubt].strip(), piece.place(numbers.doubt)
        self.misfits, self.n_cells = left, self.n_cells + len(known)
        self._remember(known)

    def proven(self) -> ColumnType | None:
        """Return the one type that fits every cell, if there is just one."""
        return next(iter(self.misfits)) if list(self.misfits.values()) == [0] else None

    def decide(self, proven: set[ColumnType], notes: list[Note]) -> ColumnType:
        """Choose a type. The table's `proven` types settle an ambiguous column."""
        if self.known:
            chosen = self._choose(proven) if self.misfits else self.known
            return replace(self.known, decimal=chosen.decimal, date_format=chosen.date_format)
        chosen = self._decide_new(proven, notes)
        if self.mixed and not (chosen.converts and len(self.symbols - {"%"}) < 2):
            if chosen.kind == "text" and self._are_levels(1):
                return chosen
            raise TableError(
                f"Column {self.name!r} mixes units, as in {listed(self.mixed, 3)}. Convert it to "
                f"one unit. {self._if_categories}"
            )
        if chosen.kind == "number":
            return replace(chosen, symbols="".join(sorted(self.symbols)))
        return replace(chosen, zone=self.zone) if chosen.kind == "date" else chosen

    def _decide_new(self, proven: set[ColumnType], notes: list[Note]) -> ColumnType:
        if not self.misfits:
            return self._typed("text")
        candidate = self._choose(proven)
        if self.codes:
            digits = min(self.lengths) if len(self.lengths) == 1 else 0
            return self._typed("text", digits=digits)
        if not (share := self.misfits[candidate] / self.n_cells):
            return candidate
        value, place = self.first_misfit[candidate]
        if self.mixed or len(self.lettered) >= _FEWEST_CODES:
            return self._typed("text")
        if self._are_levels(share):
            text = (
                f"Column {self.name!r} mixes a few {candidate.kind}s with text, such as "
                f"{listed([value])} at {place}, so each value is a category."
            )
            notes.append(Note(text))
            return self._typed("text")
        if self.separator is not None:
            raise TableError(f"{candidate.complaint(value, place)} {self._if_categories}")
        raise TableError(
            f"Column {self.name!r} holds {candidate.kind}s, but {place} holds {listed([value])}. "
            f"Make each such cell a {candidate.kind} or a missing value. {self._if_categories}"
        )

    def _are_levels(self, worded: float) -> bool:
        """Tell whether each value can be learnt by itself, where this share of cells is words."""
        many = min(_MOST_LEVELS, self.n_cells // _LEVEL_ROWS) if worded > 0.1 else 0
        return len(self.distinct) <= max(_FEW_VALUES, many)

    @property
    def _if_categories(self) -> str:
        if self.separator is None:
            return "If it holds categories, give it a categorical type."
        return f"If it holds categories, use --categorical {self.name!r}."

    def _typed(self, kind: str, **details: Any) -> ColumnType:
        return ColumnType(self.name, kind, missing=self.missing, **details)

    def _dated(self, form: str) -> ColumnType:
        return self._typed("time" if form == TIME else "date", date_format=form)

    def _numbers(self, unit: str = "", converts: bool = False) -> list[ColumnType]:
        if self.known:
            unit, converts = self.known.unit, self.known.converts
        marks = self.options.decimal or ".,"
        return [self._typed("number", decimal=m, unit=unit, converts=converts) for m in marks]

    def _note_spelling(self, text: pl.Series) -> None:
        kinds = {each.kind for each in self.misfits}
        if "date" in kinds:
            self.zone = self.zone or zone_of(text)
        elif "time" not in kinds:
            self.symbols |= symbols_in(text)
            self.mixed = self.mixed or mixed_units(text)
            if len(self.symbols) > 1 and self.misfits and not self.mixed:
                self.mixed = sorted(self.symbols)  # which lay in different pieces
            if self.mixed:  # the values that no type has counted
                unread = text.filter(text.str.contains(r"\pL")) if self.misfits else text
                self._remember(unread.drop_nulls().to_numpy())

    def _add_typed(self, cells: pl.Series, kind: str) -> None:
        if not cells.count():
            return
        if not self.n_cells and (self.known is None or self.known.kind == kind):
            self.misfits = {self._typed(kind, date_format=_OWN_FORMATS.get(kind)): 0}
            self.zone, self.codes = zone_of(cells), _are_long_codes(cells)
        values = cells.to_physical().to_numpy()
        values = values[values == values] if cells.has_nulls() else values
        if len(self.misfits) > 1 and kind == "number" and (values != np.floor(values)).any():
            self.misfits = {r: n for r, n in self.misfits.items() if r.decimal == "."}
        self.n_cells += len(values)
        self._remember(values)

    def _candidates(self, text: pl.Series) -> list[ColumnType]:
        """Return the types that fit half of the cells or, if a few words fill those, the values."""
        found = self._fitting(text, text.gather_every(len(text) // 100 + 1))
        if found or self.known:
            return found
        values = text.gather_every(len(text) // 20_000 + 1).unique(maintain_order=True)
        if not _FEW_VALUES < len(values) <= 0.6 * len(text):
            return []
        return self._fitting(values, values.gather_every(len(values) // 100 + 1))

    def _fitting(self, text: pl.Series, sample: pl.Series) -> list[ColumnType]:
        numbers = self._numbers() if self.known else self._numbers(*find_unit(text, sample))
        wanted = self.known.kind if self.known else None
        if wanted == "number":
            return numbers
        if form := self.options.date_format:
            given = self._dated(form)
            if wanted in (None, given.kind) and likely_formats(sample, [form]):
                return [given]
        if not wanted and any(r.parse(sample).count() >= len(sample) / 2 for r in numbers):
            return numbers
        forms = likely_formats(sample)
        dates = [each for each in map(self._dated, forms) if wanted in (None, each.kind)]
        if self.known and self.known.date_format not in forms:  # it may be the user's own format
            dates += [self.known] * len(likely_formats(sample, [self.known.date_format or TIME]))
        return dates

    def _compare(self, text: pl.Series, piece: Piece) -> None:
        values: dict[ColumnType, pl.Series] = {}
        for candidate in self.misfits:
            values[candidate] = parsed = candidate.parse(text)
            if failures := parsed.null_count() - text.null_count():
                self.misfits[candidate] += failures
                rows = (parsed.is_null() & text.is_not_null()).arg_true()
                self.first_misfit.setdefault(candidate, (text[rows[0]], piece.place(rows[0])))
                if candidate.kind == "number" and not candidate.unit:
                    odd = text.gather(rows).unique()
                    odd = odd.filter(odd.str.contains(_CODE) & ~odd.str.contains(r"\p{Ll}{3}"))
                    self.lettered.update(odd.head(_FEWEST_CODES))
        fewest = min(self.misfits.values(), default=0)
        self.misfits = {candidate: n for candidate, n in self.misfits.items() if n == fewest}
        if not self.misfits:
            return
        first, *rivals = (values[candidate] for candidate in self.misfits)
        for rival in rivals:
            if self.disagreement is None and len(rows := (first != rival).arg_true()):
                self.disagreement = text[rows[0]], piece.place(rows[0])
        self._remember(first.drop_nulls().to_physical().to_numpy())
        if not self.known and first.dtype.is_float() and (self.codes or not self.n_cells):
            self.codes = self.codes or looks_like_codes(text) or too_long_for_floats(text)
            self.lengths.update(text.str.len_chars().drop_nulls().unique() if self.codes else ())

    def _remember(self, values: Array) -> None:
        for some in (values[:50], values[50:]):  # the first few are usually enough
            if len(some) and not self.known and len(self.distinct) <= _MOST_LEVELS:
                self.distinct.update(np.unique(some)[: _MOST_LEVELS + 1].tolist())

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
        if self.misfits[rivals[0]] > self.n_cells / 10:  # it is text or refused either way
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


def infer_types(names: Mapping[int, str], piece: Piece) -> dict[int, ColumnType]:
    """Do as `infer_type` for some of a piece's columns, the plain ones all at once."""
    plain = plain_numbers(piece.cells, dict.fromkeys(names, ()))
    return {
        k: ColumnType(name, "number", symbols="")
        if k in plain and "." in plain[k].marks and not np.isnan(plain[k].values).all()
        else infer_type(name, piece.cells[k], piece)
        for k, name in names.items()
    }


def infer_type(
    name: str, cells: pl.Series, piece: Piece, date_format: str | None = None
) -> ColumnType:
    """Return the type of a frame's column, by the rules for a file that has decimal points."""
    if cells.dtype != pl.String:
        if (kind := "text" if _are_long_codes(cells) else kind_of(cells)) == "number":
            return ColumnType(name, kind, symbols="")
        zone = zone_of(cells) if kind == "date" else None
        return ColumnType(name, kind, date_format=_OWN_FORMATS.get(kind), zone=zone)
    inference = TypeInference(name, ReadOptions(decimal=".", date_format=date_format), None)
    inference.add(cells, piece)
    return inference.decide(set(), [])


def _are_long_codes(cells: pl.Series) -> bool:
    return cells.dtype.is_integer() and too_long_for_floats(cells)


def _style(candidate: ColumnType) -> str:
    return candidate.date_format or candidate.decimal


def type_of(name: str, cells: pl.Series, date_format: str | None = None) -> ColumnType:
    """Return how a whole column in memory is to be read."""
    return infer_type(name, cells, Piece({}, np.arange(len(cells)), IN_MEMORY), date_format)


def typed(kind: ColumnType, cells: pl.Series) -> pl.Series:
    """Return such a column's values."""
    return kind.convert(cells, Piece({}, np.arange(len(cells)), IN_MEMORY))
