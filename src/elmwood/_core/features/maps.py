"""What the engine asks of a feature map, and the simplest one."""

from dataclasses import dataclass
from typing import Protocol

from elmwood._core.features.scaler import Scaler
from elmwood._core.linalg.devices import Block, beside, precision_of
from elmwood._utils.matrices import dense
from elmwood._utils.types import Matrix


class FeatureMap(Protocol):
    """A fixed function from raw rows to features."""

    @property
    def n_features(self) -> int:
        """The number of features."""

    def fill(self, rows: Matrix, out: Block) -> Block:
        """Write the features of `rows` into `out`, in its type and place, and return it."""


@dataclass(frozen=True, eq=False)
class LinearMap:
    """The scaled columns themselves."""

    scaler: Scaler

    @property
    def n_features(self) -> int:
        return len(self.scaler.factor)

    def fill(self, rows: Matrix, out: Block) -> Block:
        out[...] = beside(out, dense(self.scaler(rows, precision_of(out))))
        return out
