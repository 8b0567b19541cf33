"""Dask's two passes over a table: reducing its partitions, and mapping them lazily.

Dask is imported only once one of its collections has been met.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np

from elmwood._utils.types import Array, Table

_FAN_IN = 4  # results that one task merges, and so holds at once


def is_dask(table: object) -> bool:
    """Tell whether this is a Dask array, frame or series."""
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


def blank_row(X: Table) -> Table:
    """Return a row of zeros in memory, with the columns of a Dask table."""
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns; got a Dask {X.ndim}-dimensional one.")
    if hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    if np.isnan(X.shape[1]):
        raise ValueError("The width of X is unknown. Call X.compute_chunk_sizes() first.")
    return np.zeros((1, X.shape[1]))


def partitions_of(X: Table, **others: Table) -> list[tuple[Any, ...]]:
    """Return the lazy partitions of X, each with the same rows of the other tables."""
    blocks, lengths = _blocks(X), _known_lengths(X)
    columns = [blocks]
    for name, table in others.items():
        if table is None or np.isscalar(table):
            columns.append([table] * len(blocks))
        elif is_dask(table) and _known_lengths(table) is None:
            columns.append(_blocks(table))
            if len(columns[-1]) != len(blocks):
                raise ValueError(
                    f"X has {len(blocks):,} partitions and {name} has {len(columns[-1]):,}. "
                    "Take both from one frame, or repartition them alike."
                )
        else:
            lengths = lengths or _count_rows(blocks)
            columns.append(_cut(table, lengths, name))
    return list(zip(*columns, strict=True))


def reduce_partitions(
    work: Callable[..., Any], merge: Callable[[Any, Any], Any], partitions: Sequence[Any]
) -> Any:
    """Return the lazy merge, in order and in a tree, of ``work(number, *partition)``.

    `partitions` holds pairs of a number and a partition. A result of None is passed over.
    """
    from dask import delayed

    shared = delayed([work], traverse=False)  # in the graph once, not once a partition
    results = [delayed(_work_on)(shared, number, *parts) for number, parts in partitions]
    while len(results) > 1:
        groups = (results[k : k + _FAN_IN] for k in range(0, len(results), _FAN_IN))
        results = [delayed(_merge_all)([merge], *group) for group in groups]
    return results[0]


def compute(*results: Any, verbose: bool = False) -> tuple[Any, ...]:
    """Compute lazy results together, on whichever scheduler the caller has set."""
    import dask
    from dask.diagnostics import ProgressBar

    with ProgressBar(out=sys.stderr) if verbose else nullcontext():
        return dask.compute(*results)


def map_partitions(function: Callable[[Table], Array], X: Table) -> Any:
    """Return a lazy Dask array of a function's output for every row."""
    import dask.array as da
    from dask import delayed

    nothing = function(blank_row(X))[:0]  # which also checks the columns, before any real work
    shared, blocks = delayed([function], traverse=False), _blocks(X)
    lengths = _known_lengths(X) or (np.nan,) * len(blocks)
    return da.concatenate(
        [
            da.from_delayed(
                delayed(_apply)(shared, block, nothing), (length, *nothing.shape[1:]), meta=nothing
            )
            for block, length in zip(blocks, lengths, strict=True)
        ]
    )


def _work_on(work: list[Callable[..., Any]], number: int, *parts: Table) -> Any:
    try:
        return work[0](number, *parts)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def _merge_all(merge: list[Callable[[Any, Any], Any]], *results: Any) -> Any:
    present = [each for each in results if each is not None]
    return reduce(merge[0], present) if present else None


def _apply(function: list[Callable[[Table], Array]], rows: Table, nothing: Array) -> Array:
    return function[0](rows) if rows.shape[0] else nothing


def _blocks(table: Table) -> list[Any]:
    # Left unoptimised, X and y keep the tasks that they share, and a file is read once for both.
    if not hasattr(table, "chunks"):
        return table.to_delayed(optimize_graph=False)
    if table.ndim == 2 and table.numblocks[1] > 1:
        table = table.rechunk({1: -1})
    return list(table.to_delayed(optimize_graph=False).ravel())


def _known_lengths(table: Table) -> tuple[int, ...] | None:
    lengths = getattr(table, "chunks", [[np.nan]])[0]
    return None if np.isnan(lengths).any() else tuple(lengths)


def _count_rows(blocks: list[Any]) -> tuple[int, ...]:
    return compute(*(block.shape[0] for block in blocks))


def _cut(table: Table, lengths: tuple[int, ...], name: str) -> list[Any]:
    """Cut a table whose length is known into lazy parts of these lengths."""
    import dask.array as da

    table = table if is_dask(table) else np.asarray(table)
    if table.shape[:1] != (sum(lengths),):
        raise ValueError(
            f"X has {sum(lengths):,} rows, but {name} has the shape {table.shape}. They must match."
        )
    chunks = (lengths, *table.shape[1:])
    return _blocks(table.rechunk(chunks) if is_dask(table) else da.from_array(table, chunks))
