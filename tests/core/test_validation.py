import itertools

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from elmwood._core.backends.workers import Workers
from elmwood._core.features.hashing import hash_rows
from elmwood._core.validation.held_out import distinct_rows


def test_hashes_depend_on_values_alone():
    rows = np.array(list(itertools.product([-1.0, 0.0, 1.0], repeat=10)))
    hashes = hash_rows(rows)
    assert len(set(hashes)) == len(rows)
    for same in (rows.astype(np.int8), sparse.csr_array(rows), np.where(rows == 0, -0.0, rows)):
        assert_array_equal(hash_rows(same), hashes)


def test_copies_outside_the_sample_are_counted(rng):
    repeats = rng.integers(1, 9, 500)
    X = np.repeat(np.arange(500.0), repeats)[:, None]
    found = distinct_rows(X, 2 * X, None, None, 100, rng, Workers())
    assert not found.complete
    assert_array_equal(found.removed, repeats[X[found.indices, 0].astype(int)])


def test_repeated_measurements_leave_one_at_a_time(rng):
    X = np.array([[0.0]] * 5 + [[1.0]] * 3)
    Y = np.array([[0.0]] * 3 + [[1.0]] * 5)
    found = distinct_rows(X, Y, None, None, 100, rng, Workers())
    assert found.weights.tolist() == [3, 2, 3]
    assert found.removed.tolist() == [1, 1, 3]
