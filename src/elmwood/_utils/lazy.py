"""Knowing a lazy table, and whether its rows come in the same order each time."""

from typing import Any

import narwhals.stable.v2 as nw

from elmwood._utils.types import Table


def is_dask(table: object) -> bool:
    """Tell whether this is a Dask array, frame or series."""
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


def collected(table: Table) -> Table:
    """Compute a lazy table, unless its rows could not be matched to their results afterwards."""
    if nw.dependencies.is_polars_lazyframe(table):
        return table.collect()
    if pending_shuffles(table):
        refuse_shuffled()
    return table.compute() if is_dask(table) else table


def refuse_shuffled() -> Any:
    """Refuse to give results in an order that will not come again."""
    raise ValueError(
        "A merged or shuffled Dask frame comes in another order each time that it is computed, so "
        "these results would meet other rows. Call persist() on it before taking X from it."
    )


def pending_shuffles(table: Table) -> set[str]:
    """Return the names of the shuffles, by disk or between workers, that a table has yet to run."""
    if not is_dask(table):
        return set()
    keys = blocks_of(table)[0].__dask_graph__()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    if not any("barrier" in name for name in names):  # a persisted result keeps its task's name
        return set()
    return {name for name in names if "diskshuffle" in name or "shuffle-barrier" in name}


def blocks_of(table: Table) -> list[Any]:
    """Return a Dask table's lazy partitions, each with every column."""
    # Left unoptimised, X and y keep the tasks that they share: one read, and one shuffle, for both.
    if not hasattr(table, "chunks"):
        return table.to_delayed(optimize_graph=False)
    if table.ndim == 2 and table.numblocks[1] > 1:
        table = table.rechunk({1: -1})
    return list(table.to_delayed(optimize_graph=False).ravel())
