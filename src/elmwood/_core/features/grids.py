"""Neurons on grids of one axis or two: hat functions along numbers, and indicators of levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elmwood._utils.types import Array

NO_SIDE = (0, 1, 1)  # the other side of a grid that has one axis
SHARE_UNIT = 2**24  # as in kernels.h; it leaves room for MOST_KNOTS
MOST_KNOTS = 256


@dataclass(frozen=True, eq=False)
class Grids:
    """Rows placed on some grids. Nodes are numbered across, then down, then grid by grid.

    On a side of width 1 a position is a node, and any beyond the size is the last. On a side of
    width 2 it lies between two nodes, and counts in `SHARE_UNIT`s of their distance. No grid is
    wider down than across.
    """

    positions: Array  # uint32, axes × rows
    sides: Array  # int32, grids × (down, across) × (axis, size, width)
    # By axis, rows × nodes: further values, as a text's words have. Such an axis is in no pair.
    bags: Mapping[int, sparse.csr_array] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return self.positions.shape[1]

    @cached_property
    def edges(self) -> Array:
        """Where each grid's nodes start, and where the last one's end."""
        return np.append(0, self.sides[:, :, 1].prod(axis=1).cumsum())

    @cached_property
    def touched(self) -> int:
        """The nodes that one row touches."""
        return int(self.sides[:, :, 2].prod(axis=1).sum())

    def with_bags(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield the nodes of each grid that has further values, and those."""
        for axis, values in self.bags.items():
            for k in np.flatnonzero((self.sides[:, 1, 0] == axis) & (self.sides[:, 1, 1] > 1)):
                yield slice(*self.edges[k : k + 2]), values

    def squared(self) -> "Grids":
        """Return grids whose sums bound a Gram matrix's diagonal: exactly, but for hats."""
        return replace(self, bags={k: values.power(2) for k, values in self.bags.items()})

    def on(self, sides: Array) -> "Grids":
        """Return the same rows on other grids."""
        return replace(self, sides=np.ascontiguousarray(sides, np.int32))

    def matrix(self, rows: slice) -> sparse.csr_array:
        """Return the neurons' outputs for some rows."""
        nodes, values = [], []
        for first, (down, across) in zip(self.edges, self.sides, strict=False):
            along = self._touches(across, rows)
            for line, share in self._touches(down, rows):
                nodes += [first + line * across[1] + node for node, _ in along]
                values += [share * value for _, value in along]
        starts = np.arange(len(nodes[0]) + 1) * len(nodes)
        parts = (np.array(values).T.ravel(), np.array(nodes).T.ravel(), starts)
        return sparse.csr_array(parts, shape=(len(nodes[0]), self.edges[-1]))

    def _touches(self, side: Array, rows: slice) -> list[tuple[Array, Array]]:
        axis, size, width = side
        position = self.positions[axis, rows] / (SHARE_UNIT if width == 2 else 1)
        node = np.minimum(position.astype(np.intp), size - width)
        if width == 1:
            return [(node, np.ones(len(node)))]
        return [(node, 1 - (position - node)), (node + 1, position - node)]
