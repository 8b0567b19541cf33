"""The share of pairs that a ranking puts in the right order, without forming pairs."""

import numpy as np
from scipy.stats import kendalltau, rankdata

from elmwood._utils.types import Array


def concordance(truth: Array, scores: Array, queries: Array) -> float:
    """Return the share of pairs, of one query and unequal truth, that the scores order rightly.

    Equal scores count a half, and so does a table with no such pair.
    """
    # Ranked by query first, every pair from two queries agrees, and can be taken off again.
    true, given = (queries * len(queries) + rankdata(each, "dense") for each in (truth, scores))
    across, ordered = _unequal_pairs(queries), _unequal_pairs(true)
    told_apart = _unequal_pairs(given)
    if across in (ordered, told_apart):
        return 0.5
    lead = np.round(kendalltau(true, given).statistic * np.sqrt(ordered * told_apart)) - across
    return float(0.5 + lead / (2 * (ordered - across)))


def _unequal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (len(values) - counts) / 2)
