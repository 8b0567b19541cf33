"""Counting the cells of some crosses in every row of a table, since a sample misses many."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elmwood._core.validation.whole import Block
from elmwood._models.additive.axes import Cross
from elmwood._models.additive.observations import Observations
from elmwood._utils.types import Array

MOST_CELLS = 1_000_000  # of all the crosses, since every pass sends a weight for each
_SPARE = 4  # times as many are counted, as a cell may prove common only later

Tally = tuple[Array, Array]  # rising keys, and their counts


def recounted(data: Observations, crosses: Sequence[Any]) -> list[Cross]:
    """Return the crosses with the whole table's commonest cells, and note their counts."""
    assert data.whole is not None
    most, found = MOST_CELLS // len(crosses), []
    tallies = data.whole.blocks.reduce(
        partial(_tallies, crosses), partial(_merged, _SPARE * most), "Counting pairs of levels"
    )
    for cross, tally in zip(crosses, tallies, strict=True):
        keys, counts = _commonest(tally, most)
        if cross.pool >= 0 and (shared := counts > 1).any():
            keys, counts = keys[shared], counts[shared]
        found.append(replace(cross, keys=keys, pool=len(keys) if cross.pool >= 0 else -1))
        data.cell_counts[found[-1]] = np.append(counts, data.whole.n_rows - counts.sum())
    return found


def _tallies(crosses: Sequence[Cross], _: int, block: Block) -> list[Tally]:
    return [np.unique(cross.keys_of(block.X), return_counts=True) for cross in crosses]


def _merged(most: int, first: list[Tally], second: list[Tally]) -> list[Tally]:
    merged = []
    for pair in zip(first, second, strict=True):
        keys, counts = map(np.concatenate, zip(*pair, strict=True))
        keys, places = np.unique(keys, return_inverse=True)
        merged.append(_commonest((keys, np.bincount(places, counts).astype(np.int64)), most))
    return merged


def _commonest(tally: Tally, most: int) -> Tally:
    keys, counts = tally
    if len(keys) <= most:
        return tally
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return keys[kept], counts[kept]
