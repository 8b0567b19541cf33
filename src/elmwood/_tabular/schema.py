"""The type of each column: plain data, kept with a model to read later tables alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from elmwood._tabular.cells import MISSING_NUMBER_MARKERS, blank_out, without_markers
from elmwood._tabular.dates import TIME, parse_dates
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.numbers import all_finite, marker_numbers, parse_numbers
from elmwood._tabular.plain import plain_numbers
from elmwood._tabular.source import IN_MEMORY, Piece
from elmwood._tabular.units import parse_amounts, symbols_in
from elmwood._tabular.zones import UNNAMED_ZONE, from_wall_clock, has_zone, in_utc, zone_of

_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True)
class ColumnType:
    """How the cells of one column become values.

    Attributes
    ----------
    name : str
    kind : {"number", "boolean", "date", "time", "text"}
    decimal : {".", ","}
    date_format : str or None
    missing : tuple of str
        Values that mean a missing value, beyond the usual ones.
    unit : str
        What follows every number, such as "kg".
    digits : int
        The length of a code with leading zeros, which other programs may have dropped; else 0.
    converts : bool
        Whether other suffixes are converted to the unit, as "kg" to "g", or "5%" and "5k" to none.
    symbols : str or None
        The currency and per cent signs of training, or None if they were not recorded.
    zone : str or None
        The time zone of training: empty if there was none, and None if it was not recorded.
    """

    name: str
    kind: str
    decimal: str = "."
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    unit: str = ""
    digits: int = 0
    converts: bool = False
    symbols: str | None = None
    zone: str | None = None

    def describe(self) -> str:
        """Say in a few words how the column is read."""
        comma = "decimal comma" if self.decimal == "," else ""
        form = self.date_format if self.kind == "date" else ""
        unit = [self.unit and f"in {self.unit}", "suffixes converted" if self.converts else ""]
        return ", ".join(filter(None, [self.kind, comma, *unit, form]))

    def text(self, cells: pl.Series) -> pl.Series:
        """Return the cells as stripped text, with null for missing values.

        Whether NA is one among words is left to the column's encoder.
        """
        usual = ("",) if self.kind == "text" else MISSING_NUMBER_MARKERS
        return without_markers(in_utc(cells).cast(pl.String), usual + self.missing)

    def parse(self, text: pl.Series) -> pl.Series:
        """Return the values of such text, with null where it cannot be read."""
        if self.kind == "boolean":
            return parse_numbers(text.str.to_lowercase().replace(_TRUTH))
        if self.kind == "number":
            return parse_amounts(text, self.decimal, self.unit, self.converts)
        if self.kind != "text":
            return parse_dates(text, self.date_format or TIME)
        if 0 < self.digits < 2**16:  # Polars pads no further
            padded = text.str.strip_suffix(".0").str.zfill(self.digits)
            return padded.zip_with(text.str.contains(r"^\d+(\.0)?$").fill_null(False), text)
        return text

    def convert(self, cells: pl.Series, piece: Piece) -> pl.Series:
        """Return the values of the cells, or raise an error that says which one is wrong."""
        numeric = self.kind in ("number", "boolean")
        alike = ("number", "boolean") if numeric else (self.kind,)
        if self.kind != "text" and kind_of(cells) in alike:
            values = in_utc(cells)
        elif (values := self.parse(text := self.text(cells))).null_count() > text.null_count():
            row = (values.is_null() & text.is_not_null()).arg_true()[0]
            if piece.wording != IN_MEMORY:
                raise TableError(self.complaint(text[row], piece.place(row)))
            held = "numbers" if numeric else f"dates or times ({self.date_format})"
            raise TableError(
                f"Column {self.name!r} held {held} in training, but {piece.place(row)} holds "
                f"{listed([text[row]])}. Correct it, or make it a missing value."
            )
        if numeric:
            values = values if values.dtype == pl.Float64 else values.cast(pl.Float64)
            values = self._finite(values, piece)
            self._check_symbols(cells, values)
        elif self.kind == "date":
            values = self._in_training_zone(cells, values)
        return values.alias(self.name)

    def complaint(self, value: str, place: str) -> str:
        """Say that a cell is not of the column's kind, and what would settle it."""
        flag = "--decimal" if self.kind == "number" else "--date-format"
        return (
            f"Column {self.name!r} ({self.describe()}) has {listed([value])} at {place}. Correct "
            f"it, mark it with --missing {listed([value])}, or give the right {flag}."
        )

    def _check_symbols(self, cells: pl.Series, values: pl.Series) -> None:
        if self.symbols is None:
            return
        found = symbols_in(cells) if cells.dtype == pl.String else set()
        new = found - set(self.symbols) - ({"%"} if self.converts else set())
        if new and (self.symbols or "%" in new):
            had = listed(self.symbols) or "plain numbers"
            self._refuse(
                f"has {listed(sorted(new))}, where training had {had}, so its scale may differ. "
                "Write the numbers as they were in training."
            )
        elif self.counts_per_cent and not found and _could_be_fractions(values):
            self._refuse(
                "held percentages in training, and now has no number above 1, so 0.05 may mean 5% "
                "or 0.05%. Write them as text, with their per cent signs."
            )

    @property
    def counts_per_cent(self) -> bool:
        """Whether training had per cent signs, and 5% was read as 5."""
        return self.symbols == "%" and not self.converts

    def _in_training_zone(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        if self.zone == "" and zone_of(cells) not in ("", "UTC"):
            self._refuse(
                "has a time zone, which it had not in training. Remove the zone if training was "
                "in local time, or else convert the times to UTC."
            )
        if self.zone in (None, "", "UTC"):
            return values
        if not (bare := values.is_not_null() & ~has_zone(cells)).any():
            return values
        if self.zone == UNNAMED_ZONE:
            self._refuse(
                "has times with no zone, where training had offsets from UTC. Give each its "
                "offset, such as -05:00, or Z if it is in UTC."
            )
        return from_wall_clock(values, str(self.zone)).zip_with(bare, values)

    def _refuse(self, text: str) -> NoReturn:
        raise TableError(f"Column {self.name!r} {text}")

    def _finite(self, values: pl.Series, piece: Piece) -> pl.Series:
        if self.missing:
            values = blank_out(values, values.is_in(marker_numbers(self.missing)))
        if piece.wording != IN_MEMORY and not all_finite(values):  # else the encoding refuses it
            for row in values.is_infinite().arg_true():
                raise TableError(
                    f"Column {self.name!r} is infinite at {piece.place(row)}. Correct it, or make "
                    f"it a missing value with --missing={values[row]}."
                )
            values = values.fill_nan(None)
        return values


@dataclass(frozen=True)
class Schema:
    """The types of a table's columns, and how its file was laid out.

    Attributes
    ----------
    columns : tuple of ColumnType
        The columns to be read.
    names : tuple of str
        Every column of the file in order, by which a later table without a header is named.
    target : str or None
        The column that such a table may lack.
    has_header : bool
    separator : str or None
        Empty for file formats that have none, and None for a table in memory.
    decodes : bool
        Whether a file's cells are read as they were meant, rather than as they are stored: without
        the apostrophe before a formula, and as a workbook's durations and pandas' periods and
        intervals. A model from before that was done goes on without it.
    numbered : bool
        Whether the table was a frame with the labels 0, 1, 2..., which a later one may reorder.
    """

    columns: tuple[ColumnType, ...]
    names: tuple[str, ...]
    target: str | None
    has_header: bool
    separator: str | None
    decodes: bool = False
    numbered: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        """The widths that a table without a header may have."""
        return (len(self.names), len(self.names) - 1)[: 1 + (self.target is not None)]

    def names_by_width(self, width: int) -> tuple[str, ...]:
        """Name the columns of a table that has no header."""
        if width not in self.widths:
            less = f", or {self.widths[-1]:,} without the target" if self.target else ""
            raise TableError(
                f"The table has {width:,} columns and no names to match, so it must have "
                f"{len(self.names):,} as in training{less}. Check --sep and --header."
            )
        return tuple(n for n in self.names if width == len(self.names) or n != self.target)


def decodes(like: Schema | None) -> bool:
    """Tell whether a file's cells are to be decoded, given any schema from training."""
    return like is None or like.decodes


def converted(types: Mapping[int, ColumnType], piece: Piece) -> list[pl.Series]:
    """Do as `ColumnType.convert` for some of a piece's columns, the plain ones all at once."""
    bare = {k: each.missing for k, each in types.items() if each.kind == "number" and not each.unit}
    cells = piece.cells | {
        k: pl.Series(each.values, nan_to_null=True)
        for k, each in plain_numbers(piece.cells, bare).items()
        if types[k].decimal in each.marks
    }
    return [each.convert(cells[k], piece) for k, each in types.items()]


def kind_of(cells: pl.Series) -> str:
    """Return the kind of a column that has a type of its own."""
    if cells.dtype == pl.Boolean:
        return "boolean"
    if cells.dtype.is_numeric():
        return "number"
    return "time" if cells.dtype == pl.Time else "date" if cells.dtype.is_temporal() else "text"


def _could_be_fractions(values: pl.Series) -> bool:
    return bool(values.abs().sum() and (values.abs() <= 1).all())
