"""Dates and times as ONNX inputs, and their calendar as nodes."""

import numpy as np

from elmwood._io.onnx.features import cosine
from elmwood._io.onnx.graph import Graph
from elmwood._tabular.encoders import CYCLES, DateColumn

MISSING_DATE = np.iinfo(np.int64).min  # NumPy's NaT


def encode_dates(g: Graph, column: DateColumn, seconds: str) -> list[str]:
    """Add the nodes that do as the column's `encode`, given seconds since 1970."""
    missing = g("Equal", seconds, MISSING_DATE)
    seconds = seconds if column.trend else g("Mod", seconds, 86_400)
    days = g("Where", missing, column.fill, g("Div", g.cast(seconds, np.float64), 86_400.0))
    for stray in column.strays:
        missing = g("Or", missing, g("Equal", g("Floor", days), stray))
        days = g("Where", missing, column.fill, days)
    parts = []
    if column.span:
        parts = [g.clip(days, *map(float, column.span)), *[days] * column.unclipped]
    for cycle in column.cycles:
        turns = g("Div", days, CYCLES[cycle][0])
        angle = g("Mul", g("Sub", turns, g("Floor", turns)), 2 * np.pi)
        parts += [g("Where", missing, 0.0, wave) for wave in (g("Sin", angle), cosine(g, angle))]
    if column.calendar:
        calendar = _calendar(g, days)
        parts += [calendar[name] for name in column.calendar]
    return parts + [g.cast(missing, np.float64)] * column.has_missing


def _calendar(g: Graph, days: str) -> dict[str, str]:
    """Look the day up among the months of the Gregorian calendar's cycle of 400 years."""
    whole = g("Floor", g("Add", days, 1e-9))
    firsts = np.arange(4801).astype("M8[M]").astype("M8[D]").astype(np.int64)
    day = g("Mod", g.cast(whole, np.int64), firsts[-1])
    month, starts = g("Div", g("Mul", day, 4800), firsts[-1]), g.constant(firsts)
    # Months stray from their mean length by a few days, so that guess is out by one at most.
    month = g("Sub", month, g.cast(g("Less", day, g("Gather", starts, month)), np.int64))
    late = g("GreaterOrEqual", day, g("Gather", starts, g("Add", month, 1)))
    month = g("Add", month, g.cast(late, np.int64))
    of_year = g("Mod", month, 12)
    parts = {
        "month": of_year,
        "day_of_year": g("Sub", day, g("Gather", starts, g("Sub", month, of_year))),
        "day_of_month": g("Sub", day, g("Gather", starts, month)),
        "days_to_month_end": g("Sub", g("Gather", starts, g("Add", month, 1)), g("Add", day, 1)),
        "weekday": g("Mod", g("Add", day, 3), 7),
    }
    hour = g("Div", g("Round", g("Mul", g("Mul", g("Sub", days, whole), 24.0), 1e6)), 1e6)
    return {name: g.cast(part, np.float64) for name, part in parts.items()} | {"hour": hour}
