"""Each kind of fitted function as ONNX nodes."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from elmwood._core.functions.function import Function
from elmwood._core.ridge.model import Hidden, Model
from elmwood._io.model_files.legacy.centroid_layer import CentroidLayer
from elmwood._io.model_files.legacy.lookup import ExactMatchLookup
from elmwood._io.onnx.effects import effects_scores
from elmwood._io.onnx.features import map_features, read_out
from elmwood._io.onnx.graph import Graph
from elmwood._io.onnx.local_kernels import kernel_outputs, transform_rows
from elmwood._io.onnx.numerics import row_hashes
from elmwood._io.onnx.placement import place_rows
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.exposure import Exposed
from elmwood._models.auto.local_kernels import LocalKernels
from elmwood._models.auto.stack import Stack, TwoStages
from elmwood._models.embedding.placement import Placement
from elmwood._models.novelty.leverage import Leverage


def function_outputs(g: Graph, function: Function, rows: str) -> str:
    """Add the nodes that do as a function's `outputs`."""
    return GRAPHS[type(function)](g, function, rows)


def _effects(g: Graph, effects: Effects, rows: str) -> str:
    return _two_stages(g, TwoStages(effects, 1.0, ()), rows)


def _centroid_layer(g: Graph, layer: CentroidLayer, rows: str) -> str:
    chosen = g("Gather", rows, layer.columns, axis=1)
    return read_out(g, layer.model, transform_rows(g, layer.transform, chosen))


def _two_stages(g: Graph, stages: TwoStages, rows: str) -> str:
    scores = effects_scores(g, effects := stages.effects, rows)
    total = g("Mul", g("Exp", scores) if effects.link.multiplies else scores, float(stages.weight))
    for each in stages.second:
        widened = g.join([rows, g("Sub", scores, effects.intercept)])
        total = g("Add", total, function_outputs(g, each, widened))
    return total


def _stack(g: Graph, stack: Stack, rows: str) -> str:
    pairs = zip(stack.terms, stack.weights, strict=True)
    terms = (g("Mul", function_outputs(g, term, rows), float(weight)) for term, weight in pairs)
    sums = reduce(partial(g, "Add"), terms)
    sums = sums if stack.intercept is None else g("Add", sums, stack.intercept)
    sums = sums if stack.lookup is None else _looked_up(g, stack.lookup, stack.link, rows, sums)
    outputs = g("Add", g("Mul", sums, stack.unit), stack.origin)
    return outputs if stack.floor is None else g("Max", outputs, stack.floor)


def _looked_up(g: Graph, lookup: ExactMatchLookup, link: str, rows: str, sums: str) -> str:
    hashes = row_hashes(g, g("Gather", rows, lookup.columns, axis=1), len(lookup.columns))
    at = g.places(hashes, lookup.keys.view(np.int64))
    means = {"identity": "Identity", "logistic": "Sigmoid", "softmax": "Softmax"}[link]
    means, known = g(means, sums), g("Gather", lookup.means, g("Squeeze", at, [1]))
    moved = g("Add", means, g("Mul", g("Gather", lookup.trust, at), g("Sub", known, means)))
    if link != "identity":
        logarithms = g("Log", moved := g.clip(moved, 1e-12, 1 - 1e-12))
        if link == "logistic":
            moved = g("Sub", logarithms, g("Log", g("Sub", 1.0, moved)))
        else:
            moved = g("Sub", logarithms, g("ReduceMean", logarithms, [1]))
    return g("Where", g("Less", at, 0), sums, moved)


def _exposed(g: Graph, function: Exposed, rows: str) -> str:
    return g("Mul", function_outputs(g, function.rate, rows), g.column(rows, function.column))


def _leverage(g: Graph, function: Leverage, rows: str) -> str:
    projected = g("MatMul", map_features(g, function.features, rows), function.root)
    return g("Sub", -function.offset, g("Log", g("ReduceSumSquare", projected, [1])))


GRAPHS: dict[type, Callable[[Graph, Any, str], str]] = {
    Model: read_out,
    Hidden: lambda g, hidden, rows: map_features(g, hidden.features, rows),
    Leverage: _leverage,
    Effects: _effects,
    Exposed: _exposed,
    Stack: _stack,
    TwoStages: _two_stages,
    LocalKernels: kernel_outputs,
    CentroidLayer: _centroid_layer,
    Placement: place_rows,
}
