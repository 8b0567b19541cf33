"""A long table's rows, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class LongRows:
    """Rows in any order: each one's series, tick, value or NaN, and known features."""

    names: Sequence[Any]  # of the series; None names the only one
    codes: Array
    ticks: Array
    values: Array
    known: Array
    static: Array  # each series' features, or NaN
    n_closed: int = 0  # rows with a value that were left out, at times that are otherwise closed

    def where(self, rows: Array) -> "LongRows":
        """Return these rows."""
        parts = {name: getattr(self, name)[rows] for name in ("codes", "ticks", "values", "known")}
        return self if rows.all() else replace(self, **parts)

    def take(self, rows: Array) -> "LongRows":
        """Return these rows, and only the series that they give a value."""
        used = np.bincount(self.codes[rows], ~np.isnan(self.values[rows]), len(self.names)) > 0
        rows = rows & used[self.codes]
        names = [self.names[k] for k in np.flatnonzero(used).tolist()]
        kept = self.where(rows)
        return replace(
            kept, names=names, codes=(used.cumsum() - 1)[kept.codes], static=self.static[used]
        )


def called(name: Any) -> str:
    """Name a series at the start of a sentence."""
    return "The series" if name is None else f"Series {name!r}"


def spelled(time: Any) -> str:
    """Write a time briefly."""
    return str(time).removesuffix(".000000").removesuffix("T00:00:00").replace("T", " ")
