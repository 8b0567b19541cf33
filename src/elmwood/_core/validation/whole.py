"""A table that is too large to hold, of which the rows in memory are a uniform sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from elmwood._core.backends.partitions import Partitions
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Block:
    """One part's rows, all of which have weight. For classes, `Y` is true or false."""

    X: Array
    Y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Whole:
    """Every row, those of the sample included."""

    blocks: Partitions
    n_rows: int
    counts: Mapping[int, Array]  # for each feature that numbers levels, the rows at each place
    surplus: float = 1.0  # the targets' total, over that of the rows that have any exposure

    def mapped(self, step: Callable[[Block], Block]) -> "Whole":
        return replace(self, blocks=self.blocks.mapped(step))

    def scaled(self, targets: Array | None = None, weights: float = 1.0) -> "Whole":
        """Return the table whose targets and weights are so many times these."""
        return self.mapped(partial(_scaled, targets, weights))


def _scaled(targets: Array | None, weights: float, block: Block) -> Block:
    return Block(
        block.X, block.Y if targets is None else targets * block.Y, weights * block.weights
    )
