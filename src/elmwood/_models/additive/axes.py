"""Axes: how a row's value of a feature becomes a position among some nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.grids import NO_SIDE, SHARE_UNIT, Grids
from elmwood._core.features.hashing import find_known
from elmwood._core.features.samples import quantiles
from elmwood._tabular.text import bags_in
from elmwood._utils.types import Array, Matrix

_FENCE = 4  # an end knot lies within this many times the reach of the bulk of the values
_TASK_CELLS = 100_000  # fewer are not worth starting a thread for


@dataclass(frozen=True, eq=False)
class Knots:
    """A number, among rising knots. Beyond the ends it is held, so effects do not extrapolate."""

    column: int
    knots: Array
    discrete: bool = False  # whether every value has a knot, and so may be a code

    width = 2

    @classmethod
    def at_quantiles(cls, column: int, values: Array, most: int) -> Self:
        """Put a knot on every value if they are few, and otherwise closer together in the tails."""
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= most:
            return cls(column, distinct, discrete=True)
        low, middle, high = np.quantile(distinct / 16, [0.02, 0.5, 0.98], method="nearest")
        ends = middle + _FENCE * (np.array([low, high]) - middle)
        inside = (ends[0] <= distinct / 16) & (distinct / 16 <= ends[1])
        # Counting every value for something gives knots to the tail of a mostly-zero column.
        mass = counts[inside] / counts.sum() + 0.5 / inside.sum()
        ranks = (mass.cumsum() - mass / 2) / mass.sum()
        mass *= 1 + 0.25 / np.sqrt(ranks * (1 - ranks))
        return cls(column, np.unique(quantiles(distinct[inside], mass, most)[0]))

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def size(self) -> int:
        return len(self.knots)

    def positions(self, X: Array) -> Array:
        # Halved, so that no gap between knots overflows.
        return np.interp(X[:, self.column] / np.float64(2), self.knots / 2, np.arange(self.size))

    def thinned(self, most: int) -> "Knots":
        """Return the axis with no more than so many of its knots."""
        if self.size <= most:
            return self
        kept = np.unique(np.linspace(0, self.size - 1, most).round().astype(int))
        return Knots(self.column, self.knots[kept])


@dataclass(frozen=True, eq=False)
class Levels:
    """A category's place. Places beyond the last node share it."""

    column: int
    size: int
    pool: int = -1  # while it is fitted: the node of the levels that have one row, if they share it

    width = 1

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def positions(self, X: Array) -> Array:
        return X[:, self.column].clip(0, self.size - 1)


@dataclass(frozen=True, eq=False)
class Cross:
    """A node for each combination of some categories that training held, then one for the rest."""

    columns: tuple[int, ...]
    sizes: tuple[int, ...]
    keys: Array  # rising
    pool: int = -1  # as for `Levels`

    width = 1

    @classmethod
    def seen(cls, parts: Sequence[Levels], X: Array, copies: Array | None) -> Self:
        """Return the combinations that are in these rows: given their copies, in two at least."""
        columns, sizes = tuple(each.column for each in parts), tuple(each.size for each in parts)
        keys, places = np.unique(_keys(X, columns, sizes), return_inverse=True)
        if copies is None:
            return cls(columns, sizes, keys)
        return cls(columns, sizes, keys := keys[np.bincount(places, copies) > 1], len(keys))

    @property
    def size(self) -> int:
        return len(self.keys) + 1

    def keys_of(self, X: Array) -> Array:
        """Return the number of each row's combination."""
        return _keys(X, self.columns, self.sizes)

    def positions(self, X: Array) -> Array:
        positions = np.full(len(X), float(len(self.keys)))
        hits, positions[hits] = find_known(self.keys_of(X), self.keys)
        return positions


@dataclass(frozen=True, eq=False)
class Frequency:
    """How many other training rows share a row's level.

    A rare level says something by being rare. The fitted effect is folded into the levels' own.
    """

    levels: Levels | Cross
    counts: Array  # of each level
    knots: Array  # of the logarithm

    width = 2

    @classmethod
    def of(cls, levels: Levels | Cross, counts: Array) -> Self:
        """Take the number of training rows at each level."""
        pooled = np.arange(levels.size) == levels.pool
        counts = np.where(pooled, counts.clip(max=1), counts)
        knots = np.log(np.unique(np.geomspace(counts[counts > 0].min(), counts.max(), 10).round()))
        return cls(levels, counts * ~pooled, knots)

    @property
    def columns(self) -> tuple[int, ...]:
        return self.levels.columns

    @property
    def size(self) -> int:
        return len(self.knots)

    def positions(self, X: Array) -> Array:
        """Place training rows, which do not count themselves."""
        places = self.along(np.maximum(self.counts - 1, 0), np.arange(self.size))
        return places[self.levels.positions(X).astype(np.intp)]

    def along(self, others: Array, at_knots: Array) -> Array:
        """Interpolate values at the knots, for levels that have so many other rows."""
        return np.interp(np.log1p(others), self.knots, at_knots)


@dataclass(frozen=True, eq=False)
class Words:
    """A text: a node that every row is on, then one for each word, which counts by its TF-IDF."""

    column: int  # the first of its slots
    n_slots: int
    size: int

    width, pool = 1, -1

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def positions(self, X: Array) -> Array:
        return np.zeros(len(X))

    def bags(self, X: Array) -> Matrix:
        return bags_in(X[:, self.column : self.column + self.n_slots], self.size)


Axis: TypeAlias = Knots | Levels | Cross | Frequency | Words
Term: TypeAlias = tuple[Axis, ...]  # the axes of one grid: none for the intercept, one or two


def _keys(X: Array, columns: tuple[int, ...], sizes: tuple[int, ...]) -> Array:
    places = (
        X[:, k].clip(0, size - 1).astype(np.intp) for k, size in zip(columns, sizes, strict=True)
    )
    return np.ravel_multi_index(tuple(places), sizes)


def axes_of(terms: Sequence[Term]) -> list[Axis]:
    """Return the terms' axes, each once."""
    return list(dict.fromkeys(axis for term in terms for axis in term))


def place_rows(terms: Sequence[Term], X: Array, workers: Workers) -> Grids:
    """Return the rows on the terms' grids."""
    axes = axes_of(terms)
    positions = np.zeros((len(axes) or 1, len(X)), np.uint32)

    def place(some: slice) -> None:
        for axis, out in zip(axes[some], positions[some], strict=False):
            out[:] = axis.positions(X) * SHARE_UNIT + 0.5 if axis.width == 2 else axis.positions(X)

    workers.quiet().run(place, split_rows(len(positions), _TASK_CELLS // (len(X) + 1) + 1), "")
    bags = {k: axis.bags(X) for k, axis in enumerate(axes) if isinstance(axis, Words)}
    return Grids(positions, sides_of(terms, axes), bags)


def as_new_rows(
    terms: Sequence[Term], grids: Grids, count: Callable[[Any], Array], leaving: Array
) -> Grids:
    """Move each row to where it would be after a fit without it and its `leaving` copies.

    A level that is left with one row would then have been pooled. `count` gives an axis's rows.
    """
    axes, positions = axes_of(terms), grids.positions
    for k, axis in enumerate(axes):
        levels = axis.levels if isinstance(axis, Frequency) else axis
        if not isinstance(levels, Knots) and levels.pool >= 0:
            own = grids.positions[axes.index(levels)].astype(np.intp)
            positions = positions.copy() if positions is grids.positions else positions
            positions[k, count(levels)[own] - leaving < 1.5] = levels.pool if axis is levels else 0
    return grids if positions is grids.positions else replace(grids, positions=positions)


def sides_of(terms: Sequence[Term], axes: Sequence[Axis]) -> Array:
    """Return the sides of the terms' grids, whose positions come in the order of these axes."""
    places = {axis: k for k, axis in enumerate(axes)}
    sides = [
        [NO_SIDE] * (2 - len(term)) + [(places[axis], axis.size, axis.width) for axis in term]
        for term in terms
    ]
    return np.array(sides, np.int32)


def columns_of(term: Term) -> tuple[int, ...]:
    """Return the features that a term reads."""
    return tuple(column for axis in term for column in axis.columns)
