"""What NumPy has and ONNX lacks: a binary search, interpolation, a float's bits, an assertion."""

import numpy as np

from elmwood._core.features.curves import Curves
from elmwood._core.features.hashing import MIXER, column_multipliers
from elmwood._io.onnx.graph import Graph
from elmwood._utils.types import Array


def search(g: Graph, lines: Array, values: str) -> str:
    """Return the flat position of the last entry at or below each value, in its column's line."""
    size, flat = lines.shape[1], g.constant(lines.ravel())
    starts = np.arange(0, lines.size, size)
    place, last = g("Expand", starts, g("Shape", values)), g.constant(starts + size - 1)
    for power in reversed(range((size - 1).bit_length())):
        trial = g("Min", g("Add", place, 2**power), last)
        place = g("Where", g("LessOrEqual", g("Gather", flat, trial), values), trial, place)
    return place


def interpolate(g: Graph, curves: Curves, values: str) -> str:
    """Add the nodes that do as the curves do."""
    values = g.clip(values, curves.knots[:, 0], curves.knots[:, -1])
    at = search(g, curves.knots, values)
    knot, height, slope = (
        g("Gather", each.ravel(), at) for each in (curves.knots, curves.heights, curves.slopes)
    )
    return g("Add", height, g("Mul", g("Sub", values, knot), slope))


def arcsinh(g: Graph, values: str) -> str:
    """Runtimes have this only in float32."""
    size = g("Abs", values)
    root = g("Sqrt", g("Add", g("Mul", size, size), 1.0))
    return g("Mul", g("Sign", values), g("Log", g("Add", size, root)))


def row_hashes(g: Graph, rows: str, width: int) -> str:
    """Return what `hash_rows` does, as a column of int64."""

    def folded(bits: str, shift: int) -> str:
        bits = g.cast(bits, np.uint64)
        shifted = g("BitShift", bits, np.uint64(shift), direction="RIGHT")
        return g.cast(g("BitwiseXor", bits, shifted), np.int64)

    mixed = folded(g("Mul", folded(_bits(g, rows), 32), MIXER.view(np.int64)), 29)
    return g("MatMul", mixed, column_multipliers(width).view(np.int64)[:, None])


def _bits(g: Graph, values: str) -> str:
    """Put a float's sign, exponent and digits together by exact arithmetic."""
    powers, size = np.ldexp(1.0, np.arange(-1022, 1024)), g("Abs", values)
    exponent = search(g, powers[None], size)
    digits = g("Mul", g("Div", size, g("Gather", powers, exponent)), 2.0**52)
    bits = g("Add", g("Mul", exponent, 2**52), g.cast(digits, np.int64))
    return g("Add", bits, g("Where", g("Less", values, 0.0), np.iinfo(np.int64).min, 0))


def finite(g: Graph, numbers: str) -> str:
    """Return the same numbers by a node that fails if any is NaN or infinite.

    ONNX has no assertion, but an index out of bounds is an error, which gives its node's name.
    """
    is_bad = g.cast(g("IsNaN", g("Sub", numbers, numbers)), np.float64)
    index = g.cast(g("Min", g("ReduceSum", is_bad, keepdims=0), 1.0), np.int64)
    return g("Add", numbers, g("Gather", [0.0], index, name=g.fresh("input_is_NaN_or_infinite")))
