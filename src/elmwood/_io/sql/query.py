"""Writing a query as a run of named expressions. Users' text enters only as SQLGlot's literals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from elmwood._utils.types import Array

Expression = Any
string = exp.Literal.string

_SOURCE = "source_rows"
_BRANCHES = 8  # of a search's CASE; SQLite's parser cannot nest many
_SUMMED = 32  # terms within one pair of brackets, since engines limit an expression's depth


class Query:
    """Nested SELECTs. Each value is worked out in the first one that has all that it needs."""

    def __init__(self, table: str, dialect: str) -> None:
        sqlglot.Dialect.get_or_raise(dialect)
        # A plain name is left to the engine's own rule for letter case.
        names = [exp.to_identifier(each) for each in table.rsplit(".", 2)[::-1]]
        parts = dict(zip(("this", "db", "catalog"), names, strict=False))
        self.table = exp.Table(**parts, alias=exp.TableAlias(this=exp.to_identifier(_SOURCE)))
        self.dialect = dialect
        self._stages: list[list[Expression]] = [[]]
        self._depths: dict[str, int] = {}

    def column(self, name: str) -> Expression:
        """Refer to one of the table's columns. Alone, SQLite would take an absent one for text."""
        return exp.Column(
            this=exp.to_identifier(name, quoted=True), table=exp.to_identifier(_SOURCE)
        )

    def named(self, value: Expression) -> str:
        """Add a value, which may use earlier ones or else the table's columns. Return its name."""
        own = (each.name for each in value.find_all(exp.Column) if not each.this.quoted)
        depth = max((self._depths[name] + 1 for name in own), default=0)
        self._stages += [[]] * (depth == len(self._stages))
        self._depths[name := f"v{len(self._depths)}"] = depth
        self._stages[depth].append(exp.Alias(this=value, alias=exp.to_identifier(name)))
        return name

    def formula(self, text: str) -> str:
        """Add some arithmetic on earlier values, which holds none of the user's text."""
        return self.named(sqlglot.parse_one(text))

    def sql(self, outputs: dict[str, Expression]) -> str:
        """Return the query that selects these."""
        last = [
            exp.Alias(this=v, alias=exp.to_identifier(n, quoted=True)) for n, v in outputs.items()
        ]
        source: Expression = self.table
        for k, stage in enumerate(self._stages):
            select = exp.Select(expressions=[exp.Star()] * bool(k) + (stage or [number(0)]))
            select = select.from_(source, copy=False)
            if self.dialect in ("postgres", "sqlite"):  # which would else work each value out anew
                select = select.offset(0, copy=False)
            if self.dialect == "sqlite":  # whose OFFSET needs a LIMIT
                select = select.limit(-1, copy=False)
            source = select.subquery(f"step{k}", copy=False)
        whole = exp.Select(expressions=last).from_(source, copy=False)
        return whole.sql(self.dialect, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def value(name: str) -> Expression:
    """Refer to a named value."""
    return exp.Column(this=exp.Identifier(this=name, quoted=False))


def spelled(figure: float) -> str:
    """Spell a number so that engines take it for a float, and not for a decimal."""
    return np.format_float_scientific(figure, trim="0")


def number(figure: float) -> Expression:
    """Return a whole number's literal, or else a float's."""
    return exp.Literal(
        this=str(figure) if isinstance(figure, int) else spelled(figure), is_string=False
    )


def case(
    branches: Sequence[tuple[Expression, Expression]], otherwise: Expression, on: Expression = None
) -> Expression:
    """Return the first result whose condition holds, or equals `on`."""
    if not branches:
        return otherwise
    return exp.Case(this=on, ifs=[exp.If(this=c, true=r) for c, r in branches], default=otherwise)


def search(
    name: str, edges: Array, result: Callable[[int], Expression], first: int = 0
) -> Expression:
    """Return the `result` for the number of rising edges that a value has reached."""
    if not len(edges):
        return result(first)
    step = -(-(len(edges) + 1) // _BRANCHES)
    parts = [
        search(name, edges[k : k + step - 1], result, first + k)
        for k in range(0, len(edges) + 1, step)
    ]
    below = (
        exp.LT(this=value(name), expression=number(e)) for e in edges[step - 1 :: step].tolist()
    )
    return case(list(zip(below, parts, strict=False)), parts[-1])


def total(terms: Sequence[Expression]) -> Expression:
    """Return the sum of some expressions."""
    if len(terms) > _SUMMED:
        starts = range(0, len(terms), _SUMMED)
        return total([exp.Paren(this=total(terms[k : k + _SUMMED])) for k in starts])
    so_far, *rest = terms
    for each in rest:
        so_far = exp.Add(this=so_far, expression=each)
    return so_far


def clipped(text: str, low: float, high: float) -> str:
    """Return the formula of a named value within some bounds."""
    ends = [(sign, end) for sign, end in (("<", low), (">", high)) if abs(end) < 1e308]
    branches = " ".join(
        f"WHEN {text} {sign} {spelled(end)} THEN {spelled(end)}" for sign, end in ends
    )
    return f"CASE {branches} ELSE {text} END" if ends else text
