"""A neighbour embedding's placement as ONNX nodes."""

import numpy as np

from elmwood._io.onnx.features import read_out, scale
from elmwood._io.onnx.graph import Graph
from elmwood._io.onnx.numerics import arcsinh
from elmwood._models.embedding.placement import FAINTEST, SQUARINGS, WEAKEST, Placement
from elmwood._models.embedding.space import BEND, FARTHEST


def place_rows(g: Graph, placement: Placement, rows: str) -> str:
    """Add the nodes that give each row's coordinates."""
    space, anchors = placement.space, placement.anchors
    rows = scale(g, space.scaler, rows)
    if space.bent:
        rows = g("Mul", arcsinh(g, g("Div", rows, BEND)), BEND)
    points = g.clip(g("MatMul", rows, space.axes), -FARTHEST, FARTHEST)
    responses = read_out(g, placement.model, points)
    count, width = anchors.positions.shape
    weights = g("Max", g("Gather", responses, np.arange(count), axis=1), WEAKEST)
    weights = g("Div", weights, g("ReduceMax", weights, [1]))
    strongest = g("Pow", g("Max", weights, FAINTEST), 2.0**SQUARINGS)
    weights = g("Mul", weights, g("MatMul", strongest, anchors.nearness))
    mean = g("Div", g("MatMul", weights, anchors.positions), g("ReduceSum", weights, [1]))
    return g("Add", mean, g("Gather", responses, count + np.arange(width), axis=1))
