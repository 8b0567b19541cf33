"""The additive model as ONNX nodes."""

from itertools import product

import numpy as np

from elmwood._core.features.grids import Grids
from elmwood._io.onnx.graph import Graph
from elmwood._io.onnx.numerics import interpolate
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.packed_axes import Crosses, PackedAxes
from elmwood._utils.types import Array


def effects_scores(g: Graph, effects: Effects, rows: str) -> str:
    """Add the nodes that sum the effects, within their bounds."""
    shape = g("Concat", g("Shape", rows, end=1), [1], axis=0)
    scores = g("Expand", effects.intercept, shape)
    if effects.terms:
        positions, sides = _positions(g, effects.packed, rows), effects.packed.sides
        values, firsts = g.constant(effects.values), Grids(np.empty(0), sides).edges[:-1]
        corners = product(*(_interpolation_weights(g, positions, sides[:, k]) for k in (0, 1)))
        for (line, down), (node, across) in corners:
            nodes = g("Add", g("Add", g("Mul", line, sides[:, 1, 1]), node), firsts)
            shares = g("Unsqueeze", g("Mul", down, across), [2])
            parts = g("Mul", g("Gather", values, nodes), shares)
            scores = g("Add", scores, g("ReduceSum", parts, [1], keepdims=0))
    return g.clip(scores, *effects.bounds)


def _interpolation_weights(g: Graph, positions: str, sides: Array) -> list[tuple[str, str]]:
    """Return the lower and the upper node on one side of each grid, with their shares."""
    axes, sizes, widths = sides.T
    along = g("Gather", positions, axes, axis=1)
    lower = g("Min", g("Floor", along), 1.0 * (sizes - widths))
    share, node = g("Mul", g("Sub", along, lower), widths - 1.0), g.cast(lower, np.int64)
    return [(node, g("Sub", 1.0, share)), (g("Add", node, widths - 1), share)]


def _positions(g: Graph, packed: PackedAxes, rows: str) -> str:
    parts = []
    if packed.halves:
        halves = g("Div", g("Gather", rows, packed.numbers, axis=1), 2.0)
        parts.append(interpolate(g, packed.halves, halves))
    if len(packed.levels):
        levels = g("Gather", rows, packed.levels, axis=1)
        parts.append(g.clip(levels, 0.0, packed.last_levels))
    if packed.crosses:
        parts.append(g.cast(_cells(g, packed.crosses, rows), np.float64))
    return g.join(parts)


def _cells(g: Graph, crosses: Crosses, rows: str) -> str:
    levels = g.clip(g("Gather", rows, crosses.columns, axis=1), 0.0, 1.0 * crosses.last_levels)
    keys = g("ReduceSum", g("Mul", g("Floor", levels), 1.0 * crosses.strides), [2], keepdims=0)
    at = g.places(g("Add", g.cast(keys, np.int64), crosses.shifts), crosses.keys)
    return g("Where", g("Less", at, 0), crosses.counts, g("Sub", at, crosses.starts))
