"""Stand-ins: the centres of AutoELM's kernels, where it may keep no rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood._core.features.centres import Groups
from elmwood._core.features.hashing import hash_rows
from elmwood._models.auto.effort import WIDE
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.matrices import mean_row
from elmwood._utils.types import Array

_QUANTILES, _STEPS = 192, 64  # of a grid: for where values are dense, and for the tails


@dataclass(frozen=True, eq=False)
class StandIns:
    """Distinct centres, in the rows' own columns and in no order."""

    X: Array
    of_rows: Array  # for each row, some centres of its group

    @classmethod
    def of(
        cls,
        X: Array,
        sources: Array,
        transform: InputTransform,
        a_row: float,
        rng: np.random.Generator,
    ) -> Self:
        """Shuffle each column on its own within compact groups, for so many centres `a_row`.

        The features of one source, such as a category's indicators, move together.
        """
        groups, used = Groups.of(transform(X), rng), np.flatnonzero(transform.weights)
        counts = np.ceil(a_row * groups.sizes).astype(int)
        centres = np.tile(mean_row(X), (counts.sum(), 1))
        if len(used) > WIDE:  # such columns go together, which shuffling would undo
            centres[:, used] = on_grids(groups.gaussian(X[:, used], counts))
        else:
            for source in dict.fromkeys(sources[used[np.argsort(groups.ranks)]]):
                columns = used[sources[used] == source]
                centres[:, columns] = on_grids(X[:, columns])[groups.donors(counts)]
        _, first, same = np.unique(hash_rows(centres), return_index=True, return_inverse=True)
        kept = groups.rng.permutation(np.sort(first))
        places = np.empty(len(centres), np.intp)
        places[kept] = np.arange(len(kept))
        of_rows = np.empty((len(X), int(np.ceil(a_row))), np.intp)
        by_group = np.split(places[first[same]], counts.cumsum()[:-1])
        for rows, own in zip(groups.rows, by_group, strict=True):
            of_rows[rows] = np.resize(own, (len(rows), of_rows.shape[1]))
        return cls(centres[kept], of_rows)

    def near(self, rows: Array) -> Array:
        """Return the centres that stand in for these rows."""
        return np.unique(self.of_rows[rows])


def on_grids(X: Array) -> Array:
    """Round each column to values that are no single row's, and few enough for a byte to count."""
    return np.array([_on_grid(column) for column in np.array(X.T, float, order="C")]).T


def _on_grid(column: Array) -> Array:
    ordered = np.sort(column)
    n_steps = np.count_nonzero(ordered[1:] > ordered[:-1])
    if n_steps < max(2, min(_QUANTILES + _STEPS, len(column) // 4)):  # its values are shared
        return column
    pairs = np.linspace(0, len(column) - 2, _QUANTILES).astype(int) // 2 * 2
    edges = np.linspace(ordered[0] / 2, ordered[-1] / 2, _STEPS + 1)  # halves cannot overflow
    grid = np.union1d(ordered[pairs] / 2 + ordered[pairs + 1] / 2, edges[:-1] + edges[1:])
    # The odd shares keep a value off the midpoint, where rounding would decide.
    return grid[np.searchsorted(0.5001 * grid[:-1] + 0.4999 * grid[1:], column)]
