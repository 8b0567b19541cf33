"""Raw columns as SQL, read as the encoding reads them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial

from sqlglot import exp

from elmwood._io.known_cells import known_cells
from elmwood._io.sql.dates import date_features, days_in
from elmwood._io.sql.query import Expression, Query, case, clipped, number, spelled, string, value
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import MISSING_NUMBER_MARKERS
from elmwood._tabular.encoders import BooleanColumn, Column, DateColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.numbers import marker_numbers
from elmwood._tabular.schema import ColumnType

_TRUE, _FALSE = ("true", "t", "yes", "1", "1.0"), ("false", "f", "no", "0", "0.0")
_FEW_SPELLINGS, _ENDING = 200, 2
_ODD_SPACES = "\t\n\r\xa0"


def features_in(query: Query, encoding: Encoding) -> Callable[[int], str]:
    """Return what names each feature. Only those that are asked for join the query."""
    types = {each.name: each for each in encoding.schema.columns}
    sources = encoding.sources.tolist()

    @cache
    def of_column(k: int) -> list[Callable[[], str]]:
        return _features(query, column := encoding.columns[k], types[column.name])

    return cache(lambda k: of_column(sources[k])[k - sources.index(sources[k])]())


def _features(query: Query, column: Column, kind: ColumnType) -> list[Callable[[], str]]:
    cell = query.column(column.name)
    if isinstance(column, CategoryColumn):  # of whose features only the last, its place, is used
        return [partial(_place, query, column, kind, cell)] * len(column.features())
    if isinstance(column, DateColumn):
        days = days_in(cell.copy(), kind, query.dialect)
        days = _or_error(query, cell, days, days.copy().is_(exp.Null()), "an ISO date")
        return date_features(query, column, query.named(_unless_marked(cell, kind, days)))
    is_odd = exp.Glob(this=exp.Trim(this=cell.copy()), expression=string("*[^0-9.eE+-]*"))
    read = _or_error(query, cell, exp.cast(cell, "DOUBLE"), is_odd, "a plain number")
    if isinstance(column, BooleanColumn):
        is_true, is_false = _among(_folded(cell), _TRUE), _among(_folded(cell), _FALSE)
        read = case([(is_true, number(1.0)), (is_false, number(0.0))], exp.Null())
    name = query.named(_unless_marked(cell, kind, read))
    if not isinstance(column, NumberColumn):  # an exposure, which gives NULL where Python refuses
        return [partial(query.formula, f"CASE WHEN {name} >= 0 THEN {name} END")]
    marks = [f"{name} = {spelled(each)}" for each in marker_numbers(kind.missing)]
    missing, fill = " OR ".join([f"{name} IS NULL", *marks]), spelled(column.fill)
    pairs = [(fill, clipped(name, *column.ends)), *[("1", "0")] * column.has_missing]
    for side, fence in column.fences:
        beyond = f"{name} {'<' if side < 0 else '>'} {spelled(fence)}"
        pairs.append(("0", f"CASE WHEN {beyond} THEN 1 ELSE 0 END"))
    return [partial(query.formula, f"CASE WHEN {missing} THEN {a} ELSE {b} END") for a, b in pairs]


def _or_error(
    query: Query, cell: Expression, read: Expression, is_odd: Expression, wanted: str
) -> Expression:
    """Make SQLite fail, as other engines do, on text that it would take for zero or for NULL."""
    if query.dialect != "sqlite":
        return read
    # SQLite has no way to raise an error, but it quotes a bad JSON path. NULL passes through.
    words = exp.DPipe(this=string(f"Not {wanted}: "), expression=cell.copy())
    failure = exp.Anonymous(this="JSON_EXTRACT", expressions=[string("{}"), words])
    return case([(is_odd, failure)], read)


def _unless_marked(cell: Expression, kind: ColumnType, read: Expression) -> Expression:
    """Give NULL for text that means a missing value, which SQLite would cast to zero."""
    markers = [*MISSING_NUMBER_MARKERS, *map(str.lower, kind.missing)]
    return case([(_among(_folded(cell), markers), exp.Null())], read)


def _place(query: Query, column: CategoryColumn, kind: ColumnType, cell: Expression) -> str:
    """Look a cell up as spelled, where an engine could fold it wrongly, and then in lower case."""
    text: Expression = exp.cast(cell, "TEXT")
    for old in [*_ODD_SPACES, "  ", "  ", "  "]:
        text = exp.Replace(this=text, expression=string(old), replacement=string(" "))
    key = query.named(exp.Coalesce(this=exp.Trim(this=text), expressions=[string("")]))
    cells = {" ".join(text.split()): read for text, read in known_cells(column, kind).items()}
    if set(column.levels) <= {"true", "false"}:  # which SQLite holds as numbers
        cells |= {"1": "true", "0": "false"}
    exact = {
        t: column.place_of(read) for t, read in cells.items() if column.cased or not t.isascii()
    }
    folded = {t.lower(): column.folded_place_of(read) for t, read in cells.items()}
    lower = query.named(exp.Lower(this=value(key)))
    found = [
        _looked_up(query, name, places)
        for name, places in ((key, exact), (lower, folded))
        if places
    ]
    unseen = number(len(column.levels))
    return query.named(exp.Coalesce(this=found[0], expressions=[*found[1:], unseen]))


def _looked_up(query: Query, name: str, places: dict[str, int]) -> Expression:
    """Give a text's place, or NULL. Engines try each WHEN in turn, so many go by their endings."""
    by_ending, width = defaultdict(list), _ENDING * (len(places) > _FEW_SPELLINGS)
    for text, place in places.items():
        if "\0" not in text:  # which no engine's text holds
            by_ending[(" " * width + text)[len(text) :]].append((string(text), number(place)))
    cases = [(string(end), case(own, exp.Null(), value(name))) for end, own in by_ending.items()]
    if not width:
        return cases[0][1] if cases else exp.Null()
    ending = query.formula(f"SUBSTRING('{' ' * width}' || {name}, LENGTH({name}) + 1, {width})")
    return case(cases, exp.Null(), value(ending))


def _folded(cell: Expression) -> Expression:
    return exp.Lower(this=exp.Trim(this=exp.cast(cell, "TEXT")))


def _among(text: Expression, words: Iterable[str]) -> Expression:
    return exp.In(this=text, expressions=list(map(string, words)))
