"""Reading Dask tables so that their rows stay together: by partitions, or into memory.

Dask is imported only once one of its collections has been met.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from elmwood._utils.lazy import blocks_of, is_dask, pending_shuffles
from elmwood._utils.matrices import stack_rows
from elmwood._utils.types import Table

_FAN_IN = 4  # results that one task merges, and so holds at once
# A graph carries a model's weights, once. Dask would warn of that as if it were the data.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 GB"}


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
    _require_one_order({"X": X} | others)
    blocks, lengths = blocks_of(X), known_lengths(X)
    columns = [blocks]
    for name, table in others.items():
        if table is None or np.isscalar(table):
            columns.append([table] * len(blocks))
        elif is_dask(table) and known_lengths(table) is None:
            columns.append(blocks_of(table))
            if len(columns[-1]) != len(blocks):
                raise ValueError(
                    f"X has {len(blocks):,} partitions and {name} has {len(columns[-1]):,}. "
                    "Take both from one frame, or repartition them alike."
                )
        else:
            lengths = lengths or compute(*(block.shape[0] for block in blocks))
            columns.append(_cut(table, lengths, name))
    return list(zip(*columns, strict=True))


def in_memory(**tables: Table) -> dict[str, Table]:
    """Return tables that have the same rows, with the Dask ones computed in one pass."""
    if not (lazy := {name: table for name, table in tables.items() if is_dask(table)}):
        return tables
    _require_one_order(tables)
    computed = compute(*map(blocks_of, lazy.values()))
    return tables | dict(zip(lazy, map(joined, computed), strict=True))


def reduce_partitions(
    work: Callable[..., Any], merge: Callable[[Any, Any], Any], partitions: Sequence[Any]
) -> Any:
    """Return the lazy merge, in order and in a tree, of ``work(number, *partition)``.

    `partitions` holds pairs of a number and a partition. A result of None is passed over.
    """
    from dask import delayed

    results = _lazy_results(work, partitions)
    while len(results) > 1:
        groups = (results[k : k + _FAN_IN] for k in range(0, len(results), _FAN_IN))
        results = [delayed(merge_all)([merge], *group) for group in groups]
    return results[0]


def compute(*results: Any, verbose: bool = False, scheduler: str | None = None) -> tuple[Any, ...]:
    """Compute lazy results together: by default, on whichever scheduler the caller has set."""
    import dask
    from dask.diagnostics import ProgressBar

    settings = dask.config.set(_LARGE_GRAPHS) if current_client() else nullcontext()
    with settings, ProgressBar(out=sys.stderr) if verbose else nullcontext():
        return dask.compute(*results, scheduler=scheduler)


def current_client() -> Any:
    """Return the cluster's client, if the caller's scheduler is one."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "persist") else None


@contextmanager
def persisted(work: Callable[..., Any], partitions: Sequence[Any]) -> Iterator[list[Any]]:
    """Keep each partition's result on the cluster for the length of the block, however it ends."""
    import dask

    with dask.config.set(_LARGE_GRAPHS):
        results = (client := current_client()).persist(_lazy_results(work, partitions))
    try:
        yield results
    finally:
        client.cancel(results)


def _lazy_results(work: Callable[..., Any], partitions: Sequence[Any]) -> list[Any]:
    from dask import delayed

    shared = delayed([work], traverse=False)  # in the graph once, not once a partition
    return [delayed(_work_on)(shared, number, *parts) for number, parts in partitions]


def _work_on(work: list[Callable[..., Any]], number: int, *parts: Table) -> Any:
    try:
        return work[0](number, *parts)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def merge_all(merge: list[Callable[[Any, Any], Any]], *results: Any) -> Any:
    """Merge the results that are not None. The list keeps Dask from taking it for a task."""
    present = [each for each in results if each is not None]
    return reduce(merge[0], present) if present else None


def joined(blocks: list[Table]) -> Table:
    """Return the rows of some arrays, or of some pandas frames, together."""
    if not hasattr(blocks[0], "iloc"):
        return stack_rows(blocks)
    from dask.dataframe.dispatch import concat  # which unites the partitions' categories

    return concat(blocks)


def _require_one_order(tables: dict[str, Table]) -> None:
    """Refuse tables that are not shuffled together, since each shuffle has an order of its own."""
    shuffles = {
        name: pending_shuffles(table)
        for name, table in tables.items()
        if table is not None and not np.isscalar(table)
    }
    for first, second in pairwise(shuffles):
        if shuffles[first] != shuffles[second]:
            raise ValueError(
                f"The rows of {first} and {second} may not match: a merged or shuffled Dask frame "
                "comes in another order each time that it is computed. Pass both as columns of "
                "that frame, or call persist() on it before taking them."
            )


def known_lengths(table: Table) -> tuple[int, ...] | None:
    """Return the number of rows in each partition, if that takes no computing."""
    lengths = getattr(table, "chunks", [[np.nan]])[0]
    return None if np.isnan(lengths).any() else tuple(lengths)


def _cut(table: Table, lengths: tuple[int, ...], name: str) -> list[Any]:
    """Cut a table whose length is known into lazy parts of these lengths."""
    import dask.array as da

    table = table if is_dask(table) else np.asarray(table)
    if table.shape[:1] != (sum(lengths),):
        raise ValueError(
            f"X has {sum(lengths):,} rows, but {name} has the shape {table.shape}. They must match."
        )
    chunks = (lengths, *table.shape[1:])
    return blocks_of(table.rechunk(chunks) if is_dask(table) else da.from_array(table, chunks))
