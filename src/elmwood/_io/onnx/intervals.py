"""Intervals and quantiles as ONNX nodes."""

from functools import partial, reduce

import numpy as np

from elmwood._core.calibration.intervals import Intervals, Reach
from elmwood._core.features.curves import Curves
from elmwood._io.onnx.graph import Graph
from elmwood._io.onnx.numerics import finite, interpolate
from elmwood._utils.types import Array


def interval_ends(g: Graph, table: Intervals, rows: str, outputs: str, coverage: float) -> str:
    """Add the nodes that do as `Intervals.around`, for rows × outputs × 2."""
    outputs = _within_reach(g, table, outputs)
    ends = [
        _moved(g, reach, rows, g.column(outputs, k), reach.ends_at(table.coverages, coverage))
        for k, reach in enumerate(table.reaches)
    ]
    return _stacked(g, table, ends)


def target_quantiles(g: Graph, table: Intervals, rows: str, outputs: str, levels: Array) -> str:
    """Add the nodes that do as `Intervals.quantiles`."""
    found, outputs = [], _within_reach(g, table, outputs)
    for k, reach in enumerate(table.reaches):
        predicted, own = g.column(outputs, k), reach.quantiles
        errors = reach.errors_at(table.coverages, levels)
        if own and own.means is not None:
            values = _along(g, predicted, own.means, errors)
        else:
            values = _moved(g, reach, rows, predicted, errors)
        found.append(g("Round", values) if own and own.whole else values)
    return _stacked(g, table, found)


def _within_reach(g: Graph, table: Intervals, outputs: str) -> str:
    if table.highest is None:
        return outputs
    return finite(g, g("Where", g("Greater", g("Abs", outputs), table.highest), np.nan, outputs))


def _moved(g: Graph, reach: Reach, rows: str, predicted: str, errors: Array) -> str:
    logarithms = []
    for curve in reach.curves:
        column = predicted if curve.column is None else g.column(rows, curve.column)
        logarithms.append(_along(g, column, curve.knots, curve.values[:, None]))
    scale = g("Exp", g("Min", reduce(partial(g, "Add"), logarithms, g.constant(0.0)), 700.0))
    return g("Add", predicted, g("Mul", scale, _along(g, predicted, reach.centres, errors)))


def _along(g: Graph, column: str, knots: Array, heights: Array) -> str:
    """Interpolate each column of heights."""
    return interpolate(g, Curves(np.tile(knots, (heights.shape[1], 1)), heights.T), column)


def _stacked(g: Graph, table: Intervals, by_output: list[str]) -> str:
    stacked = g.join([g("Unsqueeze", each, [1]) for each in by_output])
    return stacked if table.floor is None else g("Max", stacked, table.floor[:, None])
