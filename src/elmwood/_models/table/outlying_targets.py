"""Targets that are mistakes, such as 9999, which the models that tune themselves set aside.

A value must stand apart from the rest. It is still kept if the other values' own tail could have
given it, or if a column picks out its rows.
"""

import re
from typing import Literal

import numpy as np

from elmwood._tabular.placeholders import find_codes
from elmwood._utils.outliers import gross_outliers
from elmwood._utils.types import Array

_NINES = re.compile(r"-?9{2,}(\.9+)?")
_TAIL_ROWS, _CHANCE = 50, 1e-3
_FEW_ROWS, _FEW_SHARE = 3, 0.005  # more may be a kind of row, and are not ours to drop
_PICKED_OUT = 0.7  # the distance between the distributions of a column there and elsewhere
_MOST_ROWS = 20_000
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def outlying_targets(X: Array, y: Array, weights: Array | None) -> Array:
    """Return the rows to set aside, or raise an error if they are too many to be slips."""
    live = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    is_outlier = np.zeros(len(y), bool)
    for target in y.reshape(len(y), -1)[live].astype(float).T:
        is_code = np.isin(target, [each for each in find_codes(target) if _is_nines(each)])
        marked, median = gross_outliers(target[:, None])
        is_gross = marked[:, 0] & ~is_code
        is_code[is_gross] = list(map(_is_nines, target[is_gross]))
        distances, is_gross = abs(target / 2 - median / 2), is_gross & ~is_code
        if is_code.any() and not _is_explained(X, live, is_code):
            is_outlier[live[is_code]] = True
        if not is_gross.any() or _is_tail(distances[is_gross], distances[~is_gross & ~is_code]):
            continue
        if not _is_explained(X, live, is_gross):
            if is_gross.sum() > max(_FEW_ROWS, _FEW_SHARE * len(live)):
                raise ValueError(
                    f"{is_gross.sum():,} targets, such as {target[is_gross][0]:.6g}, lie far from "
                    "all the others, and no column tells their rows apart. If they are mistakes, "
                    "correct or drop them. If they are real, use keep_outliers=True."
                )
            is_outlier[live[is_gross]] = True
    return np.flatnonzero(is_outlier)


def set_aside_message(y: Array, rows: Array, first: str, is_sampled: bool = False) -> str:
    """Say which rows were left out. `first` names the place of the first one."""
    value = np.ravel(y[rows[0]])
    count = "1 row, whose target is" if len(rows) == 1 else f"{len(rows):,} rows, whose targets are"
    count, worst = "at least " * is_sampled + count, value[abs(value).argmax()]
    return (
        f"Set aside {count} far from all the others, as {worst:.6g} is in {first}. If that is "
        "real, use keep_outliers=True."
    )


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.15g}"))


def _is_tail(far: Array, others: Array) -> bool:
    """Test the gap against a Pareto tail, whose index is Hill's estimate from the next values."""
    others = others[others > 0]
    top = np.log(np.sort(others)[-min(_TAIL_ROWS, len(others) // 2) - 1 :])
    if len(top) < 2:
        return True
    gap, total = len(far) * (np.log(far.min()) - top[-1]), (top[1:] - top[0]).sum()
    return bool((total / (total + gap)) ** (len(top) - 1) > _CHANCE)


def _is_explained(X: Array, live: Array, marked: Array) -> bool:
    """Tell whether some feature sets these rows apart, by Kolmogorov and Smirnov's distance."""
    rest = live[~marked][:: 1 + len(live) // _MOST_ROWS]
    own, count = live[marked][:_TAIL_ROWS], min(int(marked.sum()), _TAIL_ROWS)
    steps, farthest = np.arange(count) / count, 0.0
    for k in range(X.shape[1]):
        others, values = np.sort(X[rest, k]), np.sort(X[own, k])
        below, up_to = (np.searchsorted(others, values, s) / len(rest) for s in _SIDES)
        farthest = max(farthest, (below - steps).max(), (steps + 1 / count - up_to).max())
    chance = 2 * X.shape[1] * (1 - farthest + 1 / len(rest)) ** (count * farthest)
    return bool(farthest > _PICKED_OUT and chance < 10 * _CHANCE)
