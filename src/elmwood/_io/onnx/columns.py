"""Raw columns as ONNX inputs, and their encoding as nodes."""

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from elmwood._io.onnx.dates import MISSING_DATE, encode_dates
from elmwood._io.onnx.graph import ROWS, Graph
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import MISSING_MARKERS
from elmwood._tabular.encoders import DateColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.numbers import marker_numbers
from elmwood._tabular.schema import ColumnType


def encode_columns(g: Graph, encoding: Encoding, dtype: DTypeLike) -> str:
    """Add an input for each column that gives features, and the nodes that encode them."""
    types = {column_type.name: column_type for column_type in encoding.schema.columns}
    blocks = []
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
            blocks.append(_categories(g, column, column_type, cells))
        elif isinstance(column, DateColumn):
            about = f"Seconds since 1970, or {MISSING_DATE} for a missing value."
            blocks += encode_dates(g, column, g.input(name, np.int64, [ROWS, 1], about))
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


def _categories(g: Graph, column: CategoryColumn, column_type: ColumnType, cells: str) -> str:
    spellings = _spellings(column, column_type)
    # The library's own reading of each spelling decides what the graph makes of it.
    places = column.places(column_type.parse(column_type.text(pl.Series(spellings))))
    n_words = max(len(each.split()) for each in spellings) + 1
    lookup = {_key(each, n_words): int(at) for each, at in zip(spellings, places, strict=True)}
    found = g(
        "LabelEncoder",
        _keys(g, cells, n_words),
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


def _key(text: str, n_words: int) -> bytes:
    """Return text as `_keys` makes it: exactly `n_words` words, with A to Z in lower case."""
    words = text.encode().lower().split()
    return b" ".join(words + [b""] * (n_words - len(words)))


def _keys(g: Graph, cells: str, n_words: int) -> str:
    # Only the C locale is on every machine. ONNX cannot strip spaces, but it can split at them.
    text = g("Reshape", cells, [-1])
    text = g("StringNormalizer", text, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    words = g("StringSplit", text, n_outputs=2, maxsplit=n_words)
    blanks = g("Expand", np.array([""] * n_words), g("Shape", cells))
    words = g.join([words, blanks])
    key = g("Gather", words, 0, axis=1)
    for k in range(1, n_words):
        key = g(
            "StringConcat", g("StringConcat", key, np.array(" ")), g("Gather", words, k, axis=1)
        )
    return key
