"""Which spellings in a column are one category, and which only look alike."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from elmwood._tabular.cells import category_key, common_spellings, distinct_spellings, spelling_of
from elmwood._utils.types import Array

_RARE = 5  # rows, below which a spelling stays a typo even where letter case counts


@dataclass(frozen=True, eq=False)
class LevelCells:
    """Each cell's level, or null."""

    cells: pl.Series
    cased: bool  # whether any level keeps its letter case
    foreign: dict[str, str]  # the level of each other spelling that goes beyond ASCII
    rows: Array | None = None  # that each cell stands for, if not one


def levels_of(values: pl.Series, declared: bool, rows: Array | None = None) -> LevelCells:
    """Join spellings that differ in case, unless each is common or the column's type lists them."""
    spellings, which = distinct_spellings(values)
    keys, apart = list(map(category_key, spellings)), {}
    if None in keys or len(set(keys)) < len(keys):
        *counts, n_nulls = np.bincount(which, rows, len(keys) + 1).astype(int).tolist()
        groups, sizes = defaultdict[str | None, Counter[str]](Counter), Counter(keys)
        for text, key, count in zip(spellings, keys, counts, strict=True):
            if key is None or sizes[key] > 1:
                groups[key][spelling_of(text)] += count
        markers = groups.pop(None, Counter())
        apart = _abbreviations(markers, n_nulls + markers.pop("", 0), declared)
        for group in groups.values():
            apart |= _kept_apart(group, declared)
        if apart:
            keys = [apart.get(spelling_of(s), key) for s, key in zip(spellings, keys, strict=True)]
    pairs = zip(spellings, keys, strict=True)
    foreign = {text: key for text, key in pairs if key and text != key and not text.isascii()}
    cells = pl.Series(values.name, [*keys, None], pl.String).gather(which)
    return LevelCells(cells, bool(apart), foreign, rows)


def _kept_apart(counts: Counter[str], declared: bool) -> dict[str, str]:
    if len(counts if declared else common_spellings(counts)) < 2:
        return {}
    commonest = min(counts, key=lambda each: (-counts[each], each))
    return {each: each if declared or n >= _RARE else commonest for each, n in counts.items()}


def _abbreviations(markers: Counter[str], n_nulls: int, declared: bool) -> dict[str, str]:
    """Keep NA, as for North America, where missing values are shown in another way."""
    words = [each for each in markers if each.lower() == "na"]
    is_word = len(words) == len(markers) and min(n_nulls, markers.total()) >= _RARE
    return {each: each for each in words} if declared or is_word else {}
