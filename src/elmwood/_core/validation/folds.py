"""Folds, for rows that must not leave a fit one at a time: groups, times and near-copies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import LeaveOneOut, check_cv

from elmwood._utils.inputs import find_missing
from elmwood._utils.labels import factorise_labels
from elmwood._utils.options import check_count
from elmwood._utils.types import Array, Matrix, Rows, Table

MOST_FOLDS = 10
_GROUP_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold that tests each row, or -1, and for each fold whether the row trains it."""

    tested: Array
    trains: Array  # rows × folds
    groups: Array | None = None  # each row's, if they are known
    meaning: str = "rows like those that cv tests"  # which their error stands for

    @classmethod
    def of_groups(cls, groups: Array, count: int = _GROUP_FOLDS) -> Self:
        """Deal groups, numbered from 0, to the folds in turn from the largest."""
        if len(sizes := np.bincount(groups)) < 2:
            raise ValueError("groups holds only one group, so none can be held out.")
        shuffled = np.random.default_rng(0).permutation(len(sizes))
        ranks = np.argsort(shuffled[np.argsort(-sizes[shuffled], kind="stable")])
        tested = (ranks % min(count, MOST_FOLDS))[groups]
        return cls(tested, tested[:, None] != np.arange(tested.max() + 1), groups, "new groups")

    @classmethod
    def of_splits(cls, splits: Iterable[tuple[Array, Array]], count: int, n_rows: int) -> Self:
        """Read `count` splits, until every row has been tested. Too many are joined.

        Those that train on all other rows are dealt out, ten at a time, so that no fold takes a
        whole class of a sorted table. Others, such as those of time, join their neighbours.
        """
        trains = np.ones((n_rows, size := min(count, MOST_FOLDS)), bool)
        tested, begun, rng = np.full(n_rows, -1), set[int](), np.random.default_rng(0)
        for k, pair in enumerate(splits):
            train, test = np.zeros((2, n_rows), bool)
            train[pair[0]], test[pair[1]] = True, True
            if (train & test).any():
                raise ValueError(f"Split {k} of cv tests rows that it also trains on.")
            if not k:
                are_dealt, turns = (train | test).all(), np.arange(size)
            elif not k % size:
                rng.shuffle(turns)
            fold = turns[k % size] if are_dealt else k * size // count
            if fold not in begun or (tested[test] < 0).all():
                trains[:, fold] &= train
                tested[test & (tested < 0)] = fold
            begun.add(fold)
            if tested.min() >= 0:
                break
        return cls(tested, trains)

    def __getitem__(self, rows: Rows) -> "Folds":
        return Folds(self.tested[rows], self.trains[rows], self.groups_of(rows), self.meaning)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Yield the rows that train and the rows that are tested, of each fold that has both."""
        for k, trains in enumerate(self.trains.T):
            if trains.any() and len(test := np.flatnonzero(self.tested == k)):
                yield np.flatnonzero(trains), test

    @property
    def is_partition(self) -> bool:
        """Whether each fold trains on all the rows that it does not test, as times' do not."""
        return all(len(train) + len(test) == len(self.tested) for train, test in self)

    def groups_of(self, rows: Rows) -> Array | None:
        return None if self.groups is None else self.groups[rows]

    def marks(self, rows: Rows) -> Array:
        """Return numbers that are equal for rows which every fold treats alike."""
        bits = self.trains[rows] @ (1 << np.arange(self.trains.shape[1]))
        return (bits * 64 + self.tested[rows] + 1).astype(np.uint64)

    def checked(self, weights: Array | None) -> "Folds":
        """Return the folds without those that have nothing to learn from."""
        live = np.ones(len(self.tested), bool) if weights is None else weights > 0
        usable = np.append(self.trains[live].any(axis=0), False)
        if not (known := usable[self.tested])[live].any():
            raise ValueError("No split of cv has rows with weight both to train and to test on.")
        return replace(self, tested=np.where(known, self.tested, -1))


def folds_for(cv: Any, groups: Table, X: Matrix, y: Array, classifier: bool) -> Folds | None:
    """Read the `cv` parameter and `groups`, as scikit-learn's searches do."""
    n_rows, numbered = X.shape[0], None
    if isinstance(cv, Integral):
        check_count("cv", cv, minimum=2)
    if groups is not None:
        if (groups := np.asarray(groups)).shape != (n_rows,):
            raise ValueError(
                f"groups must hold one label for each of the {n_rows:,} rows; got the shape "
                f"{groups.shape}."
            )
        if (missing := find_missing(groups)).any():
            raise ValueError(f"groups has no label for row {missing.argmax()}. Give it its own.")
        numbered = factorise_labels(groups)[1]
        if cv is None or isinstance(cv, Integral):
            return Folds.of_groups(numbered, int(cv or _GROUP_FOLDS))
    if cv is None or type(cv) is LeaveOneOut:
        return None
    splitter = check_cv(cv, y, classifier=classifier)
    if not (count := splitter.get_n_splits(X, y, groups)):
        raise ValueError("cv gives no split. A generator is used up by one fit, so pass a list.")
    try:
        return replace(
            Folds.of_splits(splitter.split(X, y, groups), count, n_rows), groups=numbered
        )
    except IndexError:
        raise ValueError(f"cv names rows that are not among the {n_rows:,} of X.") from None
