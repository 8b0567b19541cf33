import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

from elmwood._models.variants.box import minimise_in_box


@pytest.mark.parametrize("spread", [0, 4])
def test_it_equals_bounded_least_squares(rng, spread):
    A, b = rng.normal(size=(60, 40)), 3 * rng.normal(size=60)
    upper = 0.5 * 10 ** rng.uniform(-spread, spread, 40)
    expected = lsq_linear(A, b, (0, upper), method="bvls", tol=1e-14)
    x = minimise_in_box(A.T @ A, -A.T @ b, upper)
    assert set(expected.active_mask) == {-1, 0, 1}
    assert_allclose(x, expected.x, atol=1e-7)
    assert_array_equal((x == upper) * 1 - (x == 0), expected.active_mask)


def test_a_singular_matrix_reaches_the_least_value(rng):
    A, b = rng.normal(size=(3, 40)), 20 * rng.normal(size=3)
    x = minimise_in_box(A.T @ A, -A.T @ b, np.full(40, 0.5))
    assert_allclose(A @ x, A @ lsq_linear(A, b, (0, 0.5), method="bvls").x, atol=1e-6)


@pytest.mark.parametrize("matrix", [[[1.0, 50.0], [50.0, 1.0]], [[0.0, -1.0], [-1.0, 0.0]]])
def test_an_indefinite_matrix_is_refused(matrix):
    with pytest.raises(np.linalg.LinAlgError):
        minimise_in_box(np.array(matrix), -np.ones(2), np.ones(2))
