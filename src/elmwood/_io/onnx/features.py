"""Feature maps as ONNX nodes.

All the arithmetic is in float64: output weights are often large and of opposite signs, so that
float32 features would leave few correct digits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from elmwood._core.features.kernels import DISTANCE_KERNELS, Kernel, KernelMap, PrecomputedMap
from elmwood._core.features.maps import LinearMap
from elmwood._core.features.scaler import LARGEST, Scaler
from elmwood._core.ridge.model import Model
from elmwood._io.model_files.legacy.steps import StepMap
from elmwood._io.onnx.graph import Graph
from elmwood._utils.matrices import dense
from elmwood._utils.types import Array

_TINY = 1e-300


def cosine(g: Graph, angles: str) -> str:
    """Many runtimes lack a float64 Cos."""
    return g("Sin", g("Add", angles, np.pi / 2))


ACTIVATIONS: dict[str, Callable[[Graph, str], str]] = {
    "sigmoid": lambda g, x: g("Sigmoid", x),
    "tanh": lambda g, x: g("Tanh", x),
    "relu": lambda g, x: g("Max", x, 0.0),
    "square": lambda g, x: g("Mul", x, x),
    "fourier": cosine,
    "step": lambda g, x: g.cast(g("Greater", x, 0.0), np.float64),
    "gaussian": lambda g, x: g("Exp", g("Clip", x, -80.0, 0.0)),
    "linear": lambda _, x: x,
    "multiquadric": lambda g, x: g("Sqrt", g("Max", x, 0.0)),
}


def read_out(g: Graph, model: Model, rows: str) -> str:
    """Add the nodes that give a ridge model's outputs."""
    features = map_features(g, model.features, rows)
    return g("Gemm", features, model.readout.coef, model.readout.intercept)


def map_features(g: Graph, part: Any, rows: str) -> str:
    """Add the nodes that give the features of `rows`."""
    if isinstance(part, StepMap):
        above = g("Greater", g("Gather", rows, part.columns, axis=1), part.thresholds)
        return g.cast(above, np.float64)
    if isinstance(part, PrecomputedMap):
        return g("Gather", rows, part.columns, axis=1)
    scaled = scale(g, part.scaler, rows)
    if isinstance(part, LinearMap):
        return scaled
    if isinstance(part, KernelMap):
        return _kernel(g, part.kernel, scaled, dense(part.centres).astype(float))
    groups = np.split(dense(part.weights), np.cumsum(part.counts)[:-1])
    return g.join(
        [
            ACTIVATIONS[str(activation)](g, _lifted_product(g, scaled, weights))
            for activation, weights in zip(part.activations, groups, strict=True)
            if len(weights)
        ]
    )


def scale(g: Graph, scaler: Scaler, rows: str) -> str:
    """Add the nodes that do as a scaler does."""
    centred = rows if scaler.offset is None else g("Sub", rows, scaler.offset)
    return g("Clip", g("Mul", centred, scaler.factor), -LARGEST[8], LARGEST[8])


def _lifted_product(g: Graph, rows: str, weights: Array) -> str:
    """Multiply ``[z, 1, ‖z‖²]`` by each row of weights."""
    lifted = g.join([rows, g("ReduceSumSquare", rows, [1])])
    return g("Gemm", lifted, np.delete(weights, -2, axis=1), weights[:, -2], transB=1)


def _kernel(g: Graph, kernel: Kernel, rows: str, centres: Array) -> str:
    name, gamma = kernel.name, float(kernel.gamma)
    if name in DISTANCE_KERNELS:
        return distance_kernel(g, name, float(kernel.rate), rows, g.constant(centres))
    if name in ("chi2", "additive_chi2"):
        total = _sum_over_columns(g, rows, g.constant(centres), chi_squared=True)
        return g("Neg", total) if name == "additive_chi2" else g("Exp", g("Mul", total, -gamma))
    if name == "cosine":
        rows = g("Div", rows, g("Max", g("Sqrt", g("ReduceSumSquare", rows, [1])), _TINY))
        centres = centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), _TINY)
    if name in ("linear", "cosine"):
        return g("MatMul", rows, centres.T)
    product = g("Gemm", rows, gamma * centres, [float(kernel.coef0)], transB=1)
    return g("Tanh", product) if name == "sigmoid" else g("Pow", product, float(kernel.degree))


def distance_kernel(g: Graph, name: str, rate: float | str, rows: str, centres: str) -> str:
    """Add the nodes of one of the `DISTANCE_KERNELS`."""
    if name == "laplacian":
        distances = _sum_over_columns(g, rows, centres, chi_squared=False)
    else:
        squares = squared_distances(g, rows, centres)
        distances = squares if name == "rbf" else g("Sqrt", squares)
    exponent = g("Max", g("Mul", distances, g("Neg", rate)), -80.0)
    values = g("Exp", exponent)
    return g("Mul", values, g("Sub", 1.0, exponent)) if name == "matern" else values


def squared_distances(g: Graph, rows: str, centres: str) -> str:
    """Add the nodes of the squared distance from each row to each centre."""
    norms = g("ReduceSumSquare", rows, [1]), g("ReduceSumSquare", centres, [1], keepdims=0)
    # As in Python, the norms shrink by their rounding error, so a centre is no way from itself.
    shrunk = g("Mul", g("Add", *norms), 1 - 4 * np.finfo(float).eps)
    return g("Max", g("Gemm", rows, centres, shrunk, alpha=-2.0, transB=1), 0.0)


def _sum_over_columns(g: Graph, rows: str, centres: str, chi_squared: bool) -> str:
    """Sum |x − c|, or (x − c)² / (x + c), in a loop, to hold no rows × centres × columns."""
    body, shape = g.inner(), [None, None]
    total, x, c = body.fresh_input(shape), body.fresh_input([None, 1]), body.fresh_input([None])
    difference = body("Abs", body("Sub", x, c))
    if chi_squared:
        square = body("Mul", difference, difference)
        difference = body("Div", square, body("Max", body("Add", x, c), _TINY))
    body.output("total", body("Add", total, difference), np.float64, shape)
    size = g("Concat", g("Shape", rows, end=1), g("Shape", centres, end=1), axis=0)
    zeros = g("Expand", 0.0, size)
    columns = g("Unsqueeze", g("Transpose", rows), [2]), g("Transpose", centres)
    return g("Scan", zeros, *columns, body=body.proto("column"), num_scan_inputs=2)
