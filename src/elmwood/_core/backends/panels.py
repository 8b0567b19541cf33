"""A layer as the compiled kernels read it."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from elmwood._core.features.hadamard import middle_signs, order_for, signs_in
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.ridge import Readout
from elmwood._native import ACTIVATIONS
from elmwood._utils.matrices import aligned
from elmwood._utils.types import Array

LARGEST_WEIGHT = 1e15  # so that no product with a row that the kernels accept overflows float32
_DENSE = -1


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


_PACKED: WeakKeyDictionary[Layer, dict[int, PackedLayer | None]] = WeakKeyDictionary()


def pack(layer: Layer, width: int) -> PackedLayer | None:
    """Return a layer in panels of this many lanes, if the kernels can compute it."""
    if width not in (known := _PACKED.setdefault(layer, {})):
        known[width] = _pack(layer, width)
    return known[width]


def _pack(layer: Layer, width: int) -> PackedLayer | None:
    offset, weights = layer.scaler.offset, layer.weights
    if (
        offset is None
        or sparse.issparse(weights)
        or any(each not in ACTIVATIONS for each in layer.activations)
    ):
        return None
    if max(weights.max(), -weights.min()) > LARGEST_WEIGHT:
        return None
    order, panels, first = order_for(len(offset)), [], 0
    signs = [middle_signs(order)]
    for name, count in zip(layer.activations, layer.counts, strict=True):
        own, kind = weights[first : first + count], ACTIVATIONS.index(str(name))
        rotations = None if own[:, -1].any() else signs_in(own[:, :-2])
        for k in range(0, count, width):
            place = _DENSE if rotations is None else (len(signs) - 1) * order + k
            used = np.flatnonzero(own[k : k + width, :-2].any(axis=0))
            columns = (used[0], used[-1] + 1) if len(used) else (0, 0)
            panels.append((kind, first + k, min(width, count - k), place, *columns))
        if rotations is not None:
            signs.extend(np.pad(rotations, ((0, 0), (0, order - len(offset)))))
        first += count
    table = np.array(panels, np.int32)
    lanes = np.flatnonzero(np.arange(width) < table[:, 2:3])
    padded = np.zeros((len(panels) * width, weights.shape[1]), np.float32)
    padded[lanes] = weights
    by_panel = padded.reshape(len(panels), width, -1).transpose(0, 2, 1).copy()
    scaler = (aligned(each, float) for each in (offset, layer.scaler.factor))
    return PackedLayer(
        (*scaler, table, by_panel, np.array(signs, np.float32)), lanes, len(padded), width
    )
