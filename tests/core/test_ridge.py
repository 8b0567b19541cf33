from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeCV

from elmwood._core.linalg.factors import Spectrum, cholesky, factorise
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import climbing_path
from elmwood._core.linalg.ridge import Dual, LeaveOneOutRows, Primal


def moments_of(H, Y, weights):
    rows = np.hstack([H, Y, np.ones((len(H), 1))])
    products = rows.T @ (weights[:, None] * rows)
    return Moments.from_shifted(products, np.zeros(rows.shape[1] - 1), H.shape[1], "float64")


@pytest.fixture
def data(rng):
    return rng.normal(2, 1, (14, 6)), rng.normal(5, 1, (14, 2)), rng.uniform(0.5, 3, 14)


def test_merged_moments_are_the_weighted_covariance_of_all_rows(data):
    H, Y, w = data
    merged = moments_of(H[:3], Y[:3], w[:3]).merge(moments_of(H[3:], Y[3:], w[3:]))
    joint = np.hstack([H, Y])
    assert merged.weight == pytest.approx(w.sum())
    assert_allclose(merged.mean, np.average(joint, axis=0, weights=w))
    assert_allclose(merged.scatter, w.sum() * np.cov(joint.T, aweights=w, ddof=0), atol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("method", ["cholesky", "spectrum"])
@pytest.mark.parametrize("share", [1.0, 0.4])
@pytest.mark.parametrize("n_probed", [3, 14])
def test_held_out_outputs_match_explicit_refits(data, fit_intercept, form, method, share, n_probed):
    H, Y, w = data
    alpha, probed = 0.3, np.arange(n_probed)
    if form == "primal":
        system, rows = Primal.of(moments_of(H, Y, w), fit_intercept), H[probed]
    else:
        system, rows = Dual.of(H @ H.T, Y, w, fit_intercept), probed
    if method == "cholesky":
        factor = cholesky(system.matrix, alpha, system.noise)
    else:
        factor = Spectrum.of(system.matrix, np.array([alpha]), system.noise)
    (outputs,) = system.held_out(
        factor, LeaveOneOutRows(rows, Y[probed], w[probed], share * w[probed])
    )

    ridge = Ridge(alpha, fit_intercept=fit_intercept)
    for i in probed:
        remaining = w * (1 - share * (np.arange(14) == i))
        assert_allclose(outputs[i], ridge.fit(H, Y, remaining).predict(H[[i]])[0], atol=1e-9)
    readout = system.solve(factor)
    features = H if form == "primal" else H @ H.T
    assert_allclose(features @ readout.coef + readout.intercept, ridge.fit(H, Y, w).predict(H))


def test_climbing_ends_beside_the_best_penalty(rng):
    H, w = rng.normal(size=(60, 40)), np.ones(60)
    Y = H @ rng.normal(size=(40, 2)) + 3 * rng.normal(size=(60, 2))
    system = replace(Primal.of(moments_of(H, Y, w), True), precision="float32")
    path = climbing_path(system, LeaveOneOutRows(H, Y, w, w))
    best = RidgeCV(np.logspace(-3, 4, 200)).fit(H, Y).alpha_
    assert 0.2 < path.best / best < 5
    assert path.errors[-2] == pytest.approx(-RidgeCV([path.best]).fit(H, Y).best_score_)


def test_a_climb_that_rounding_stops_above_the_estimated_floor_says_so(rng):
    H, w = rng.normal(size=(60, 10)) * (np.arange(10) != 1), np.ones(60)
    Y = H[:, ::5].sum(axis=1, keepdims=True)  # without noise, so the least α is the best
    system = replace(Primal.of(moments_of(H, Y, w), True), precision="float32", float32_share=1)
    system.matrix[1, 1] = -2 * system.noise
    assert climbing_path(system, LeaveOneOutRows(H, Y, w, w)).limited_by_rounding


def test_no_penalty_on_a_singular_matrix_gives_the_solution_of_least_norm(data):
    H, Y, _ = data
    H = np.hstack([H, H[:, :2]])
    system = Primal.of(moments_of(H, Y, np.ones(14)), fit_intercept=False)
    coef = system.solve(factorise(system.matrix, 0.0, system.noise)).coef
    assert_allclose(coef, np.linalg.pinv(H) @ Y, atol=1e-9)
