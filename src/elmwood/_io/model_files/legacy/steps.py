"""One-column steps: the first stage of the AutoELM models in format 1 files."""

from dataclasses import dataclass

import numpy as np

from elmwood._utils.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class StepMap:
    """Feature j is whether the row's value in ``columns[j]`` is above ``thresholds[j]``."""

    columns: Array
    thresholds: Array

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def fill(self, rows: Matrix, out: Array) -> Array:
        out[...] = np.asfortranarray(rows)[:, self.columns] > self.thresholds
        return out
