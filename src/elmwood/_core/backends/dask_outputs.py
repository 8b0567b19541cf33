"""A model's lazy outputs for a Dask table. Importing this module imports Dask."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from elmwood._core.backends.dask import known_lengths
from elmwood._utils.lazy import blocks_of, pending_shuffles, refuse_shuffled
from elmwood._utils.types import Array, Table


def map_partitions(
    function: Callable[[Table], Array], X: Table, nothing: Array, with_targets: bool
) -> Any:
    """Return a lazy Dask array of a function's output for every row. `nothing` is that for none.

    A shuffled table's are refused, unless they are to be computed together `with_targets`.
    """
    shared, blocks = delayed([function], traverse=False), blocks_of(X)
    if not with_targets and pending_shuffles(X):  # a frame can still take it as a column
        blocks = [delayed(refuse_shuffled)()] * len(blocks)
    lengths = known_lengths(X) or (np.nan,) * len(blocks)
    outputs = da.concatenate(
        [
            da.from_delayed(
                delayed(_apply)(shared, block, nothing), (length, *nothing.shape[1:]), meta=nothing
            )
            for block, length in zip(blocks, lengths, strict=True)
        ]
    )
    return FrameOutputs.of(outputs, X, function, nothing) if hasattr(X, "columns") else outputs


class FrameOutputs(da.Array):
    """The outputs for a frame's rows, as an array that a frame can also take as a column.

    Dask cannot assign an array to a frame that was repartitioned, and would shuffle a merged one
    afresh. But `assign` calls what can be called, and so gets a column of the frame's own graph.
    """

    _source: tuple[Table, Callable[[Table], Array], Array]  # X, the function, and no outputs

    @classmethod
    def of(
        cls, outputs: Any, X: Table, function: Callable[[Table], Array], nothing: Array
    ) -> "FrameOutputs":
        """Return the array, knowing how it was made."""
        self = cls(outputs.dask, outputs.name, outputs.chunks, meta=nothing)
        self._source = X, function, nothing
        return self

    def __getitem__(self, index: Any) -> Any:
        part, (X, function, nothing) = super().__getitem__(index), self._source
        match index:
            case (slice(start=None, stop=None, step=None), int(column)) if self.ndim == 2:
                return self.of(part, X, lambda rows: function(rows)[:, column], nothing[:, column])
        return part

    def __call__(self, frame: Table) -> Table:
        """Return the outputs as a series with the rows of `frame`."""
        X, function, nothing = self._source
        if not hasattr(frame, "npartitions"):  # pandas
            return self.compute()
        if self.ndim > 1 or frame.npartitions != X.npartitions:
            raise ValueError(
                f"Outputs of {self.ndim} dimensions in {X.npartitions:,} partitions cannot be a "
                f"column of a frame with {frame.npartitions:,}. Assign one column at a time, to "
                "the frame that X was taken from."
            )

        def column(part: Table, rows: Table) -> Table:
            import pandas as pd

            return pd.Series(_apply([function], rows, nothing), part.index)

        meta = column(frame._meta, X._meta)
        return frame.map_partitions(column, X, meta=meta, enforce_metadata=False)


def _apply(function: list[Callable[[Table], Array]], rows: Table, nothing: Array) -> Array:
    return function[0](rows) if rows.shape[0] else nothing
