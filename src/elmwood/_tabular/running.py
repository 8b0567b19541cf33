"""A stream's columns, which go on learning. A row's features depend on no later row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from elmwood._tabular.categories import (
    CODE_WIDTH,
    UNPOOLED_LEVELS,
    VACANT,
    CategoryColumn,
    hash_codes,
)
from elmwood._tabular.cells import category_key, spelling_of
from elmwood._tabular.encoders import NumberColumn
from elmwood._utils.types import Array

_INDICATORS = 12
_MOST_LEVELS = 1000
_SETTLED = 1000  # values, after which a column's mean stays
_CODE_LETTERS = 3  # a level this short keeps its case, as AA and Aa must
_UNSEEN, _MISSING = -2, -1  # places, counted from the end


@dataclass(frozen=True)
class RunningColumn(NumberColumn):
    """A number whose missing values take the mean of the first `count`, less their `extremes`."""

    count: int = 0
    extremes: tuple[float, ...] = ()  # left out, so that one outlying value moves nothing

    grows = True

    @property
    def is_settled(self) -> bool:
        return self.count >= _SETTLED

    def after(self, values: Array, known: Array) -> tuple["RunningColumn", Array]:
        """Return the column after these rows, and their values with each missing one filled."""
        count, fill, extremes = self.count, self.fill, list(self.extremes)
        if count and not extremes:  # an earlier file's, whose mean takes in a batch at a time
            count += int(known.sum())
            fill = fill * (self.count / count) + float((values[known] / count).sum())
            return replace(self, fill=fill, count=count), np.where(known, values, fill)
        fills, rows = [], np.flatnonzero(known)[: _SETTLED - count]
        for value in values[rows].tolist():
            count, extremes = count + 1, sorted([*extremes, value])
            if len(extremes) > 2:
                fill += extremes.pop(1) / (count - 2) - fill / (count - 2)
            elif count <= 2:
                fill = sum(each / len(extremes) for each in extremes)
            fills.append(fill)
        if not fills:
            return self, values
        kept = tuple(extremes) if count < _SETTLED else ()
        column = replace(self, fill=fill, count=count, extremes=kept)
        if known.all():
            return column, values
        by_turn = np.array([self.fill if self.count else fills[0], *fills])
        return column, np.where(known, values, by_turn[known.cumsum().clip(max=len(fills))])

    def describe(self) -> str:
        return f"number; missing values take the mean, {self.fill:g}"


@dataclass(frozen=True, eq=False)
class GrowingColumn(CategoryColumn):
    """A category whose first levels get an indicator as they come, and later ones a code.

    Once there are many, a level counts only from its second row. The places of those that were
    taken in sooner, and never came again, are vacant.
    """

    once: tuple[str, ...] = ()  # the latest levels that have had one row
    is_strict: bool = False  # whether a short level in another case is unseen, and so is learnt

    grows = True

    @classmethod
    def of(
        cls,
        name: str,
        levels: tuple[str, ...],
        once: tuple[str, ...] = (),
        pools: bool = False,
        cased: bool = False,
        aliases: tuple[str, ...] = (),
    ) -> "GrowingColumn":
        counts, codes = np.ones(len(levels), np.int64), hash_codes(levels[_INDICATORS:])
        return cls(
            name, levels, counts, _INDICATORS, codes, True, False, pools, 0, cased, aliases, once
        )

    @property
    def names_single_rows(self) -> bool:
        return len(self.levels) > UNPOOLED_LEVELS and not self.pools

    @property
    def lone_levels(self) -> tuple[str, ...]:
        """Those of `once` that have a place, and which alone may be saved."""
        return self.once if len(self.levels) <= UNPOOLED_LEVELS else ()

    @property
    def is_settled(self) -> bool:
        return len(self.levels) >= _MOST_LEVELS

    def level_of(self, text: str) -> str | None:
        """Return the level under which a cell is learnt."""
        key = category_key(text)
        return spelling_of(text) if self.cased and key and len(key) <= _CODE_LETTERS else key

    def place_of(self, text: str) -> int:
        if self.is_strict:
            return self._places.get(self.level_of(text), len(self.levels))
        return super().place_of(text)

    def after(self, cells: Iterable[str], store_rows: bool) -> tuple["GrowingColumn", list[int]]:
        """Return the column after some cells that are new or have come once, and their places."""
        levels, once, pools = list(self.levels), dict.fromkeys(self.once), self.pools
        known, aliases, places = set(levels), dict.fromkeys(self.aliases), []
        for text in cells:
            key = self.level_of(text) or ""
            comes_again = store_rows or key in once or key in known
            if comes_again:
                once.pop(key, None)
            else:
                once[key] = None
            if key not in known and len(levels) == UNPOOLED_LEVELS:
                spaced = enumerate([*levels, key])
                levels = [
                    f"{VACANT}{k}" if each in once or each == key else each for k, each in spaced
                ]
                known, pools = set(levels), not store_rows
            if key not in known and (comes_again or len(levels) < UNPOOLED_LEVELS):
                first = enumerate(levels[:_INDICATORS])
                place = next((k for k, each in first if each.startswith(VACANT)), len(levels))
                if place < _MOST_LEVELS:
                    levels[place : place + 1] = [key]
                    known.add(key)
            if len(once) > _MOST_LEVELS:
                del once[next(iter(once))]
            if key in known and text != key and not text.isascii():
                aliases[text] = None
            places.append(levels.index(key) if key in known else _UNSEEN)
        if tuple(levels) == self.levels:
            return replace(self, once=tuple(once)), places
        kept = tuple(each for each in aliases if self.level_of(each) in known)[:_MOST_LEVELS]
        return self.of(self.name, tuple(levels), tuple(once), pools, self.cased, kept), places

    def vectors(self, places: Array) -> Array:
        table = np.zeros((len(self.levels) + 2, _INDICATORS + CODE_WIDTH + 1))
        np.fill_diagonal(table[:_UNSEEN, :_INDICATORS][:_INDICATORS], 1)
        table[_INDICATORS:_UNSEEN, _INDICATORS:-1], table[_MISSING, -1] = self.codes, 1
        return table[places]

    def features(self) -> list[str]:
        names = [f"{self.name}_level{k}" for k in range(_INDICATORS)]
        names += [f"{self.name}_code{k}" for k in range(CODE_WIDTH)]
        return [*names, f"{self.name}_missing"]

    def describe(self) -> str:
        return f"{sum(not each.startswith(VACANT) for each in self.levels):,} categories so far"
