"""The additive model's terms as tables that a person can read and sign."""

from collections.abc import Container, Sequence
from math import prod

import numpy as np
import polars as pl

from elmwood._models.additive.axes import Axis, Cross, Knots, Term, Words, columns_of
from elmwood._models.additive.effects import Effects
from elmwood._tabular.readable import OTHER, Readable
from elmwood._utils.types import Array

INTERCEPT = "(intercept)"
MEASURES = ("effect", "factor", "standard_error", "weight")


def term_name(term: Term, features: Sequence[Readable]) -> str:
    """Name a term by its columns."""
    return " × ".join(features[k].title for k in columns_of(term))


def pair_names(effects: Effects, features: Sequence[Readable]) -> list[str]:
    """Name the terms of two columns, the most promising first."""
    return [term_name(term, features) for term in effects.terms if len(columns_of(term)) > 1]


def tables_of(
    effects: Effects, features: Sequence[Readable], outputs: pl.Series | None
) -> dict[str, pl.DataFrame]:
    """Return the intercept and each term. Several `outputs` each get lines of their own."""
    values = np.vstack([effects.intercept, effects.values])
    measures = {"effect": values}
    if effects.link.name in ("log", "logistic"):
        measures["factor"] = np.exp(values)
    support, unknown = effects.support, np.full(values.shape, np.nan)  # as in earlier files
    measures["standard_error"] = support.errors if support else unknown
    measures["weight"] = support.weights[:, None] + 0 * values if support else unknown

    tables, start = dict[str, pl.DataFrame](), 0
    for term in ((), *effects.terms):
        keys, nodes = _nodes(term, features)
        is_first = np.zeros(len(nodes), bool)  # names that share a node show its weight once
        is_first[np.unique(nodes, return_index=True)[1]] = True
        own = {name: each[start + nodes] for name, each in measures.items()}
        own["weight"] = own["weight"] * is_first[:, None]
        if not term and np.isfinite(effects.bounds).any():
            own["least_score"], own["greatest_score"] = effects.bounds[:, None]
        name = _unused(term_name(term, features) or INTERCEPT, tables)
        tables[name], start = _frame(keys, own, outputs), start + prod(axis.size for axis in term)
    return tables


def _nodes(term: Term, features: Sequence[Readable]) -> tuple[list[pl.Series], Array]:
    """Return a column of knots or levels for each of a term's columns, and each line's node."""
    keys, nodes = list[pl.Series](), np.zeros(1, int)
    for axis in term:
        own, places = _along(axis, features)
        before, after = np.indices((len(nodes), len(places))).reshape(2, -1)
        keys = [each[before] for each in keys] + [each[after] for each in own]
        nodes = nodes[before] * axis.size + places[after]
    return keys, nodes


def _along(axis: Axis, features: Sequence[Readable]) -> tuple[list[pl.Series], Array]:
    own = [features[k] for k in axis.columns]
    if isinstance(axis, Knots):
        return [own[0].show(axis.knots).alias(own[0].title)], np.arange(axis.size)
    if isinstance(axis, Cross):
        cells = zip(own, np.unravel_index(axis.keys, axis.sizes), strict=True)
        keys = [
            pl.Series(f.title, [*np.take(np.array(f.names, object), at, mode="clip"), OTHER])
            for f, at in cells
        ]
        return keys, np.arange(axis.size)
    names = own[0].names[: axis.size] if isinstance(axis, Words) else own[0].names
    return [pl.Series(own[0].title, names)], np.arange(len(names)).clip(max=axis.size - 1)


def _frame(
    keys: list[pl.Series], measures: dict[str, Array], outputs: pl.Series | None
) -> pl.DataFrame:
    n_lines, n_outputs = measures["effect"].shape
    which, lines = np.indices((n_outputs, n_lines)).reshape(2, -1)
    columns = {} if outputs is None else {outputs.name: outputs.gather(which)}
    for key in keys:
        columns[_unused(key.name, [*columns, *MEASURES])] = key[lines]
    numbers = {
        name: np.where(np.isinf(each), np.nan, each).T.ravel() for name, each in measures.items()
    }
    return pl.DataFrame(columns | numbers, nan_to_null=True)


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
