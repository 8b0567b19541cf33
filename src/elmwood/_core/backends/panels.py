"""A layer as the compiled kernels read it."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from elmwood._core.features.layer import Layer
from elmwood._core.linalg.ridge import Readout
from elmwood._native import ACTIVATIONS
from elmwood._utils.matrices import aligned
from elmwood._utils.types import Array

LARGEST_WEIGHT = 1e15  # so that no product with a row that the kernels accept overflows float32


@dataclass(frozen=True, eq=False)
class PackedLayer:
    """A layer's weights in panels of neurons, each of one activation."""

    arrays: tuple[Array, ...]
    lanes: Array  # where each neuron stands among the panels' lanes
    n_lanes: int
    width: int  # of a panel
    readouts: WeakKeyDictionary[Readout, Array] = field(default_factory=WeakKeyDictionary)

    def spread(self, values: Array) -> Array:
        """Return float32 values for each lane, from those for each neuron along the last axis."""
        out = np.zeros((*values.shape[:-1], self.n_lanes), np.float32)
        out[..., self.lanes] = values
        return out


def pack(layer: Layer, width: int) -> PackedLayer | None:
    """Return a layer in panels of this many lanes, if the kernels can compute it."""
    offset, weights = layer.scaler.offset, layer.weights
    if (
        offset is None
        or sparse.issparse(weights)
        or any(each not in ACTIVATIONS for each in layer.activations)
    ):
        return None
    if max(weights.max(), -weights.min()) > LARGEST_WEIGHT:
        return None
    ends = np.cumsum(layer.counts).tolist()
    panels = np.array(
        [
            (ACTIVATIONS.index(str(name)), first, min(width, end - first))
            for name, count, end in zip(layer.activations, layer.counts, ends, strict=True)
            for first in range(end - count, end, width)
        ],
        np.int32,
    )
    lanes = np.flatnonzero(np.arange(width) < panels[:, 2:])
    padded = np.zeros((len(panels) * width, weights.shape[1]), np.float32)
    padded[lanes] = weights
    by_panel = padded.reshape(len(panels), width, -1).transpose(0, 2, 1).copy()
    scaler = (aligned(each, float) for each in (offset, layer.scaler.factor))
    return PackedLayer((*scaler, panels, by_panel), lanes, len(padded), width)
