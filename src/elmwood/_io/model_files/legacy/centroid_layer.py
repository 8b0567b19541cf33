"""Kernels around the means of small groups: a second stage of AutoELM in format 2 files."""

from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.functions.function import Function
from elmwood._core.ridge.model import Model
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class CentroidLayer(Function):
    """A kernel ELM on some of the columns, whose centres are not rows."""

    columns: Array
    transform: InputTransform
    model: Model
    mean_row: Array

    @property
    def n_outputs(self) -> int:
        return self.model.n_outputs

    @property
    def background(self) -> Array:
        return self.mean_row[None]

    def rows_held(self, asked: bool) -> tuple[()]:
        return ()

    def outputs(self, X: Array, workers: Workers) -> Array:
        blocks = (X[rows][:, self.columns] for rows in split_rows(len(X), 50_000))
        return np.concatenate([self.model.outputs(self.transform(b), workers) for b in blocks])

    def describe(self) -> list[str]:
        """Give the layer's size."""
        count = self.model.features.n_features
        return [f"{count:,} kernels, each around the mean of 5 rows or more"]
