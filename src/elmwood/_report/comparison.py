"""One column of new rows beside its profile, in words and as bars."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from elmwood._core.validation.profile import ABOVE, BELOW, Profile
from elmwood._report.drift import Movement, without_later_dates
from elmwood._tabular.names import listed
from elmwood._utils.text import short_number
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Comparison:
    """The new `cells` of the column at `place` in a profile.

    Its `kind` is "number", "category", "date", "time" or "text". A category's cells count its
    `levels` from 0, and rarer ones follow those.
    """

    name: str
    kind: str
    profile: Profile
    place: int
    cells: Array
    levels: tuple[str, ...] = ()
    new_levels: Sequence[str] = ()
    refusal: str | None = None  # why the cells could not be read
    spell: Callable[[float], str] = short_number  # a value of the column

    @cached_property
    def movement(self) -> Movement:
        lines = self.profile.counts[self.place], self._own.count(self.cells[:, None])[0]
        before, now = map(without_later_dates, lines) if self.kind == "date" else lines
        return Movement.of(before, now, len(self.profile.edges))

    @cached_property
    def finding(self) -> str:
        """What has moved, or nothing."""
        return self.refusal or "; ".join(self._findings())

    def report(self) -> dict[str, Any]:
        """Return its row of the table of columns."""
        moved, figures = self.movement, dict[str, Any]()
        for name, (before, now) in (("missing", moved.missing), ("outside", moved.outside)):
            figures |= {name: None if self.refusal else float(now), f"{name}_before": float(before)}
        return {
            "column": self.name,
            "drifted": bool(self.finding),
            "psi": None if self.refusal else moved.psi,
            **figures,
            "finding": self.finding,
        }

    def bars(self) -> tuple[list[str], Array]:
        """Return the name of each bin that has rows, and both lines' shares of them."""
        counts = self.movement.counts
        kept = np.flatnonzero(counts.any(axis=0))
        return [self._bin_names[k] for k in kept], counts[:, kept] / counts.sum(axis=1)[:, None]

    @property
    def _own(self) -> Profile:
        rows, whole = [self.place], self.profile
        return Profile(whole.edges[rows], whole.counts[rows], whole.medians[rows])

    @property
    def _edges(self) -> Array:
        """The edges to show, in which the margin around a range that ends at 0 is gone."""
        return np.where(abs(edges := self._own.edges[0]) < 1e-299, 0, edges)

    def _findings(self) -> Iterator[str]:
        moved, (low, high) = self.movement, self._edges[[0, -1]]
        if moved.missing_moved:
            yield _changed("missing", moved.missing)
        if moved.outside_rose:
            words = f"beyond the range {self.spell(low)} to {self.spell(high)}"
            if self.kind == "date":
                words = f"before {self.spell(low)}"
            elif self.kind == "category":
                some = listed(self.new_levels[:3])
                words = f"new levels, such as {some}" if some else "new levels"
            yield _changed(words, moved.outside)
        if not moved.shifted or (moved.outside_rose and self.kind in ("category", "date")):
            return
        known = np.sort(self.cells[~np.isnan(self.cells)])
        before, now = map(self.spell, (self._own.medians[0], known[len(known) // 2]))
        if self.kind != "category" and before != now:
            yield f"the median is {now} (was {before})"
        else:
            most = int(abs(np.diff(moved.shares, axis=0)).argmax())
            yield _changed(self._bin_names[most], moved.shares[:, most])

    @cached_property
    def _bin_names(self) -> list[str]:
        edges = self._edges
        if self.kind == "category":
            inside = [self._levels_between(*pair) for pair in pairwise(self._own.edges[0])]
            names = ["commoner levels", *inside, "new levels", "missing"]
        else:
            inside = [f"{self.spell(a)} to {self.spell(b)}" for a, b in pairwise(edges)]
            ends = f"below {self.spell(edges[BELOW])}", f"above {self.spell(edges[ABOVE - 1])}"
            names = [ends[0], *inside, ends[1], "missing"]
            if self.kind == "date":
                names[1] = f"from {self.spell(edges[BELOW])}"
        return names

    def _levels_between(self, low: float, high: float) -> str:
        first, last = int(np.floor(low)) + 1, int(high)
        if last >= len(self.levels) or not 0 <= first <= last:
            return "rarer levels"
        return repr(self.levels[first]) + f" and {last - first:,} more" * (last > first)


def _changed(words: str, shares: Array) -> str:
    before, now = (f"{100 * each:.{0 if each >= 0.095 or not each else 1}f}%" for each in shares)
    return f"{now} are {words} (was {before})"
