"""Kernels around the means of small groups: a second stage of AutoELM in format 2 files."""

from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.ridge.model import Model
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class CentroidLayer:
    """A kernel ELM on some of the columns, whose centres are not rows."""

    columns: Array
    transform: InputTransform
    model: Model
    typical: Array  # the mean row

    def outputs(self, X: Array, workers: Workers) -> Array:
        """Return one column for each target."""
        blocks = (X[rows][:, self.columns] for rows in split_rows(len(X), 50_000))
        return np.concatenate([self.model.outputs(self.transform(b), workers) for b in blocks])

    def describe(self) -> list[str]:
        """Give the layer's size."""
        count = self.model.features.n_features
        return [f"{count:,} kernels, each around the mean of 5 rows or more"]
