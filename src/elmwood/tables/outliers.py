"""Spotting a number that stands for a gap, such as -200 or 999."""

import numpy as np
import polars as pl

from elmwood.common.types import Array
from elmwood.tables.names import listed
from elmwood.tables.options import Note

_FEW_VALUES = 10  # among so few, no value is far out


def far_out_notes(values: pl.DataFrame) -> list[Note]:
    """Warn of frequent values far from the rest of their columns, which often stand for gaps."""
    suspects: dict[float, list[str]] = {}
    for column in values.gather_every(values.height // 20_000 + 1):
        if column.dtype.is_float():
            for value in _far_out(np.sort(column.drop_nulls().to_numpy())):
                suspects.setdefault(value, []).append(column.name)
    return [
        Note(
            f"{value:.15g} is frequent in {listed(names, 3)}, and far from the other values. "
            f"If it means a gap, use --missing={value:.15g}.",
            warning=True,
        )
        for value, names in list(suspects.items())[:5]
    ]


def _far_out(ordered: Array) -> list[float]:
    found = []
    for end in (0, -1) if len(ordered) else ():
        value, rest = ordered[end], ordered[ordered != ordered[end]] / 2  # halves cannot overflow
        frequent = len(ordered) - len(rest) >= max(5, len(ordered) / 100)
        if value and frequent and np.count_nonzero(np.diff(rest)) >= _FEW_VALUES:
            spread = rest[len(rest) * 9 // 10] - rest[len(rest) // 10]
            if abs(rest[end] - value / 2) / 2 > spread > 0:
                found.append(float(value))
    return found
