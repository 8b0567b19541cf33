"""An exact-match lookup for the targets of rows that come again.

Copies of a row leave a fit together, so the kernels are tuned for rows never seen. In a table where
rows do recur with the same target, a query equal to a training row deserves that row's target.
"""

from dataclasses import dataclass

import numpy as np

from elmwood._core.features.hashing import find_known, hash_rows
from elmwood._core.glm.links import Link
from elmwood._utils.types import Array

_LEAST_REPEATS = 10


@dataclass(frozen=True, eq=False)
class ExactMatchLookup:
    """Each distinct input's fingerprint, its mean target and how far to trust that mean."""

    columns: Array  # those that vary
    keys: Array
    means: Array
    trust: Array

    def adjust(self, X: Array, outputs: Array, link: Link) -> None:
        """Move the outputs of rows seen in training towards their targets, in place."""
        hits, places = find_known(hash_rows(X[:, self.columns]), self.keys)
        if not len(hits):
            return
        means = link.mean(outputs[hits])
        means += self.trust[places, None] * (self.means[places] - means)
        outputs[hits] = link.scores(means.clip(1e-12, 1 - 1e-12) if link.gives_logits else means)


def fit_lookup(
    X: Array, matched: Array, targets: Array, copies: Array, unexplained: float, link: Link
) -> ExactMatchLookup | None:
    """Weigh how much repeats disagree against `unexplained`, the kernels' mean squared error."""
    columns = np.flatnonzero(matched & (X.min(axis=0) < X.max(axis=0)))
    if not len(columns):
        return None
    keys, group = np.unique(hash_rows(X[:, columns]), return_inverse=True)
    totals = np.bincount(group, copies)
    repeats = np.maximum(totals - 1, 0).sum()
    if repeats < _LEAST_REPEATS:
        return None
    means = np.column_stack([np.bincount(group, copies * each) / totals for each in targets.T])
    noise = copies @ np.square(targets - means[group]).mean(axis=1) / repeats
    if link.gives_logits:  # a few repeats that all agree do not justify certainty
        noise += unexplained / (repeats + 2)
    if noise > unexplained / 2:
        return None
    return ExactMatchLookup(
        columns, keys, means, totals / (totals + noise / max(unexplained - noise, 1e-300))
    )
