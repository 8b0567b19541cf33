"""The additive model's scores as SQL: each table is a search among its knots or levels."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from sqlglot import exp

from elmwood._io.sql.query import Expression, Query, case, clipped, number, search, total, value
from elmwood._models.additive.axes import Axis, Cross, Knots
from elmwood._models.additive.effects import Effects
from elmwood._utils.types import Array

_LISTED = 32


def effects_scores(query: Query, effects: Effects, feature: Callable[[int], str]) -> list[str]:
    """Return the formula of each output's score, within its bounds."""

    @cache
    def along(axis: Axis) -> str:
        if not isinstance(axis, Cross):
            return feature(axis.columns[0])
        strides = np.cumprod([1, *axis.sizes[:0:-1]])[::-1]
        places = (
            clipped(feature(k), 0, n - 1) for k, n in zip(axis.columns, axis.sizes, strict=True)
        )
        return query.formula(" + ".join(f"{s} * {p}" for s, p in zip(strides, places, strict=True)))

    scores = []
    for k, intercept in enumerate(effects.intercept.tolist()):
        pairs = zip(effects.terms, effects.tables, strict=True)
        terms = [_looked_up(term, table[..., k], along) for term, table in pairs]
        whole = exp.Cast(this=total([number(intercept), *terms]), to=exp.DataType.build("DOUBLE"))
        scores.append(clipped(query.named(whole), *effects.bounds[:, k]))
    return scores


def _looked_up(axes: Sequence[Axis], table: Array, along: Callable[[Axis], str]) -> Expression:
    if not axes:
        return number(float(table))
    axis, *rest = axes
    name = along(axis)
    if isinstance(axis, Cross):
        return search(name, axis.keys[_LISTED::_LISTED], partial(_cells, name, axis.keys, table))
    if not isinstance(axis, Knots):
        return search(name, np.arange(1, axis.size), lambda k: _looked_up(rest, table[k], along))

    def between(k: int) -> Expression:
        start = _looked_up(rest, table[max(k - 1, 0)], along)
        if k in (0, axis.size) or (table[k] == table[k - 1]).all():
            return start
        low, high = axis.knots[k - 1 : k + 1].tolist()
        step = exp.Paren(this=exp.Sub(this=value(name), expression=number(low)))
        slope = _looked_up(rest, (table[k] - table[k - 1]) / (high - low), along)
        return total([start, exp.Mul(this=step, expression=slope)])

    return search(name, axis.knots, between)


def _cells(name: str, keys: Array, table: Array, k: int) -> Expression:
    """Look a key up among a few of a cross's. Any other is its last node's."""
    own = slice(k * _LISTED, (k + 1) * _LISTED)
    pairs = zip(keys[own].tolist(), table[own].tolist(), strict=False)
    return case([(number(a), number(b)) for a, b in pairs], number(float(table[-1])), value(name))
