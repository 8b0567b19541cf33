"""Raw columns as ONNX inputs, and their encoding as nodes."""

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from elmwood._io.onnx.dates import MISSING_DATE, encode_dates
from elmwood._io.onnx.graph import ROWS, Graph
from elmwood._io.onnx.words import key_of, keys, words_of
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import MISSING_MARKERS
from elmwood._tabular.encoders import DateColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.numbers import marker_numbers
from elmwood._tabular.schema import ColumnType


def encode_columns(g: Graph, encoding: Encoding, dtype: DTypeLike) -> str:
    """Add an input for each column that gives features, and the nodes that encode them."""
    types = {column_type.name: column_type for column_type in encoding.schema.columns}
    blocks: list[str] = []
    waiting = {}  # the categories are tidied together, by their places among the blocks
    for k, column in enumerate(encoding.columns):
        name = column.name or f"unnamed column {k}"
        column_type = types.get(column.name, ColumnType(name, "text"))
        if isinstance(column, NumberColumn):
            cells = g.input(name, dtype, [ROWS, 1], "A number, or NaN for a missing value.")
            markers = np.array(
                marker_numbers(column_type.missing), dtype
            )  # rounded as the input is
            blocks += _numbers(g, column, markers.tolist(), g.cast(cells, np.float64))
        elif isinstance(column, CategoryColumn):
            cells = g.input(
                name, object, [ROWS, 1], "A category, or empty text for a missing value."
            )
            waiting[len(blocks)] = column, column_type
            blocks.append(cells)
        elif isinstance(column, DateColumn):
            about = f"Seconds since 1970, or {MISSING_DATE} for a missing value."
            blocks += encode_dates(g, column, g.input(name, np.int64, [ROWS, 1], about))
        elif column.features():
            raise TypeError(f"{type(column).__name__} has no graph.")
    spellings = [_spellings(*each) for each in waiting.values()]
    n_words = [max(len(words_of(text)) for text in each) + 1 for each in spellings]
    found = keys(g, [blocks[k] for k in waiting], n_words) if waiting else []
    for (k, each), texts, count, key in zip(
        waiting.items(), spellings, n_words, found, strict=True
    ):
        blocks[k] = _categories(g, *each, texts, count, key)
    return g.join(blocks)


def encode_matrix(g: Graph, encoding: Encoding, rows: str) -> str:
    """Add the nodes that fill and mark the missing values in a matrix of numbers."""
    sources = encoding.sources
    missing = g("IsNaN", cells := g("Gather", rows, sources, axis=1))
    fills = np.array([getattr(column, "fill", 0.0) for column in encoding.columns], float)[sources]
    is_marker = np.diff(sources, prepend=-1) == 0
    return g("Where", is_marker, g.cast(missing, np.float64), g("Where", missing, fills, cells))


def _numbers(g: Graph, column: NumberColumn, markers: list[float], cells: str) -> list[str]:
    missing = g("IsNaN", cells)
    for marker in markers:
        missing = g("Or", missing, g("Equal", cells, marker))
    filled = g("Where", missing, float(column.fill), cells)
    return [filled, g.cast(missing, np.float64)] if column.has_missing else [filled]


def _categories(
    g: Graph,
    column: CategoryColumn,
    column_type: ColumnType,
    spellings: list[str],
    n_words: int,
    key: str,
) -> str:
    # The library's own reading of each spelling decides what the graph makes of it.
    places = column.places(column_type.parse(column_type.text(pl.Series(spellings))))
    lookup = {key_of(each, n_words): int(at) for each, at in zip(spellings, places, strict=True)}
    found = g(
        "LabelEncoder",
        key,
        keys_strings=list(lookup),
        values_int64s=list(lookup.values()),
        default_int64=len(column.levels),
    )
    return g("Gather", column.vectors(np.arange(len(column.levels) + 2)).astype(float), found)


def _spellings(column: CategoryColumn, column_type: ColumnType) -> list[str]:
    """List the ways to write a level or a missing value that the graph's tidying misses."""
    spellings = [*column.levels, *MISSING_MARKERS, *column_type.missing]
    whole = [each for each in spellings if each.removeprefix("-").isdecimal()]
    if column_type.digits:
        whole += [each.lstrip("0") or "0" for each in whole]
    accented = [each for each in spellings if not each.isascii()]
    cased = [case(each) for each in accented for case in (str.upper, str.title, str.capitalize)]
    return [*cased, *whole, *(f"{each}.0" for each in whole), *spellings]  # the later one wins
