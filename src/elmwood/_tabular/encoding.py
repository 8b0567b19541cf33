"""Learning how to turn a whole table into a matrix, and doing it."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from elmwood._core.functions.shapley import as_shares
from elmwood._tabular.categories import ENOUGH_ROWS, FEW_LEVELS, CategoryColumn, within_budget
from elmwood._tabular.cells import category_keys
from elmwood._tabular.encoders import (
    BooleanColumn,
    Column,
    DateColumn,
    DroppedColumn,
    ExposureColumn,
    NumberColumn,
    OnUnseen,
    Role,
    days_of,
)
from elmwood._tabular.frames import Frame, as_frame
from elmwood._tabular.inference import infer_types
from elmwood._tabular.names import TableError, listed, locate, require_distinct
from elmwood._tabular.numbers import all_finite
from elmwood._tabular.records import matched_records
from elmwood._tabular.schema import ColumnType, Schema, converted
from elmwood._tabular.serving import RowEncoder
from elmwood._tabular.source import column_groups
from elmwood._tabular.spellings import LevelCells, levels_of
from elmwood._tabular.table import read_frame
from elmwood._tabular.text import TextColumn
from elmwood._utils.forks import fork_safe
from elmwood._utils.inputs import as_records, check_weights, require_finite, surely_finite
from elmwood._utils.lazy import collected
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Table

_NO_INFINITY = "Missing values are fine, but infinity is not: make it NaN or a finite number."
_ROW_ENCODERS = WeakKeyDictionary[Any, RowEncoder]()  # apart, so that no pickle holds them
_ROW_NUMBER_NAME = re.compile(
    r"(?i:|id|idx|index|#|no\.?|nr\.?|row[ _]?(id|no|nr|num|number|names)?|unnamed: 0|.*[ _.]id)"
    r"|.*[a-z](Id|ID)"
)
_ITEMS = r"""(?:\s*(?:["'\[{(]|[-+]?\d+\.\d|[-+.\de]+[,: ]|true|false|none|null|nan).*)?"""
_NESTED = rf"(?is)^(?:\[{_ITEMS}\]|\[-?\d+\]|\({_ITEMS}\)|\{{{_ITEMS}\}})$"
_INTERVAL = r"^.[-\d.inf]+, ?[-\d.inf]+.$"  # a bin's name, such as [0, 10]


class UnseenCategoryWarning(UserWarning):
    """A column holds categories that it did not hold in training."""


def ignore_unseen(*_: object) -> None:
    """Say nothing."""


def _warn_of_unseen(column: Any, cells: list[str]) -> None:
    warnings.warn(
        f"Column {column.name!r} holds categories not seen in training"
        f"{', or seen only once' if column.n_pooled else ''}: {listed(dict.fromkeys(cells))}. "
        "They count as none of the known ones.",
        UnseenCategoryWarning,
        stacklevel=4,
    )


@dataclass(frozen=True, eq=False)
class Learning:
    """What an encoding is learnt for, and from which rows."""

    detailed: bool = False  # whether to add categories' numbers and dates' parts
    store_rows: bool = False  # whether to keep the categories that one row alone has
    weights: Table = None  # no category or word comes from a row of weight 0
    declared: Collection[str] = ()  # the columns whose own type lists their categories
    exposure: str | None = None
    share: float = 1.0  # of the table's rows, if these are a uniform sample

    def live(self, values: pl.Series) -> pl.Series:
        """Return the values of the rows that have weight."""
        weights = check_weights(self.weights, len(values))
        return values if weights is None else values.filter(weights > 0)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How each column of a table becomes features.

    Attributes
    ----------
    schema : Schema
        The types of the columns that give features. Those of an array are named x0, x1, ...
    columns : tuple
        The encoder of each column of the training table, dropped ones included.

    Examples
    --------
    >>> encoding = learn_encoding([[1.5, "red"], [None, "blue"], [2.5, "red"]])
    >>> encoding.feature_names
    ('x0', 'x0_missing', 'x1=blue')
    >>> encoding.apply([[None, "Blue"]])
    array([[2., 1., 1.]])
    """

    schema: Schema
    columns: tuple[Column, ...]

    @classmethod
    def learn(
        cls,
        schema: Schema,
        values: Iterable[pl.Series],
        categorical: Collection[str],
        how: Learning | None = None,
    ) -> "Encoding":
        """Learn from the typed values of a schema's columns."""
        forced, flags = set(categorical), {c.name for c in schema.columns if c.kind == "boolean"}
        how = how or Learning()
        columns = [_learn(v, v.name in forced, how, v.name in flags) for v in values]
        return cls.of(schema, columns)

    @classmethod
    def of(cls, schema: Schema, columns: list[Column]) -> "Encoding":
        """Return an encoding that asks later tables for no identifier and no empty column."""
        if not (used := {column.name for column in columns if column.features()}):
            reasons = "; ".join(f"{each.name!r} is {each.describe()}" for each in columns[:5])
            raise TableError(f"No column can be learnt from: {reasons}. Add a column that can.")
        types = tuple(each for each in schema.columns if each.name in used)
        return cls(replace(schema, columns=types), tuple(within_budget(columns)))

    def recounted(self, tallies: Mapping[str, pl.DataFrame], how: Learning) -> "Encoding":
        """Return a sample's encoding with the whole table's categories.

        A tally has a column's spellings, and then how many rows have each.
        """
        columns = list(self.columns)
        for name, tally in tallies.items():
            cells, rows = tally.get_columns()
            levels = levels_of(cells, name in how.declared, rows.to_numpy())
            if (column := CategoryColumn.learn(name, levels, how.store_rows)).levels:
                columns[self.names.index(name)] = replace(column, numbered=how.detailed)
        return Encoding.of(self.schema, columns)

    def renamed(self, names: Sequence[str]) -> "Encoding":
        """Return the same encoding of columns with these names."""
        new = dict(zip(self.names, names, strict=True))
        types = tuple(replace(each, name=new[each.name]) for each in self.schema.columns)
        columns = tuple(replace(each, name=new[each.name]) for each in list[Any](self.columns))
        return Encoding(replace(self.schema, columns=types, names=tuple(names)), columns)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each input column."""
        return tuple(column.name for column in self.columns)

    @property
    def used(self) -> list[Column]:
        """The columns that give features, which are those of the schema."""
        return [column for column in self.columns if column.features()]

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
        return np.repeat(np.arange(len(self.columns)), self.widths)

    @property
    def widths(self) -> list[int]:
        """How many features each column gives."""
        return [len(column.features()) for column in self.columns]

    @property
    def grows(self) -> bool:
        """Whether it is a stream's, where new categories and absent keys are no surprise."""
        return any(column.grows for column in self.columns)

    @property
    def roles(self) -> Array:
        """For each feature, a `Role`."""
        return np.array([role for each in self.columns for role in each.roles()])

    @property
    def pools(self) -> Array:
        """For each feature, the place that lone levels take, or -1 if it pools none."""
        places = [
            len(c.levels) if isinstance(c, CategoryColumn) and c.pools else -1 for c in self.columns
        ]
        return np.where(self.roles == Role.LEVEL, np.array(places)[self.sources], -1)

    def within_dates_of(self, known: Array, features: Array) -> Array:
        """Return features with their days clipped, as an encoding of the `known` rows would."""
        features = features.copy()
        for k, column in zip(np.cumsum([0, *self.widths]), self.columns, strict=False):
            if isinstance(column, DateColumn) and column.trend:
                features[:, k] = features[:, k].clip(known[:, k].min(), known[:, k].max())
        return features

    def pooled(self, slopes: Array) -> Array:
        """Return each column's share of its features' slopes.

        They add as variances do, or a column would gain just by having many categories.
        """
        return as_shares(np.sqrt(np.bincount(self.sources, np.square(slopes), len(self.columns))))

    def shares(self, amounts: Array) -> dict[str, float]:
        """Return each used column's share of some amounts, by name and the largest first."""
        order = [k for k in np.argsort(-amounts, kind="stable") if self.columns[k].features()]
        total = amounts.sum()
        return {self.columns[k].name: float(amounts[k] / total) for k in order} if total > 0 else {}

    def describe(self) -> dict[str, str]:
        """Say in one line how each column is read."""
        return {column.name: column.describe() for column in self.columns}

    def apply(self, table: Table, on_unseen: OnUnseen | None = None) -> Array:
        """Return the features of each row of a frame or an array, as finite float64.

        A float64 array that needs no change is returned itself.
        """
        on_unseen = on_unseen or (ignore_unseen if self.grows else _warn_of_unseen)
        table = self.completed(collected(table))
        if (quick := _ROW_ENCODERS.get(self)) is None:
            quick = _ROW_ENCODERS[self] = RowEncoder(self.schema, self.columns)
        if (features := quick(table, on_unseen)) is not None:
            return features
        features, unseen = self._features(table)
        for name, cells in unseen.items():
            on_unseen(self.columns[self.names.index(name)], cells)
        return features

    @fork_safe
    def _features(self, table: Table) -> tuple[Array, dict[str, list[str]]]:
        frame, unseen = as_frame(table), dict[str, list[str]]()
        values, n_rows = self.values(frame), frame.shape[0]
        return self.encode(values, n_rows, lambda c, cells: unseen.update({c.name: cells})), unseen

    def completed(self, table: Table) -> Table:
        """Return dicts with this encoding's keys, and any other table as it is."""
        if not (self.schema.has_header and (records := as_records(table))):
            return table
        return matched_records(records, self.schema, self._optional, self.grows)

    def _optional(self, name: str) -> bool:
        return getattr(self.columns[self.names.index(name)], "has_missing", False)

    def values(self, table: Table, only: Collection[str] | None = None) -> Iterable[pl.Series]:
        """Return the typed values of the schema's columns, or `only` of those so named."""
        frame, types = as_frame(self.completed(table)), self.schema.columns
        _require_rows(frame)
        wanted = tuple(each for each in types if only is None or each.name in only)
        if self.schema.separator is not None:  # text may be spelled unlike the file learnt from
            return read_frame(frame, replace(self.schema, columns=wanted)).get_columns()
        by_place = dict(zip(self.places_in(frame), types, strict=True))
        by_place = {k: each for k, each in by_place.items() if only is None or each.name in only}
        return (
            values
            for piece in column_groups(frame, list(by_place))
            for values in converted({k: by_place[k] for k in piece.cells}, piece)
        )

    def places_in(self, frame: Frame) -> list[int]:
        """Return where each column of the schema stands in a table."""
        wanted = [each.name for each in self.schema.columns]
        if self.schema.has_header and (names := frame.names_for(wanted)):
            return locate(wanted, names)
        places = [k for k, column in enumerate(self.columns) if column.features()]
        if self.schema.numbered and frame.names and any(map(str.isdecimal, frame.names)):
            return locate(list(map(str, places)), frame.names)
        if frame.shape[1] != len(self.columns):
            raise TableError(
                f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                f"{len(self.columns)} features as input. Columns without names go by position."
            )
        return places

    def encode(
        self, values: Iterable[pl.Series], n_rows: int, on_unseen: OnUnseen = _warn_of_unseen
    ) -> Array:
        """Return the features of the schema's typed columns, telling of unseen categories."""
        shape = n_rows, len(self.sources)
        require_memory(8 * shape[0] * shape[1], "Encoding this table", "Encode it in chunks.")
        features, start = np.empty(shape, order="F"), 0
        for column, cells in zip(self.used, values, strict=True):
            block = column.encode(cells, on_unseen)
            features[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        require_finite(features, "X", _NO_INFINITY, [self.columns[k].name for k in self.sources])
        return features


@fork_safe
def learn_encoding(
    table: Table, categorical: Iterable[str | int] | None = (), **how: Any
) -> Encoding:
    """Work out what each column of a table holds, and how to turn it into numbers.

    Parameters
    ----------
    table : data frame, array or list of rows
        Numbers, categories, booleans, dates, free text, identifiers and missing values.
    categorical : list of str or int, optional
        The names or positions of columns that are categories whatever they look like.
    **how
        The fields of `Learning`.

    Returns
    -------
    Encoding

    Examples
    --------
    >>> learn_encoding([[3, 0.5], [1, 0.7], [2, 0.1]], categorical=[0]).describe()
    {'x0': '3 categories', 'x1': 'number'}
    """
    frame, names = named_frame(table)
    forced = forced_places(categorical, names) | frame.categorical
    types, columns = dict[int, ColumnType](), dict[int, Column]()
    exposure = exposure_among(how.pop("exposure", None), names)
    learning = Learning(**how, declared={names[k] for k in frame.categorical}, exposure=exposure)
    if frame.matrix is not None and surely_finite(frame.matrix):
        for k in (k for k, name in enumerate(names) if k not in forced and name != exposure):
            types[k] = ColumnType(names[k], "number")
            columns[k] = NumberColumn.learn(names[k], frame.matrix[:, k], False)
    for piece in column_groups(frame, [k for k in range(len(names)) if k not in types]):
        found = {k: ColumnType(names[k], "text") for k in piece.cells}
        found |= infer_types({k: names[k] for k in piece.cells if k not in forced}, piece)
        for k, values in zip(found, converted(found, piece), strict=True):
            columns[k] = _learn(values, k in forced, learning, found[k].kind == "boolean")
        types |= found
    schema = schema_of(frame, names, [types[k] for k in sorted(types)])
    return Encoding.of(schema, [columns[k] for k in sorted(columns)])


def schema_of(frame: Frame, names: tuple[str, ...], types: list[ColumnType]) -> Schema:
    """Return the schema of a table in memory."""
    return Schema(tuple(types), names, None, frame.names is not None, None, numbered=frame.numbered)


def named_frame(table: Table) -> tuple[Frame, tuple[str, ...]]:
    """Return a table to learn from, and a name for each of its columns."""
    _require_rows(frame := as_frame(table))
    require_distinct(names := frame.names or tuple(f"x{k}" for k in range(frame.shape[1])))
    return frame, names


def _learn(values: pl.Series, forced: bool, how: Learning, boolean: bool = False) -> Column:
    if (name := values.name) == how.exposure:
        if forced or not values.dtype.is_float():
            raise TableError(f"The exposure {name!r} must be a column of numbers.")
        return ExposureColumn.learn(name, values.to_numpy())
    if forced or values.dtype == pl.String:
        return _learn_text(name, levels_of(how.live(values), name in how.declared), forced, how)
    if not values.count():
        return DroppedColumn(name, "it is empty")
    if values.dtype.is_temporal():
        return DateColumn.learn(name, days_of(values), values.dtype != pl.Time, how.detailed)
    if not all_finite(values):
        require_finite(values.fill_null(0).to_numpy()[:, None], "X", _NO_INFINITY, [name])
    if is_row_number(name, values, how.share):
        return DroppedColumn(name, "it numbers the rows")
    kind = BooleanColumn if boolean else NumberColumn
    return kind.learn(name, values.to_numpy(), values.has_nulls())


def _learn_text(name: str, levels: LevelCells, forced: bool, how: Learning) -> Column:
    known, variety = levels.cells.drop_nulls(), 0.0
    if not len(known):
        return DroppedColumn(name, "it is empty")
    if not forced:
        refuse_lists(name, known)
        variety = known.n_unique() / len(known) if len(known) >= ENOUGH_ROWS else 0
        n_words = known.head(10_000).str.count_matches(r" |\p{Han}").to_numpy().mean() + 1
        if variety > 0.5 and n_words >= 3:
            keys = category_keys(levels.cells) if levels.cased else levels.cells
            return TextColumn.learn(name, keys, how.detailed)
    # In a sample of a large table, two rows of one level meet only in proportion to its share.
    if variety > 0.9 and (known.unique_counts() > 1).sum() < 0.1 * how.share * len(known):
        return DroppedColumn(name, "it is an identifier, different in nearly every row")
    if not (column := CategoryColumn.learn(name, levels, how.store_rows)).levels:
        return DroppedColumn(name, "no two rows share a category")
    return replace(column, numbered=how.detailed)


def refuse_lists(name: str, text: pl.Series) -> None:
    """Refuse cells that each hold several values, whether they were nested or spelled so."""
    sample = text.gather_every(len(text) // 1000 + 1)
    if sample.str.contains(_NESTED).sum() <= len(sample) / 2:
        return
    most_bins = min(FEW_LEVELS, max(len(sample), ENOUGH_ROWS) / 2)
    if sample.n_unique() > most_bins or not sample.str.contains(_INTERVAL).all():
        raise TableError(
            f"Column {name!r} holds lists or records, such as {listed(sample[:1])}. Give each of "
            "their items a column, drop it, or declare it categorical."
        )


def is_row_number(name: str, values: pl.Series, share: float = 1.0) -> bool:
    """Tell whether a column numbers the rows. Its name must say so: years also count upwards."""
    if not _ROW_NUMBER_NAME.fullmatch(name) or values.has_nulls():
        return False
    return counts_rows(values.cast(pl.Float64).to_numpy(), share)


def counts_rows(numbers: Array, share: float) -> bool:
    """Tell whether numbers are whole, all different and this share of nearly consecutive ones."""
    if len(numbers) < ENOUGH_ROWS or (numbers[:ENOUGH_ROWS] % 1).any():
        return False
    span = float(numbers.max()) - float(numbers.min())
    dense = len(numbers) - 1 <= span < 4 * len(numbers) / share  # a random split leaves holes
    return bool(dense and not (numbers % 1).any() and len(np.unique(numbers)) == len(numbers))


def exposure_among(exposure: Any, names: Sequence[str]) -> str | None:
    """Return the name of the column that `exposure` gives by name or by position."""
    if exposure is None or isinstance(exposure, str):
        return exposure if exposure is None else names[locate([exposure], names)[0]]
    if _is_position(exposure, len(names)):
        return names[int(exposure)]
    raise TableError(
        f"exposure must be the name of a column of X, or its position from 0 to {len(names) - 1}; "
        f"got {type(exposure).__name__ if np.ndim(exposure) else exposure}."
    )


def forced_places(categorical: Iterable[str | int] | None, names: tuple[str, ...]) -> set[int]:
    if categorical is None:
        return set()
    several = isinstance(categorical, Iterable) and not isinstance(categorical, str)
    places = set()
    for each in categorical if several else [categorical]:
        if isinstance(each, str):
            places.update(locate([each], names))
        elif _is_position(each, len(names)):
            places.add(int(each))
        else:
            raise TableError(
                f"categorical must list column names, or positions from 0 to {len(names) - 1}; "
                f"got {each!r}."
            )
    return places


def _is_position(value: Any, n_columns: int) -> TypeGuard[int]:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    return is_whole and 0 <= value < n_columns


def _require_rows(frame: Frame) -> None:
    for size, what in zip(frame.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise TableError(
                f"X has 0 {what}(s) (shape={frame.shape}) while a minimum of 1 is required."
            )
