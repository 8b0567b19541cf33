"""The solver against explicit matrices."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor

from elmwood._core.backends.workers import Workers
from elmwood._models.additive.axes import Knots, Levels
from elmwood._models.additive.evidence import State, cross_fitted
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.links import LINKS
from elmwood._models.additive.neurons import INTERCEPT, main_effect, pair_effect, pair_side
from elmwood._models.additive.newton import Objective, Posterior

ROWS = 600


@pytest.fixture
def layer(rng):
    """A curve, a small category, their pair, and a category too large for the Gram matrix."""
    X = np.column_stack([rng.normal(size=ROWS), *rng.integers([[4], [200]], size=(2, ROWS))])
    axes = [Knots.at_quantiles(0, X[:, 0], 6), Levels(1, 4), Levels(2, 200)]
    shares = [np.full(axis.size, 1 / axis.size) for axis in axes]
    pair = pair_effect((axes[1], axes[0]), *(pair_side(axes[k], shares[k]) for k in (1, 0)))
    return AdditiveLayer([INTERCEPT, *map(main_effect, axes, shares), pair], X, Workers())


def posterior_and_features(layer, weights):
    variances = np.ones(layer.spectra.shape[0]) @ layer.spectra
    posterior = Posterior.of(layer, variances, *layer.gram(weights), 1.0)
    H = (layer.grids.matrix(slice(None)) @ layer.basis).toarray()
    return posterior, H * posterior.deviations


@pytest.mark.parametrize("name", LINKS)
def test_newton_steps_reach_scikit_learns_solution(rng, layer, name):
    weights, y = rng.uniform(0.5, 2, ROWS), rng.integers(2 if name == "logistic" else 3, size=ROWS)
    posterior, H = posterior_and_features(layer, weights)
    exact = {"fit_intercept": False, "tol": 1e-12}
    peer = {
        "identity": Ridge(1, **exact),
        "log": TweedieRegressor(
            power=1.5, alpha=1 / weights.sum(), solver="newton-cholesky", **exact
        ),
    }.get(name, LogisticRegression(solver="newton-cg", **exact))
    Y = (np.eye(3)[y] if name == "softmax" else y[:, None] * 1.0)[:, None]
    objective = Objective(layer, posterior, LINKS[name], Y, weights[:, None])
    coef, scores = np.zeros((H.shape[1], *Y.shape[1:])), np.zeros_like(Y)
    for _ in range(10):
        coef, scores, *_ = objective.step(coef, scores, 1e-18, 200)
    assert_allclose(coef[:, 0].T, np.atleast_2d(peer.fit(H, y, weights).coef_), atol=1e-5)


def test_freedom_is_the_diagonal_of_the_hat_matrix(rng, layer):
    dense = AdditiveLayer(layer.parts[:3], rng.integers(4, size=(ROWS, 2)) * 1.0, Workers())
    posterior, H = posterior_and_features(dense, np.ones(ROWS))
    gram = H.T @ H
    assert_allclose(
        posterior.freedom(), np.linalg.solve(gram + np.eye(len(gram)), gram).diagonal(), atol=1e-9
    )


def test_cross_fitted_scores_are_those_of_refits(rng, layer):
    weights, folds, y = np.ones(ROWS), np.arange(ROWS) % 4, 1e4 * rng.normal(size=ROWS)
    posterior, H = posterior_and_features(layer, weights)
    full = Ridge(1, fit_intercept=False).fit(H, y)
    coef, scores = (
        (posterior.deviations * full.coef_)[:, None, None],
        full.predict(H)[:, None, None],
    )
    state = State(LINKS["identity"], y[:, None, None], weights, coef, None, 1.0, scores)
    found = cross_fitted(layer, replace(state, posterior=posterior), folds, weights, 1 + 0 * folds)[
        :, 0
    ]
    for fold in range(4):
        refit = Ridge(1, fit_intercept=False).fit(H[folds != fold], y[folds != fold])
        assert_allclose(found[folds == fold], refit.predict(H[folds == fold]), atol=5)


@pytest.mark.parametrize("name", ["identity", "log", "logistic", "softmax"])
def test_products_with_the_hessian_of_many_rows_are_the_gradients_slope_every_time(name, rng):
    scores, step = rng.normal(size=(2, 40_000, 1, 3 if name == "softmax" else 1))
    Y = LINKS[name].mean(rng.normal(size=scores.shape))
    here, there = (LINKS[name].expand(scores + each * step, Y) for each in (0, 1e-7))
    for _ in range(2):
        slope = (here.residuals - there.residuals) / 1e-7
        assert_allclose(here.times_hessian(step), slope, rtol=1e-4, atol=1e-5)
