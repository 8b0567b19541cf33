"""Splitting a table's rows by time, or at random with each group whole."""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

from elmwood._utils.types import Array

Split: TypeAlias = tuple[Array, Array]  # the rows that train, and those that are tested

N_FOLDS = 5


def latest_splits(times: Array, share: float) -> list[Split]:
    """Do as ``TimeSeriesSplit(2)`` with tests of this share, on rows in any order.

    Rows of one moment stay together, and those with no time only train. The earlier split is left
    out if it would train on fewer rows than it tests.
    """
    order = np.sort(times[~np.isnan(times)])
    size = max(1, round(share * len(order)))
    starts = order[[-2 * size, -size] if 3 * size <= len(order) else [-size]]
    starts = np.unique(starts.clip(order[order > order[0]][0]))
    return [
        (np.flatnonzero(~(times >= start)), np.flatnonzero((start <= times) & (times < end)))
        for start, end in pairwise([*starts, np.inf])
    ]


def random_splits(
    groups: Array, classes: Array | None, share: float | None, seed: int
) -> list[Split]:
    """Return five folds, or one split that tests this share, with any classes in proportion."""
    _, first, places = np.unique(groups, return_index=True, return_inverse=True)
    strata = np.zeros(len(first), int) if classes is None else classes[first]
    # scikit-learn refuses a class that is too rare to have a row on each side.
    sizes = np.bincount(strata)
    least = N_FOLDS if share is None else 1 / min(share, 1 - share)
    strata = np.where(sizes[strata] < least, sizes.argmax(), strata)
    # The seed itself could undo a shuffle that the user made with the same one.
    seed = int(np.random.default_rng(seed % 2**32).integers(2**32))
    if share is None:
        splitter = StratifiedKFold(min(N_FOLDS, len(first)), shuffle=True, random_state=seed)
    else:
        count = int(np.clip(round(share * len(first)), 1, len(first) - 1))
        splitter = StratifiedShuffleSplit(1, test_size=count, random_state=seed)
    tests = (np.isin(places, test) for _, test in splitter.split(first, strata))
    return [(np.flatnonzero(~each), np.flatnonzero(each)) for each in tests]


def direction_of(times: Array) -> int:
    """Return 1 if the times rise, −1 if they fall, and 0 if they are in no order."""
    steps = np.diff(times[~np.isnan(times)])
    forwards, backwards = (steps > 0).sum(), (steps < 0).sum()
    # A few rows out of place do not make a shuffled table.
    in_order = max(forwards, backwards) >= max(3, 20 * min(forwards, backwards))
    return int(np.sign(forwards - backwards)) if in_order else 0
