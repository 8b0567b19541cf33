import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from elmwood._core.backends.workers import Workers
from elmwood._core.features.kernels import PrecomputedMap
from elmwood._models.variants import hinge
from elmwood._models.variants.hinge import KernelRows, solve_hinge


@pytest.fixture
def problem(wave):
    X, y = wave
    return rbf_kernel(X, gamma=0.3), np.sign(y)


def solve(matrix, signs):
    kernel = KernelRows(matrix, PrecomputedMap, Workers())
    return kernel, solve_hinge(kernel, signs, np.full(len(signs), 3.0), 1000, 1e-5)


@pytest.mark.parametrize("most_free", [25, 100])
def test_small_working_sets_close_the_duality_missing(problem, monkeypatch, most_free):
    monkeypatch.setattr(hinge, "_MOST_FREE", most_free)
    monkeypatch.setattr(hinge, "_NEWCOMERS", (10, 10))
    matrix, signs = problem
    _, solved = solve(matrix, signs)
    outputs = (matrix + 1) @ solved.coef
    norm = solved.coef @ outputs
    assert solved.converged
    assert solved.n_iter > 5
    assert_allclose(solved.outputs, outputs, atol=1e-10)
    primal = 3 * np.maximum(1 - signs * outputs, 0).sum() + norm / 2
    assert primal == pytest.approx(signs @ solved.coef - norm / 2, rel=1e-5)


def test_held_out_outputs_are_exact_where_no_other_row_changes_its_state(problem):
    matrix, signs = problem[0][:50, :50], problem[1][:50]
    kernel, whole = solve(matrix, signs)
    estimates = whole.held_out(kernel, np.arange(50))
    checked = []
    for row in range(50):
        rest = np.delete(np.arange(50), row)
        _, part = solve(matrix[np.ix_(rest, rest)], signs[rest])
        bound = ~part.free
        if (part.free == whole.free[rest]).all() and (part.coef == whole.coef[rest])[bound].all():
            assert estimates[row] == pytest.approx((matrix[row, rest] + 1) @ part.coef, abs=1e-5)
            checked.append(row)
    assert whole.free[checked].any()
