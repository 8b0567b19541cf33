"""Centres that lie where the rows do, and are as many as wanted, but are not rows.

The rows are cut into compact groups, and a centre takes a little from each row of one group.
"""

from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from elmwood._core.features.scaler import flag_columns
from elmwood._utils.blas import limit_blas
from elmwood._utils.matrices import column_ranges, squared_norms
from elmwood._utils.options import draw_seed
from elmwood._utils.types import Array, Matrix

GROUP_ROWS = 25  # the fewest, unless the table is smaller
FEWEST_ROWS = 10  # with fewer, the means and ranges of the columns come close to the rows
_KEY_ROWS = 128
# The share of a centre's deviation that is its columns' own. Without it, the centres of a wide
# table would span exactly the space of their group's rows.
_BLUR = 0.3


@dataclass(frozen=True, eq=False)
class Groups:
    """Compact groups of rows, and the generator from which their centres are drawn."""

    rows: list[Array]
    rng: np.random.Generator
    ranks: Array  # of the columns, by which they take their draws whatever their order

    @classmethod
    def of(cls, points: Matrix, rng: np.random.Generator) -> Self:
        """Halve the rows along their principal direction, again and again."""
        with limit_blas(1):
            groups, pending = list[Array](), [_along_principal_axis(points)]
            while pending:
                if (count := len(rows := pending.pop()) // GROUP_ROWS) < 2:
                    groups.append(rows)
                    continue
                for half in np.split(rows, [len(rows) * (count // 2) // count]):
                    is_last = len(half) < 2 * GROUP_ROWS
                    pending.append(half if is_last else half[_along_principal_axis(points[half])])
            order, mixture = np.concatenate(groups), np.empty(points.shape[0])
            rng = _keyed_by(points[order[:_KEY_ROWS]], rng)
            mixture[order] = rng.normal(size=len(order))
            marks = np.zeros(0) if sparse.issparse(points) else (mixture - mixture.mean()) @ points
        return cls(groups, rng, np.argsort(np.argsort(marks)))

    @property
    def sizes(self) -> Array:
        return np.array(list(map(len, self.rows)))

    def gaussian(self, X: Array, counts: Array) -> Array:
        """Draw so many centres from each group's own Gaussian, one group after another."""
        centres = np.empty((counts.sum(), X.shape[1]))
        for rows, (start, end) in zip(self.rows, pairwise([0, *counts.cumsum()]), strict=True):
            mean = X[rows].mean(axis=0)
            around = (X[rows] - mean) / np.sqrt(len(rows))
            together = self.rng.normal(size=(end - start, len(rows))) @ around
            apart = self.rng.normal(size=together.shape)[:, self.ranks] * np.hypot.reduce(around)
            centres[start:end] = mean + np.sqrt(1 - _BLUR**2) * together + _BLUR * apart
        return centres

    def scattered(self, X: Matrix, counts: Array) -> Matrix:
        """Do the same for sparse rows, dealing a group's values out afresh, column by column."""
        sizes, cells = self.sizes, sparse.coo_array(X[np.concatenate(self.rows)])
        group = np.repeat(np.arange(len(sizes)), sizes)[cells.row]
        columns, places = np.unique(cells.col, return_inverse=True)
        turns = np.arange(-min(-counts // sizes))
        shifts = self.rng.integers(2**31, size=(len(turns), len(columns)))[:, places]
        slots = (cells.row + shifts) % sizes[group] + turns[:, None] * sizes[group]
        turn, cell = np.nonzero(slots < counts[group])
        rows = (counts.cumsum() - counts)[group[cell]] + slots[turn, cell]
        return sparse.csr_array(
            (cells.data[cell], (rows, cells.col[cell])), (counts.sum(), X.shape[1])
        )

    def donors(self, counts: Array) -> Array:
        """Return so many rows of each group, at random. None comes again until all have come."""
        sizes, rows = self.sizes, np.concatenate(self.rows)
        labels = np.repeat(np.arange(len(sizes)), sizes)
        group = np.repeat(np.arange(len(sizes)), counts)
        turn, place = np.divmod(
            np.arange(len(group)) - (counts.cumsum() - counts)[group], sizes[group]
        )
        orders = np.argsort(labels + self.rng.random((turn.max() + 1, len(rows))))
        return rows[orders[turn, (sizes.cumsum() - sizes)[group] + place]]


def centres_near(points: Matrix, picks: Array, rng: np.random.Generator) -> Matrix:
    """Return a centre from the group of each picked point, in no order."""
    groups, times = Groups.of(points, rng), np.bincount(picks, minlength=points.shape[0])
    counts = np.array([times[rows].sum() for rows in groups.rows])
    if sparse.issparse(points):
        return groups.scattered(points, counts)[groups.rng.permutation(len(picks))]
    centres, flags = groups.gaussian(points, counts), flag_columns(points, *column_ranges(points))
    # No row lies between two categories, so a neuron there would go unchecked. But flags alone
    # have too few combinations to tell the centres apart.
    if flags.any() and not flags.all():
        low, high = column_ranges(points[:, flags])
        centres[:, flags] = np.where(centres[:, flags] > (low + high) / 2, high, low)
    return centres[groups.rng.permutation(len(picks))]


def _along_principal_axis(points: Matrix) -> Array:
    """Return the order of the points, found by power iteration from the farthest one."""
    if not sparse.issparse(points):
        points = points - points.mean(axis=0)
    along = np.zeros(points.shape[0])
    along[_coarse(squared_norms(points)).argmax()] = 1
    for _ in range(3):
        along = points @ (along @ points)
        along -= along.mean()
        along /= abs(along).max() or 1
    return np.argsort(_coarse(along), kind="stable")


def _coarse(values: Array) -> Array:
    """Drop the last digits, so that rounding breaks no tie."""
    return np.floor(values / (abs(values).max() or 1) * 1e6 + 1 / np.pi)


def _keyed_by(points: Matrix, rng: np.random.Generator) -> np.random.Generator:
    """Return a generator that only those who have these rows can replay.

    A model's file holds its seed. Whoever could replay the draws could undo them, and get the rows.
    The key is coarse, so that the rounding of other units gives the same one.
    """
    gaps = squared_norms(points[1:] - points[:-1])
    steps = np.floor(8 * np.log(gaps / (gaps.max(initial=0) or 1) + 1e-9) + 1 / np.pi)
    key = sha256(steps.astype("<i8").tobytes()).digest()
    return np.random.default_rng([draw_seed(rng), int.from_bytes(key)])
