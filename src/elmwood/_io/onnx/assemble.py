"""Joining a model's parts into one graph, and naming its outputs."""

import json
from typing import Any

import numpy as np
import onnx
from sklearn.base import is_outlier_detector

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.estimator.predictor import Numbers
from elmwood._core.estimator.stages import steps_of
from elmwood._core.functions.function import Function
from elmwood._io.onnx.columns import encode_columns, encode_matrix
from elmwood._io.onnx.functions import function_outputs
from elmwood._io.onnx.graph import ROWS, Graph
from elmwood._io.onnx.intervals import interval_ends, target_quantiles
from elmwood._io.onnx.numerics import finite
from elmwood._io.onnx.plan import MatrixEncoding, Spread
from elmwood._models.online.filters import with_means
from elmwood._tabular.encoding import Encoding
from elmwood._utils.options import is_auto
from elmwood._utils.types import Array


def assemble(model: Any, parts: list[Any], dtype: str, spread: Spread) -> onnx.ModelProto:
    """Return the graph of a model, given its plan."""
    thresholds = [part for part in parts if isinstance(part, Threshold)]
    first, *rest = parts = [part for part in parts if not isinstance(part, Threshold)]
    last, notes = parts[-1], {}
    if isinstance(first, Encoding):
        g, parts = Graph(first.names), rest
        tensor, width = encode_columns(g, first, dtype), len(first.feature_names)
    else:
        g, estimator = Graph(), next(steps_of(model))
        tensor = g.cast(g.input("X", dtype, [ROWS, estimator.n_features_in_]), np.float64)
        if (fill := _fill_of(estimator)) is not None:
            tensor = g("Where", g("IsNaN", tensor), fill, tensor)
        tensor = tensor if isinstance(first, MatrixEncoding) else finite(g, tensor)
        if (names := getattr(model, "feature_names_in_", None)) is not None:
            notes["columns"] = json.dumps(list(map(str, names)))
    for part in parts:
        match part:
            case MatrixEncoding():
                tensor = encode_matrix(g, part.encoding, tensor)
            case ClassCoding():
                tensor = _scores(g, part, tensor)
            case Function():
                rows, tensor, width = tensor, function_outputs(g, part, tensor), part.n_outputs
    if isinstance(last, ClassCoding):
        _classify(g, last, thresholds[-1] if thresholds else None, tensor, dtype)
        notes["classes"] = json.dumps(_labels(last.classes).tolist())
        for each in thresholds:
            notes |= {"threshold": repr(each.level), "positive": str(last.classes[each.positive])}
    elif is_outlier_detector(model):
        scores = g("Squeeze", tensor, [1])
        signs = g("Where", g("Less", scores, 0.0), -1.0, 1.0)
        g.output("label", g.cast(signs, np.int64), np.int64, [ROWS])
        g.output("score", g.cast(scores, dtype), dtype, [ROWS])
    elif isinstance(last, Numbers) and last.flat:
        g.output("prediction", g.cast(g("Squeeze", tensor, [1]), dtype), dtype, [ROWS])
    else:
        output = "prediction" if isinstance(last, Numbers) else "features"
        g.output(output, g.cast(tensor, dtype), dtype, [ROWS, width])
    if table := spread.table:
        if spread.coverage is not None:
            ends = interval_ends(g, table, rows, tensor, spread.coverage)
            _output_by_target(g, "interval", ends, last.flat, dtype, [width, 2])
            notes["coverage"] = repr(spread.coverage)
        if (levels := spread.levels) is not None:
            found = target_quantiles(g, table, rows, tensor, levels)
            _output_by_target(g, "quantiles", found, last.flat, dtype, [width, len(levels)])
            notes["quantiles"] = json.dumps(levels.tolist())
    onnx.helper.set_model_props(proto := g.model(type(model).__name__), notes)
    return proto


def _output_by_target(
    g: Graph, name: str, tensor: str, flat: bool, dtype: str, shape: list[int]
) -> None:
    tensor = g("Squeeze", tensor, [1]) if flat else tensor
    g.output(name, g.cast(tensor, dtype), dtype, [ROWS, *shape[flat:]])


def _fill_of(estimator: Any) -> Array | None:
    """Return what NaN stands for, in a stream that takes it with no encoding."""
    if not is_auto(getattr(estimator, "forgetting", 1)) or estimator._predictor.encoding:
        return None
    return with_means(estimator._function.features, np.full(estimator.n_features_in_, np.nan))


def _scores(g: Graph, coding: ClassCoding, outputs: str) -> str:
    if coding.kind != "single":
        return outputs
    differences = g("Sub", outputs, np.arange(len(coding.classes), dtype=float))
    return g("Neg", g("Mul", differences, differences))


def _classify(
    g: Graph, coding: ClassCoding, threshold: Threshold | None, scores: str, dtype: str
) -> None:
    shape, labels = [ROWS, len(coding.classes)], _labels(coding.classes)
    if coding.kind == "binary":  # the softmax of 0 and s is the logistic function of −s and s
        scores = g("Mul", scores, [0.0, 1.0][: len(labels)])  # a stream may have met one class
    logits = g("Mul", scores, float(coding.inverse_temperature))
    if coding.kind == "multilabel":
        g.output("label", g.cast(g("Greater", scores, 0.0), np.int64), np.int64, shape)
        probabilities = g("Sigmoid", logits)
    else:
        probabilities = g("Softmax", logits, axis=1)
        if threshold:
            reached = g("GreaterOrEqual", probabilities, float(threshold.level))
            ranks = g("Where", reached, 2.0, -1.0)
            scores = g("Where", np.arange(len(labels)) == threshold.positive, ranks, probabilities)
        best = g("ArgMax", scores, axis=1, keepdims=0)
        g.output("label", g("Gather", labels, best), labels.dtype, [ROWS])
    g.output("probabilities", g.cast(probabilities, dtype), dtype, shape)


def _labels(classes: Array) -> Array:
    """Return classes as booleans, 64-bit numbers or text, the types that runtimes all have."""
    for kind in (np.bool_, np.int64, np.uint64, np.float64):
        if classes.dtype.kind in "biuf" and np.can_cast(classes.dtype, kind):
            return classes.astype(kind)
    spelled = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in classes]
    return np.array(spelled, dtype=object)
