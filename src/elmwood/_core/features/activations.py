"""Activation functions. Each overwrites a block of neuron inputs with the outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from elmwood._utils.memory import CACHE_BYTES
from elmwood._utils.options import check_choice
from elmwood._utils.types import Array

Activation = str | Callable[[Array], Array]


def _logistic(block: Array, slope: float, height: float) -> None:
    block *= -slope
    np.exp(block, out=block)  # may overflow to infinity, which gives the right limit
    block += 1
    np.divide(height, block, out=block)


def _tanh(block: Array) -> None:
    _logistic(block, 2, 2)  # NumPy's own tanh takes twice as long as its exp
    block -= 1


def _relu(block: Array) -> Array:
    return block.clip(0, np.inf, out=block)


def _gaussian(block: Array) -> None:
    # Rounding can make the exponent positive, and results that underflow are slow.
    np.exp(block.clip(-80, 0, out=block), out=block)


IN_PLACE: dict[str, Callable[[Array], object]] = {
    "sigmoid": lambda block: _logistic(block, 1, 1),
    "tanh": _tanh,
    "relu": _relu,
    "square": lambda block: np.square(block, out=block),
    "fourier": lambda block: np.cos(block, out=block),
    "step": lambda block: np.greater(block, 0, out=block),
    "gaussian": _gaussian,
    "linear": lambda block: block,
    "multiquadric": lambda block: np.sqrt(_relu(block), out=block),
}
ON_FEW = IN_PLACE | {"tanh": lambda part: np.tanh(part, part)}  # where calls outweigh the work

# Functions of the distance to a centre. The rest are functions of w·x + b.
RADIAL = ("gaussian", "multiquadric")
# The least and the greatest output, of those that have both.
BOUNDED = {
    "sigmoid": (0, 1),
    "tanh": (-1, 1),
    "fourier": (-1, 1),
    "step": (0, 1),
    "gaussian": (0, 1),
}


def activate(activation: Activation, block: Array) -> None:
    """Apply an activation to a block, in place."""
    if isinstance(activation, str):
        with np.errstate(over="ignore", under="ignore"):
            for part in _cached_parts(block):
                IN_PLACE[activation](part)
        return
    outputs = np.asarray(activation(block))
    if outputs.shape != block.shape or not np.isfinite(outputs).all():
        raise ValueError(
            f"The activation {activation!r} must return one finite number for each element of "
            "the array that it is given."
        )
    block[...] = outputs


def _cached_parts(block: Array) -> list[Array]:
    """Cut a block along its order in memory, so that an activation's passes stay in the cache."""
    if block.nbytes <= CACHE_BYTES:
        return [block]
    runs = block.T if block.strides[0] < block.strides[1] else block
    step = max(1, CACHE_BYTES // runs[0].nbytes)
    return [runs[start : start + step] for start in range(0, len(runs), step)]


def check_activations(activation: Any) -> tuple[Activation, ...]:
    """Read the `activation` parameter: one activation, or a mixture."""
    mixture = activation if isinstance(activation, tuple | list) and activation else [activation]
    return tuple(
        each if callable(each) else check_choice("activation", each, IN_PLACE) for each in mixture
    )
