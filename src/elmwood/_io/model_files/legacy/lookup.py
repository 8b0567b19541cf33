"""An exact-match lookup of the targets of training rows: a part of AutoELM in earlier files."""

from dataclasses import dataclass

from elmwood._core.features.hashing import find_known, hash_rows
from elmwood._core.glm.links import Link
from elmwood._utils.types import Array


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
