"""Joining a model's parts into one graph, and naming its outputs."""

import json
from typing import Any

import numpy as np
import onnx

from elmwood._core.coding import ClassCoding
from elmwood._core.features.kernels import PrecomputedMap
from elmwood._core.linalg.ridge import Readout
from elmwood._core.predictor import Numbers
from elmwood._io.onnx.columns import encode_columns
from elmwood._io.onnx.features import map_features
from elmwood._io.onnx.graph import ROWS, Graph
from elmwood._tabular.encoding import Encoding
from elmwood._utils.types import Array


def assemble(parts: list[Any], name: str, dtype: str, names: Array | None) -> onnx.ModelProto:
    """Return the graph of a plan. `names` are those of the columns of a matrix input."""
    first, last, notes = parts[0], parts[-1], {}
    if isinstance(first, Encoding):
        g = Graph(first.names)
        tensor, width = encode_columns(g, first, dtype), len(first.feature_names)
    else:
        g = Graph()
        n_columns = None if isinstance(first, PrecomputedMap) else len(first.scaler.factor)
        tensor = g.cast(g.input("X", dtype, [ROWS, n_columns]), np.float64)
        if names is not None:
            notes["columns"] = json.dumps(list(map(str, names)))
    for part in parts:
        if isinstance(part, Readout):
            tensor, width = g("Gemm", tensor, part.coef, part.intercept), len(part.intercept)
        elif isinstance(part, ClassCoding):
            tensor = _scores(g, part, tensor)
        elif not isinstance(part, Encoding | Numbers):
            tensor, width = map_features(g, part, tensor), part.n_features
    if isinstance(last, ClassCoding):
        _classify(g, last, tensor, dtype)
        notes["classes"] = json.dumps(_labels(last.classes).tolist())
    elif isinstance(last, Numbers) and last.flat:
        g.output("prediction", g.cast(g("Squeeze", tensor, [1]), dtype), dtype, [ROWS])
    else:
        output = "prediction" if isinstance(last, Numbers) else "features"
        g.output(output, g.cast(tensor, dtype), dtype, [ROWS, width])
    model = g.model(name)
    onnx.helper.set_model_props(model, notes)
    return model


def _scores(g: Graph, coding: ClassCoding, outputs: str) -> str:
    if coding.kind != "single":
        return outputs
    differences = g("Sub", outputs, np.arange(len(coding.classes), dtype=float))
    return g("Neg", g("Mul", differences, differences))


def _classify(g: Graph, coding: ClassCoding, scores: str, dtype: str) -> None:
    shape, labels = [ROWS, len(coding.classes)], _labels(coding.classes)
    if coding.kind == "binary":  # the softmax of 0 and s is the logistic function of −s and s
        scores = g("Mul", scores, [0.0, 1.0][: len(labels)])  # a stream may have met one class
    logits = g("Mul", scores, float(coding.inverse_temperature))
    if coding.kind == "multilabel":
        g.output("label", g.cast(g("Greater", scores, 0.0), np.int64), np.int64, shape)
        probabilities = g("Sigmoid", logits)
    else:
        best = g("ArgMax", scores, axis=1, keepdims=0)
        g.output("label", g("Gather", labels, best), labels.dtype, [ROWS])
        probabilities = g("Softmax", logits, axis=1)
    g.output("probabilities", g.cast(probabilities, dtype), dtype, shape)


def _labels(classes: Array) -> Array:
    """Return classes as booleans, 64-bit numbers or text, the types that runtimes all have."""
    for kind in (np.bool_, np.int64, np.uint64, np.float64):
        if classes.dtype.kind in "biuf" and np.can_cast(classes.dtype, kind):
            return classes.astype(kind)
    spelled = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in classes]
    return np.array(spelled, dtype=object)
