"""Dates as SQL. Engines differ in their calendars' functions, so this one is arithmetic."""

from collections.abc import Callable
from functools import cache, partial
from math import tau

import sqlglot
from sqlglot import exp

from elmwood._io.sql.query import Expression, Query, clipped, spelled
from elmwood._tabular.encoders import CYCLES, DateColumn
from elmwood._tabular.schema import ColumnType


def days_in(cell: Expression, kind: ColumnType, dialect: str) -> Expression:
    """Return a date's days since 1970, or a time's share of a day."""
    if dialect == "sqlite":  # whose dates are text, and exact to a millisecond
        origin = "2451544.5" if kind.kind == "time" else "2440587.5"
        form = f"ROUND((JULIANDAY(:cell) - {origin}) * 864e5) / 864e5"
        return exp.replace_placeholders(sqlglot.parse_one(form, dialect=dialect), cell=cell)
    name = "TIME" if kind.kind == "time" else "TIMESTAMPTZ" if kind.zone else "TIMESTAMP"
    seconds: Expression = exp.TimeToUnix(this=exp.cast(cell, name))
    if dialect not in ("duckdb", "postgres"):  # for the others, SQLGlot knows only this way
        start = exp.cast(exp.Literal.string("00:00:00" if name == "TIME" else "1970-01-01"), name)
        seconds = exp.DateDiff(this=seconds.this, expression=start, unit=exp.var("SECOND"))
    return exp.Div(this=exp.cast(seconds, "DOUBLE"), expression=exp.Literal.number("86400e0"))


def date_features(query: Query, column: DateColumn, days: str) -> list[Callable[[], str]]:
    """Return what names each of the column's features."""
    missing = " OR ".join(
        [f"{days} IS NULL", *(f"FLOOR({days}) = {spelled(k)}" for k in column.strays)]
    )
    day = query.formula(f"CASE WHEN {missing} THEN {spelled(column.fill)} ELSE {days} END")
    texts = [clipped(day, *column.span), *[day] * column.unclipped] if column.span else []
    for cycle in column.cycles:
        angle = f"{spelled(tau / CYCLES[cycle][0])} * {day}"
        texts += [f"CASE WHEN {missing} THEN 0 ELSE {wave}({angle}) END" for wave in ("SIN", "COS")]
    calendar = cache(partial(_calendar, query, day))
    parts = [
        partial(lambda part: query.formula(calendar()[part]), each) for each in column.calendar
    ]
    flag = [f"CASE WHEN {missing} THEN 1 ELSE 0 END"] * column.has_missing
    return [
        *(partial(query.formula, t) for t in texts),
        *parts,
        *(partial(query.formula, t) for t in flag),
    ]


def _calendar(query: Query, day: str) -> dict[str, str]:
    """Return each part's formula, from years that start in March and repeat every 400."""
    whole = f"FLOOR({day} + 1e-9)"
    era = query.formula(_remainder(f"({whole} + 719468)", 146097))
    leap_days = f"FLOOR({era} / 1460e0) - FLOOR({era} / 36524e0) + FLOOR({era} / 146096e0)"
    years = f"FLOOR(({era} - ({leap_days})) / 365e0)"
    since = query.formula(f"{era} - 365 * {years} - FLOOR({years} / 4e0) + FLOOR({years} / 1e2)")
    month = f"FLOOR((5 * {since} + 2) / 153e0)"
    year = query.formula(years)
    in_month = f"({since} - FLOOR((153 * {month} + 2) / 5e0))"
    length = f"FLOOR((153 * {month} + 155) / 5e0) - FLOOR((153 * {month} + 2) / 5e0)"
    length = f"CASE WHEN {since} >= 337 THEN 28 + {_leap(f'({year} + 1)')} ELSE {length} END"
    return {
        "month": _remainder(f"({month} + 2)", 12),
        "day_of_year": f"{since} + CASE WHEN {since} >= 306 THEN -306 ELSE 59 + {_leap(year)} END",
        "day_of_month": in_month,
        "days_to_month_end": f"{length} - 1 - {in_month}",
        "weekday": _remainder(f"({whole} + 3)", 7),
        "hour": f"FLOOR(24e6 * ({day} - {whole}) + 0.5e0) / 1e6",
    }


def _remainder(whole: str, divisor: int) -> str:
    return f"({whole} - {divisor} * FLOOR({whole} / {divisor}e0))"


def _leap(year: str) -> str:
    """Return 1 for a leap year, and otherwise 0."""
    a, b, c = (f"(FLOOR({year} / {k}e0) - FLOOR(({year} - 1) / {k}e0))" for k in (4, 100, 400))
    return f"{a} - {b} + {c}"
