"""Learning how to turn a whole table into a matrix, and doing it."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import VALUE_GAPS, category_keys, without_gaps
from elmwood._tabular.dates import ISO, TIME, date_formats, parse_dates
from elmwood._tabular.encoders import BooleanColumn, DateColumn, DroppedColumn, NumberColumn
from elmwood._tabular.frames import Frame, as_frame
from elmwood._tabular.names import TableError, listed, locate, require_distinct
from elmwood._tabular.numbers import looks_like_codes, parse_numbers
from elmwood._tabular.text import TextColumn
from elmwood._utils.inputs import require_finite, surely_finite
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Table

Column: TypeAlias = NumberColumn | DateColumn | CategoryColumn | TextColumn | DroppedColumn

_ENOUGH_ROWS = 20  # fewer rows may all differ by chance
_ROW_NUMBER_NAME = re.compile(
    r"(?i:|id|idx|index|#|no\.?|nr\.?|row[ _]?(id|no|nr|num|number|names)?|unnamed: 0|.*[ _.]id)"
    r"|.*[a-z](Id|ID)"
)
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


class UnseenCategoryWarning(UserWarning):
    """A column holds categories that it did not hold in training."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """How each column of a table becomes features.

    Attributes
    ----------
    columns : tuple
        One value for each column of the training table, dropped ones included.
    named : bool
        Whether that table had column names. If not, they are x0, x1, ...

    Examples
    --------
    >>> encoding = learn_encoding([[1.5, "red"], [None, "blue"], [2.5, "red"]])
    >>> encoding.feature_names
    ('x0', 'x0_missing', 'x1=blue')
    >>> encoding.apply([[None, "Blue"]])
    array([[2., 1., 1.]])
    """

    columns: tuple[Column, ...]
    named: bool

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each input column."""
        return tuple(column.name for column in self.columns)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A distinct name for each feature."""
        names: dict[str, None] = {}
        for column in self.columns:
            for name in column.features():
                while name in names:
                    name += "_"
                names[name] = None
        return tuple(names)

    @property
    def sources(self) -> Array:
        """For each feature, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(c.features()) for c in self.columns])

    def pooled(self, slopes: Array) -> Array:
        """Return each column's share of its features' slopes.

        They add as variances do, or a column would gain just by having many categories.
        """
        lengths = np.sqrt(np.bincount(self.sources, np.square(slopes), len(self.columns)))
        return lengths / lengths.sum()

    def describe(self) -> dict[str, str]:
        """Say in one line how each column is read."""
        return {column.name: column.describe() for column in self.columns}

    def apply(self, table: Table, *, warn: bool = True) -> Array:
        """Return the features of each row, as finite float64.

        A float64 array that needs no change is returned itself. With `warn`, each column that
        holds unseen categories raises an `UnseenCategoryWarning`.
        """
        frame = as_frame(table)
        matched = self._match(frame)
        _require_rows(frame)
        plain = all(isinstance(c, NumberColumn) and not c.has_gaps for c in self.columns)
        if plain and frame.matrix is not None and surely_finite(frame.matrix):
            return frame.matrix.astype(np.float64, copy=False)
        shape = frame.shape[0], len(self.sources)
        require_memory(8 * shape[0] * shape[1], "Encoding this table", "Encode it in chunks.")
        features, start = np.empty(shape, order="F"), 0
        for column, values in matched:
            block = _encode(column, values, warn)
            features[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        _refuse_infinity(features, [self.columns[k].name for k in self.sources])
        return features

    def unseen(self, table: Table) -> dict[str, list[str]]:
        """Return the categories that training did not have, by column."""
        if not any(isinstance(column, CategoryColumn) for column in self.columns):
            return {}
        found = {
            column.name: _unseen(column, values, column.places(values))
            for column, values in self._match(as_frame(table))
            if isinstance(column, CategoryColumn)
        }
        return {name: levels for name, levels in found.items() if levels}

    def _match(self, frame: Frame) -> Iterator[tuple[Column, pl.Series]]:
        used = [k for k, column in enumerate(self.columns) if not isinstance(column, DroppedColumn)]
        if self.named and frame.names is not None:
            places = locate([self.columns[k].name for k in used], frame.names)
        elif frame.shape[1] == len(self.columns):
            places = used
        else:
            raise TableError(
                f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                f"{len(self.columns)} features as input. Columns without names go by position."
            )
        return ((self.columns[k], frame.column(at)) for k, at in zip(used, places, strict=True))


def learn_encoding(table: Table, categorical: Iterable[str | int] | None = ()) -> Encoding:
    """Work out what each column of a table holds, and how to turn it into numbers.

    Parameters
    ----------
    table : data frame, array or list of rows
        Numbers, categories, booleans, dates, free text, identifiers and gaps.
    categorical : list of str or int, optional
        The names or positions of columns that are categories whatever they look like.

    Returns
    -------
    Encoding

    Examples
    --------
    >>> learn_encoding([[3, 0.5], [1, 0.7], [2, 0.1]], categorical=[0]).describe()
    {'x0': '3 categories', 'x1': 'number'}
    """
    frame = as_frame(table)
    _require_rows(frame)
    names = frame.names or tuple(f"x{k}" for k in range(frame.shape[1]))
    require_distinct(names)
    forced = _forced_places(categorical, names) | frame.categorical
    columns: list[Column]
    if frame.matrix is not None and not forced and surely_finite(frame.matrix):
        columns = [NumberColumn.learn(n, frame.matrix[:, k], False) for k, n in enumerate(names)]
        return Encoding(tuple(columns), False)
    columns, infinite = [], {}
    for k, name in enumerate(names):
        values = frame.column(k)
        if values.dtype == pl.String and k not in forced:
            values = _numbers_if_all_are(values)
        if values.dtype.is_float() and values.is_infinite().any():
            infinite[name] = values.fill_null(0).to_numpy()
        else:
            columns.append(_learn(name, values, k in forced))
    if infinite:
        _refuse_infinity(np.column_stack(list(infinite.values())), list(infinite))
    if not any(column.features() for column in columns):
        reasons = "; ".join(f"{column.name!r} is {column.describe()}" for column in columns[:5])
        raise TableError(f"No column can be learnt from: {reasons}. Add a column that can.")
    return Encoding(tuple(columns), frame.names is not None)


def _learn(name: str, values: pl.Series, forced: bool) -> Column:
    is_text = forced or values.dtype == pl.String
    cells = category_keys(values) if is_text else values
    if cells.null_count() == len(cells):
        return DroppedColumn(name, "it is empty")
    if forced:
        return CategoryColumn.learn(name, cells)
    if is_text:
        return _learn_text(name, values, cells)
    if values.dtype.is_temporal():
        return DateColumn.learn(name, _days(values), values.dtype != pl.Time, None)
    if is_row_number(name, values):
        return DroppedColumn(name, "it numbers the rows")
    kind = BooleanColumn if values.dtype == pl.Boolean else NumberColumn
    return kind.learn(name, values.cast(pl.Float64).to_numpy(), values.has_nulls())


def _learn_text(name: str, values: pl.Series, keys: pl.Series) -> Column:
    text = without_gaps(values, VALUE_GAPS)
    if len(formats := date_formats(text)) > 1:
        raise TableError(
            f"The dates in column {name!r}, such as {text.drop_nulls()[0]!r}, could be "
            f"{' or '.join(formats)}. Convert them to dates first, or name it in categorical."
        )
    if formats:
        days = _days(parse_dates(text, formats[0]))
        return DateColumn.learn(name, days, formats[0] != TIME, formats[0])
    known = keys.drop_nulls()
    variety = known.n_unique() / len(known) if len(known) >= _ENOUGH_ROWS else 0
    n_words = known.head(10_000).str.count_matches(r" |\p{Han}").to_numpy().mean() + 1
    if variety > 0.5 and n_words >= 3:
        return TextColumn.learn(name, keys)
    if variety > 0.9:
        return DroppedColumn(name, "it is an identifier, different in nearly every row")
    return CategoryColumn.learn(name, keys)


def _numbers_if_all_are(values: pl.Series) -> pl.Series:
    for part in (values.head(100), values):  # most text shows itself at once
        text = without_gaps(part, VALUE_GAPS)
        numbers = parse_numbers(text)
        if numbers.null_count() > text.null_count():
            return values
    only_markers = numbers.null_count() == len(numbers)
    return values if only_markers or looks_like_codes(text) else numbers


def is_row_number(name: str, values: pl.Series) -> bool:
    """Tell whether a column numbers the rows. Its name must say so: years also count upwards."""
    if not _ROW_NUMBER_NAME.fullmatch(name) or len(values) < _ENOUGH_ROWS or values.has_nulls():
        return False
    numbers = values.cast(pl.Float64).to_numpy()
    dense = np.ptp(numbers) < 4 * len(numbers)  # a random split leaves holes
    return bool(dense and (numbers % 1 == 0).all() and values.n_unique() == len(values))


def _encode(column: Column, values: pl.Series, warn: bool) -> Array:
    assert not isinstance(column, DroppedColumn)
    if isinstance(column, TextColumn):
        return column.encode(category_keys(values))
    if isinstance(column, DateColumn):
        return column.encode(_days(_as_dates(column, values)))
    if isinstance(column, NumberColumn):
        return column.encode(_as_numbers(column, values).to_numpy())
    places = column.places(values)
    if warn and (levels := _unseen(column, values, places)):
        warnings.warn(
            f"Column {column.name!r} holds categories not seen in training: {listed(levels)}. "
            "They count as none of the known ones.",
            UnseenCategoryWarning,
            stacklevel=4,
        )
    return column.vectors(places)


def _as_numbers(column: NumberColumn, values: pl.Series) -> pl.Series:
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64)
    text = without_gaps(values.cast(pl.String), VALUE_GAPS)
    if isinstance(column, BooleanColumn):
        text = text.str.to_lowercase().replace(_TRUTH)
    return _require_parsed(column.name, "numbers", text, parse_numbers(text))


def _as_dates(column: DateColumn, values: pl.Series) -> pl.Series:
    if values.dtype == (pl.Datetime if column.trend else pl.Time):
        return values
    text = without_gaps(values.cast(pl.String), VALUE_GAPS)
    form = column.date_format or (ISO if column.trend else TIME)
    return _require_parsed(column.name, f"dates or times ({form})", text, parse_dates(text, form))


def _require_parsed(name: str, kind: str, text: pl.Series, parsed: pl.Series) -> pl.Series:
    if len(failed := (parsed.is_null() & text.is_not_null()).arg_true()):
        raise TableError(
            f"Column {name!r} held {kind} in training, but row {failed[0]} (counting from 0) "
            f"holds {listed([text[failed[0]]])}. Correct it, or make it a gap."
        )
    return parsed


def _days(values: pl.Series) -> Array:
    per_day = 86_400e9 if values.dtype == pl.Time else 86_400e6
    return values.to_physical().cast(pl.Float64).to_numpy() / per_day


def _unseen(column: CategoryColumn, values: pl.Series, places: Array) -> list[str]:
    strangers = values.filter(places == len(column.levels))
    return strangers.cast(pl.String).unique(maintain_order=True).to_list()


def _forced_places(categorical: Iterable[str | int] | None, names: tuple[str, ...]) -> set[int]:
    if categorical is None:
        return set()
    several = isinstance(categorical, Iterable) and not isinstance(categorical, str)
    places = set()
    for each in categorical if several else [categorical]:
        if isinstance(each, str):
            places.update(locate([each], names))
        elif isinstance(each, Integral) and each is not True and 0 <= int(each) < len(names):
            places.add(int(each))
        else:
            raise TableError(
                f"categorical must list column names, or positions from 0 to {len(names) - 1}; "
                f"got {each!r}."
            )
    return places


def _require_rows(frame: Frame) -> None:
    for size, what in zip(frame.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise TableError(
                f"X has 0 {what}(s) (shape={frame.shape}) while a minimum of 1 is required."
            )


def _refuse_infinity(matrix: Array, names: list[str]) -> None:
    remedy = "Gaps are fine, but infinity is not: replace it with NaN or a finite number."
    require_finite(matrix, "X", remedy, names)
