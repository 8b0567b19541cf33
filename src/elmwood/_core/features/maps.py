"""What a backend asks of a feature map, and the simplest one."""

from dataclasses import dataclass
from typing import Protocol

from elmwood._core.features.scaler import Scaler
from elmwood._utils.matrices import dense
from elmwood._utils.types import Array, Matrix


class FeatureMap(Protocol):
    """A fixed function from raw rows to features."""

    @property
    def n_features(self) -> int:
        """The number of features."""

    def fill(self, rows: Matrix, out: Array) -> Array:
        """Write the features of `rows` into `out`, in its type, and return it."""


@dataclass(frozen=True, eq=False)
class LinearMap:
    """The scaled columns themselves."""

    scaler: Scaler

    @property
    def n_features(self) -> int:
        return len(self.scaler.factor)

    def fill(self, rows: Matrix, out: Array) -> Array:
        out[...] = dense(self.scaler(rows, out.dtype))
        return out
