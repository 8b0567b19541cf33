"""Raw columns as ONNX inputs, and their encoding as nodes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from elmwood._io.known_cells import known_cells
from elmwood._io.onnx.dates import MISSING_DATE, encode_dates
from elmwood._io.onnx.graph import ROWS, Graph
from elmwood._io.onnx.numerics import finite
from elmwood._io.onnx.words import key_of, keys, words_of
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoders import DateColumn, ExposureColumn, NumberColumn, Role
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
            markers = np.array(marker_numbers(column_type.missing), dtype)  # rounded as inputs are
            blocks += _numbers(g, column, markers.tolist(), g.cast(cells, np.float64))
        elif isinstance(column, ExposureColumn):
            cells = g.input(name, dtype, [ROWS, 1], "The exposure, zero or more.")
            cells = g.cast(cells, np.float64)
            blocks.append(finite(g, g("Where", g("Less", cells, 0.0), np.nan, cells)))
        elif isinstance(column, CategoryColumn):
            about = "A category, or empty text for a missing value."
            waiting[len(blocks)] = column, column_type
            blocks.append(g.input(name, object, [ROWS, 1], about))
        elif isinstance(column, DateColumn):
            about = f"Seconds since 1970, or {MISSING_DATE} for a missing value."
            blocks += encode_dates(g, column, g.input(name, np.int64, [ROWS, 1], about))
        elif column.features():
            raise TypeError(f"{type(column).__name__} has no graph.")
    columns, texts = list(waiting.values()), [blocks[k] for k in waiting]
    places = _places(g, columns, texts, keeps_case=False)
    cased = [k for k, (column, _) in enumerate(columns) if column.cased]
    exact = _places(g, [columns[k] for k in cased], [texts[k] for k in cased], keeps_case=True)
    for k, found in zip(cased, exact, strict=True):
        places[k] = g("Where", g("Less", found, 0), places[k], found)
    for k, (column, _), found in zip(waiting, columns, places, strict=True):
        table = column.vectors(np.arange(len(column.levels) + 2)).astype(float)
        blocks[k] = g("Gather", table, found)
    return g.join(blocks)


def encode_matrix(g: Graph, encoding: Encoding, rows: str) -> str:
    """Add the nodes that do as `_numbers` for every column of a matrix at once."""
    used = (each for each in encoding.columns if each.features())
    columns = [
        c if isinstance(c, NumberColumn) else NumberColumn(c.name, np.nan, False) for c in used
    ]
    widths = [len(each.features()) for each in columns]
    cells = g("Gather", rows, encoding.sources, axis=1)
    is_exposure = encoding.roles == Role.EXPOSURE
    missing = g("Or", g("IsNaN", cells), g("And", g("Less", cells, 0.0), is_exposure))
    fills = np.repeat([each.fill for each in columns], widths)
    filled = finite(g, g("Where", missing, fills, cells))
    features = g.clip(filled, *np.repeat([each.ends for each in columns], widths, axis=0).T)
    # A side of 0 marks a missing indicator.
    marks = [[(0, 0.0)] * (1 + each.has_missing) + each.fences for each in columns]
    sides, fences = np.concatenate(marks).T
    beyond = g("Greater", g("Mul", filled, sides), sides * fences)
    marked = g.cast(g("Or", beyond, g("And", missing, sides == 0)), np.float64)
    return g("Where", np.diff(encoding.sources, prepend=-1) == 0, marked, features)


def _numbers(g: Graph, column: NumberColumn, markers: list[float], cells: str) -> list[str]:
    missing = g("IsNaN", cells)
    for marker in markers:
        missing = g("Or", missing, g("Equal", cells, marker))
    filled = finite(g, g("Where", missing, float(column.fill), cells))
    beyond = [g("Less" if side < 0 else "Greater", filled, fence) for side, fence in column.fences]
    marks = [g.cast(each, np.float64) for each in [missing] * column.has_missing + beyond]
    return [g.clip(filled, *column.ends) if column.codes else filled, *marks]


def _places(
    g: Graph, columns: list[tuple[CategoryColumn, ColumnType]], cells: list[str], keeps_case: bool
) -> list[str]:
    """Look up some columns' cells. Where case is kept, one that is not found gives -1."""
    spellings = [known_cells(*each) for each in columns]
    n_words = [max(len(words_of(text)) for text in each) + 1 for each in spellings]
    found, places = keys(g, cells, n_words, keeps_case) if columns else [], []
    for (column, _), texts, count, key in zip(columns, spellings, n_words, found, strict=True):
        place_of = column.place_of if keeps_case else column.folded_place_of
        lookup = {key_of(text, count, keeps_case): place_of(cell) for text, cell in texts.items()}
        table: Any = {"keys_strings": list(lookup), "values_int64s": list(lookup.values())}
        unknown = -1 if keeps_case else len(column.levels)
        places.append(g("LabelEncoder", key, default_int64=unknown, **table))
    return places
