"""Making a graph fail on the numbers that Python refuses."""

import numpy as np

from elmwood._io.onnx.graph import Graph


def finite(g: Graph, numbers: str) -> str:
    """Return the same numbers by a node that fails if any is NaN or infinite.

    ONNX has no assertion, but an index out of bounds is an error, which gives its node's name.
    """
    is_bad = g.cast(g("IsNaN", g("Sub", numbers, numbers)), np.float64)
    index = g.cast(g("Min", g("ReduceSum", is_bad, keepdims=0), 1.0), np.int64)
    return g("Add", numbers, g("Gather", [0.0], index, name=g.fresh("input_is_NaN_or_infinite")))
