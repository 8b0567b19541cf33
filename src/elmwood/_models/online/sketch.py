"""Estimating how many of a stream's rows are copies, as those of repeated epochs are.

Cross-validation that counted each copy as news would let α collapse. A bottom-k sketch lists the
least hashes met, each with a mark of its target and its number of copies, and sketches merge
exactly.
"""

from zlib import crc32

import numpy as np

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.features.hashing import hash_rows
from elmwood._models.online.batch import Batch
from elmwood._utils.types import Array

_KEPT = 256
_HASHED_PER_NEURON = 4  # rows of each batch; among far more distinct rows, copies do no harm
_MIXED = 0  # the mark of inputs that were met with different targets


def sketch_of(batch: Batch, coding: ClassCoding | None, n_neurons: int) -> Array:
    """Return rows of ``[hash, mark, copies]``."""
    size = _HASHED_PER_NEURON * n_neurons
    batch = batch[slice(size) if batch.weights is None else np.flatnonzero(batch.weights)[:size]]
    if coding is None or coding.kind == "multilabel":
        marks = hash_rows(batch.y.astype(float))
    else:  # by name, since a late class moves the others' positions
        names = [
            crc32(str(label).encode(errors="surrogatepass")) for label in coding.classes.tolist()
        ]
        marks = 2 * np.array(names, np.uint64)[batch.y]
    ones = np.ones(len(batch), np.uint64)
    return merge_sketches(np.column_stack([hash_rows(batch.X), marks | ones, ones]))


def merge_sketches(*sketches: Array) -> Array:
    """Return the sketch of all the rows together."""
    hashes, marks, copies = np.concatenate(sketches).T
    keys, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    mixed = np.bincount(group, marks != marks[first][group]) > 0
    totals = np.bincount(group, copies).astype(np.uint64)
    return np.column_stack([keys, np.where(mixed, np.uint64(_MIXED), marks[first]), totals])[:_KEPT]


def novel_rows(sketch: Array, n_rows: int) -> float:
    """Estimate how many of the rows tell something new.

    As in an ordinary fit, the same inputs with different targets are repeated measurements.
    """
    hashes, marks, copies = sketch.T.astype(float)
    covered = 1.0 if len(sketch) < _KEPT else hashes[-1] / 2.0**64
    hashed, mixed = min(n_rows, copies.sum() / covered), marks == _MIXED
    among_hashed = np.where(mixed, copies, 1).sum() / copies.sum()
    # Good and Turing's estimate: another row is new as often as one was met only once.
    among_others = copies[mixed | (copies == 1)].sum() / copies.sum()
    return float(hashed * among_hashed + (n_rows - hashed) * among_others)
