"""Raw columns as ONNX inputs, and their encoding as nodes."""

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from elmwood._io.onnx.graph import ROWS, Graph
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import GAPS
from elmwood._tabular.encoders import NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.numbers import marker_numbers
from elmwood._tabular.schema import ColumnType


def encode_columns(g: Graph, encoding: Encoding, dtype: DTypeLike) -> str:
    """Add an input for each column that gives features, and the nodes that encode them."""
    readings = {reading.name: reading for reading in encoding.schema.columns}
    blocks = []
    for k, column in enumerate(encoding.columns):
        name = column.name or f"unnamed column {k}"
        reading = readings.get(column.name, ColumnType(name, "text"))
        if isinstance(column, NumberColumn):
            cells = g.input(name, dtype, [ROWS, 1], "A number, or NaN for a gap.")
            markers = np.array(marker_numbers(reading.missing), dtype)  # rounded as the input is
            blocks += _numbers(g, column, markers.tolist(), g.cast(cells, np.float64))
        elif isinstance(column, CategoryColumn):
            cells = g.input(name, object, [ROWS, 1], "A category, or empty text for a gap.")
            blocks.append(_categories(g, column, reading, cells))
    return g.join(blocks)


def _numbers(g: Graph, column: NumberColumn, markers: list[float], cells: str) -> list[str]:
    gaps = g("IsNaN", cells)
    for marker in markers:
        gaps = g("Or", gaps, g("Equal", cells, marker))
    filled = g("Where", gaps, float(column.fill), cells)
    return [filled, g.cast(gaps, np.float64)] if column.has_missing else [filled]


def _categories(g: Graph, column: CategoryColumn, reading: ColumnType, cells: str) -> str:
    spellings = _spellings(column, reading)
    # The library's own reading of each spelling decides what the graph makes of it.
    places = column.places(reading.parse(reading.text(pl.Series(spellings))))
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


def _spellings(column: CategoryColumn, reading: ColumnType) -> list[str]:
    """List the ways to write a level or a gap that the graph's tidying does not make equal."""
    spellings = [*column.levels, *GAPS, *reading.missing]
    whole = [each for each in spellings if each.removeprefix("-").isdecimal()]
    if reading.digits:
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
