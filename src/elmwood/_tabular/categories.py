"""How a column of categories, few or thousands, becomes a bounded number of features."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from elmwood._tabular.cells import category_key, distinct_spellings, spelling_of
from elmwood._tabular.encoders import Column, OnUnseen, Role, missing_indicator
from elmwood._tabular.names import listed
from elmwood._tabular.spellings import LevelCells
from elmwood._utils.types import Array

FEW_LEVELS = 64  # up to here, every category has its own indicator
UNPOOLED_LEVELS = 10  # among more, one that a single row has may well be somebody's name
ENOUGH_ROWS = 20  # to show a share, and not all to differ by chance
_MOST_INDICATORS, _TABLE_INDICATORS = 24, 2000
CODE_WIDTH = 8
VACANT = " "  # begins the name of a place that no level has
_RARE = 5  # nothing can be learnt about a category with fewer rows, beyond its being rare


@dataclass(frozen=True, eq=False)
class CategoryColumn(Column):
    """A lookup from each category to a fixed row of features.

    `levels` are spelled as `category_key` spells them, commonest first. A cell's place is its
    level's position, or ``len(levels)`` if it is unseen, or one more if it is a missing value;
    `vectors` turns places into features. The first `n_indicators` levels have an indicator each.
    Where that is not all of them, the next ones have a row of `codes`, and every level its log
    count. If it is `numbered`, the place itself is the last feature.

    If it `pools`, no level is kept that one row alone had: those `n_pooled` count as unseen. If it
    is `cased`, some levels are spelled as by `spelling_of`. A graph cannot tidy every script, so
    it is given the `aliases`, which are the levels' other spellings in training.
    """

    name: str
    levels: tuple[str, ...]
    counts: Array
    n_indicators: int
    codes: Array
    has_missing: bool
    numbered: bool = False
    pools: bool = False
    n_pooled: int = 0
    cased: bool = False
    aliases: tuple[str, ...] = ()

    kinds = ("text", "number", "date", "time")  # any value can be spelled

    @classmethod
    def learn(cls, name: str, found: LevelCells, store_rows: bool = False) -> Self:
        keys = found.cells
        rows = np.ones(len(keys), int) if found.rows is None else found.rows
        tally = pl.DataFrame({"level": keys, "count": rows}).drop_nulls().group_by("level").sum()
        tally = tally.sort("count", "level", descending=[True, False])
        pools = len(tally) > UNPOOLED_LEVELS and not store_rows
        kept = tally.filter(pl.col("count") > int(pools))
        levels, counts = tuple(kept["level"]), kept["count"].to_numpy().astype(np.int64)
        n_indicators, coded = len(levels), levels[:0]
        if len(tally) > FEW_LEVELS:
            common = counts >= max(_RARE, rows.sum() / 200)
            n_indicators = min(_MOST_INDICATORS, int(common.sum()))
            end = int((counts >= _RARE).sum())
            if counts[n_indicators:end].sum() >= rows.sum() / 20:
                coded = levels[n_indicators:end]
        parts = levels, counts, n_indicators, hash_codes(coded), keys.has_nulls()
        known = set(levels)
        aliases = tuple(sorted(text for text, level in found.foreign.items() if level in known))
        return cls(name, *parts, False, pools, len(tally) - len(kept), found.cased, aliases)

    @property
    def names_single_rows(self) -> bool:
        """Whether, among many levels, it has kept one that a single row had."""
        return len(self.levels) > UNPOOLED_LEVELS and self.counts.min() == 1

    def expects(self, n_unseen: int, n_rows: int) -> bool:
        """Tell whether so many unseen cells are no more than the pooled levels would give."""
        if not self.n_pooled or n_rows < ENOUGH_ROWS:
            return not n_unseen
        share = self.n_pooled / (self.n_pooled + self.counts.sum())
        return n_unseen <= n_rows * share + 3 * np.sqrt(n_rows * share * (1 - share))

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {None: len(self.levels) + 1} | {level: k for k, level in enumerate(self.levels)}

    @cached_property
    def _folded_places(self) -> dict[str | None, int]:
        if not self.cased:
            return self._places
        named = (each for each in reversed(self.levels) if not each.startswith(VACANT))
        commonest = {category_key(level): self._places[level] for level in named}
        return commonest | {None: self._places[None]}

    def place_of(self, text: str) -> int:
        """Return the place of a cell. Tables, single rows and ONNX graphs all go by this."""
        place = self._places.get(spelling_of(text)) if self.cased else None
        return self.folded_place_of(text) if place is None else place

    def folded_place_of(self, text: str) -> int:
        """Return the place of a cell whose letter case is no guide."""
        return self._folded_places.get(category_key(text), len(self.levels))

    def places(self, values: pl.Series) -> Array:
        """Return the place of each cell of a column."""
        spellings, which = distinct_spellings(values)
        return np.array([*map(self.place_of, spellings), self._places[None]])[which]

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        places = self.places(values)
        unseen = values.filter(places == len(self.levels))
        if not self.expects(len(unseen), len(places)):
            on_unseen(self, unseen.cast(pl.String).to_list())
        return self.vectors(places)

    def vectors(self, places: Array) -> Array:
        """Return the features of each place."""
        unseen = len(self.levels)
        if unseen == 2:  # one indicator says it all; anything else lies halfway
            parts = [np.array([0, 1, 0.5, 0.5])[places]]
        else:
            parts = [places[:, None] == np.arange(self.n_indicators)]
        if len(self.codes):
            rows = places - self.n_indicators
            coded = (rows >= 0) & (rows < len(self.codes))
            parts.append(self.codes.take(rows, axis=0, mode="clip") * coded[:, None])
        if self.n_indicators < unseen:
            parts.append(np.log(np.append(self.counts, [1, 1])[places]))
        if self.has_missing:
            parts.append(places > unseen)
        if self.numbered:
            parts.append(places)
        return np.column_stack(parts)

    def features(self) -> list[str]:
        own = self.levels[1:] if len(self.levels) == 2 else self.levels[: self.n_indicators]
        names = [f"{self.name}={level}" for level in own]
        if len(self.codes):
            names += [f"{self.name}_code{k}" for k in range(self.codes.shape[1])]
        if self.n_indicators < len(self.levels):
            names.append(f"{self.name}_frequency")
        names += missing_indicator(self.name, self.has_missing)
        return names + [f"{self.name}_level"] * self.numbered

    def roles(self) -> list[Role]:
        roles = super().roles()
        return [Role.CODE] * (len(roles) - 1) + [Role.LEVEL] if self.numbered else roles

    def describe(self) -> str:
        count = len(self.levels)
        text = "1 category" if count == 1 else f"{count:,} categories"
        if self.n_indicators < count and not self.numbered:
            text += f", condensed to a width of {len(self.features())}"
        cased = self.levels[:FEW_LEVELS] if self.cased else ()
        if spelled := [each for each in cased if each != category_key(each)]:
            text += f", of which {listed(spelled, 3)} count as spelled"
        if self.n_pooled:
            text += (
                f"; {self.n_pooled:,} more, of one row each, are pooled"
                if self.n_pooled > 1
                else "; 1 more, of one row, is pooled"
            )
        return text + ("; missing values are marked" if self.has_missing else "")


def within_budget(columns: list[Column]) -> list[Column]:
    """Give codes in place of indicators, if those are thousands and serve only for distances."""
    wide = [
        c
        for c in columns
        if isinstance(c, CategoryColumn) and c.numbered and c.n_indicators > CODE_WIDTH + 1
    ]
    if sum(each.n_indicators for each in wide) <= _TABLE_INDICATORS:
        return columns
    coded = {}
    for each in wide:
        codes = hash_codes(each.levels[: each.n_indicators + len(each.codes)])
        coded[each.name] = replace(each, n_indicators=0, codes=codes)
    return [coded.get(each.name, each) for each in columns]


def hash_codes(levels: tuple[str, ...]) -> Array:
    """Give each level a direction of about unit length, which depends only on its spelling."""
    digests = (hashlib.blake2b(each.encode(), digest_size=CODE_WIDTH).digest() for each in levels)
    uniform = np.frombuffer(b"".join(digests), np.int8).reshape(-1, CODE_WIDTH) / 128
    return uniform * np.sqrt(3 / CODE_WIDTH)
