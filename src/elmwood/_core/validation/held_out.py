"""How training rows leave a fit, to give outputs that tune, calibrate and size intervals."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elmwood._core.backends.passes import Targets
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.hashing import find_known, hash_rows
from elmwood._core.features.samples import subsample
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._core.validation.folds import Folds
from elmwood._core.validation.near_copies import FEWEST_CASES
from elmwood._utils.outliers import gross_outliers
from elmwood._utils.types import Array, Matrix, Rows

HELD_OUT_ROWS = 10_000  # that a model keeps, to report its error and size its intervals


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Outputs for some training rows, each from a fit that did not see it."""

    indices: Array
    weights: Array
    outputs: Array
    observations: Array  # the independent ones that each stands for
    are_logits: bool = False  # and not fitted to the classes' codes
    copies: Array | None = None  # how many training rows each stands for
    refits: Array | None = None  # each row's fold, if the whole fit was repeated without it

    @property
    def count(self) -> float:
        return float(self.observations.sum())

    def with_copies(self) -> tuple[Array, Array, Array]:
        """Return the position and the weight of each training row, and its observation's number."""
        assert self.copies is not None
        places = np.arange(len(self.copies)).repeat(self.copies)
        starts = (self.copies.cumsum() - self.copies)[places]
        apart = self.copies if len(self.copies) < FEWEST_CASES else self.observations.round()
        numbers = starts + (np.arange(len(places)) - starts) % apart[places]
        return places, (self.weights / self.copies)[places], numbers

    def take(self, kept: Array) -> "HeldOut":
        """Return the rows at these positions."""
        arrays = (pair for pair in vars(self).items() if isinstance(pair[1], np.ndarray))
        return replace(self, **{name: each[kept] for name, each in arrays})


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """Rows that differ in their inputs or their targets.

    Copies of a row leave a fit together, or each would predict its twin and α would collapse. But
    rows with the same inputs and different targets are repeated measurements, as a table of
    categories gives: those leave one observation at a time.
    """

    indices: Array
    weights: Array  # the total over each row's copies among the rows looked at
    removed: Array
    copies: Array  # the number of those rows, whatever their weights
    complete: bool  # whether every row with weight was looked at
    folds: Folds | None = None  # by which they leave, if not one at a time
    counted: Array | None = None  # those whose errors count, if not all

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def observations(self) -> Array:
        """How many independent ones each row stands for."""
        return np.maximum(self.weights / self.removed, 1)

    @property
    def tested(self) -> Array:
        """The positions of the rows that can leave."""
        return np.flatnonzero(self.folds.tested >= 0) if self.folds else np.arange(len(self))

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, "DistinctRows"]:
        """Return the positions of up to `size` of the rows that can leave, and those rows."""
        kept = subsample(len(self), self.folds.tested >= 0 if self.folds else None, size, rng)
        return kept, self.take(kept)

    def take(self, kept: Array) -> "DistinctRows":
        """Return the rows at these positions."""
        parts = (self.indices[kept], self.weights[kept], self.removed[kept], self.copies[kept])
        complete = self.complete and len(kept) == len(self)
        counted = None if self.counted is None else self.counted[kept]
        return DistinctRows(*parts, complete, self.folds and self.folds[kept], counted)

    def discounting_outliers(self, X: Matrix) -> "DistinctRows":
        """Return these rows, of which those with a gross outlier in X do not count in tuning.

        Unbounded features predict such a row so wildly that only a flat fit would please it.
        """
        if sparse.issparse(X):
            return self
        far = gross_outliers(X[self.indices])[0].sum(axis=1) > 0
        return replace(self, counted=~far) if 0 < far.mean() < 0.25 else self

    def held_out(self, outputs: Array, are_logits: bool = False) -> HeldOut:
        """Return these rows with their leave-one-out outputs."""
        observations = self.observations
        return HeldOut(self.indices, self.weights, outputs, observations, are_logits, self.copies)

    def all_held_out(self, outputs: Array, are_logits: bool = False) -> HeldOut:
        """Do the same for those that can leave, given outputs for all."""
        return self.held_out(outputs, are_logits).take(self.tested)

    def scored(self, inputs: Array, Y: Targets) -> LeaveOneOutRows:
        """Return these rows ready to be scored, given their features or their positions."""
        # An output beyond the last class's code is no worse than one on it. Unclipped, one far-out
        # row could decide α for all the rest.
        bounds = getattr(Y, "bounds", (-np.inf, np.inf))
        targets = Y[self.indices].astype(float, "F")
        weights = self.weights if self.counted is None else self.weights * self.counted
        return LeaveOneOutRows(inputs, targets, weights, self.removed, bounds)


def distinct_rows(
    X: Matrix,
    Y: Targets,
    weights: Array | None,
    folds: Folds | None,
    size: int,
    rng: np.random.Generator,
    workers: Workers,
) -> DistinctRows:
    """Return the distinct ones among `size` rows, with their copies counted in all of X."""
    n_rows = X.shape[0]
    chosen = subsample(n_rows, weights, size, rng)
    n_live = n_rows if weights is None else np.count_nonzero(weights)
    step = max(256, 2**20 // (min(X.shape[1], 4096) + Y.shape[1]))

    def weights_of(rows: Rows) -> Array | None:
        return None if weights is None else weights[rows]

    def hashes_of(rows: Rows) -> Array:
        return hash_rows(X[rows]) + (folds.marks(rows) if folds else np.uint64(0))

    blocks = [chosen[block] for block in split_rows(len(chosen), step)]
    inputs = np.concatenate(list(map(hashes_of, blocks)))
    both = inputs + np.concatenate([hash_rows(Y[rows], salt=1) for rows in blocks])
    input_keys, place = np.unique(inputs, return_inverse=True)
    keys, first, group = np.unique(both, return_index=True, return_inverse=True)
    seen = np.bincount(group, weights_of(chosen)).astype(float)
    copies, at_input = seen, np.bincount(place, weights_of(chosen)).astype(float)

    if len(chosen) < n_live:
        totals = np.zeros(len(keys) + len(input_keys))

        def count(block: slice) -> Array:
            hashes = hashes_of(block)
            hits, where = find_known(hashes, input_keys)
            rows = hits + block.start
            same, which = find_known(hashes[hits] + hash_rows(Y[rows], salt=1), keys)
            slots = np.concatenate([which, len(keys) + where])
            return np.bincount(slots, weights_of(np.append(rows[same], rows)), len(totals))

        blocks_of_all = split_rows(n_rows, step)
        workers.run(count, blocks_of_all, "Finding copies", collect=totals.__iadd__)
        copies, at_input = np.split(totals, [len(keys)])

    remeasured = at_input[place[first]] > copies * (1 + 1e-9)
    observation = 1.0 if weights is None else min(1.0, weights.sum() / n_live)
    removed = np.where(remeasured, np.minimum(copies, observation), copies)
    order = np.argsort(first)
    indices, complete = chosen[first[order]], len(chosen) == n_live
    counts = seen[order], removed[order], np.bincount(group)[order]
    return DistinctRows(indices, *counts, complete, folds and folds[indices])
