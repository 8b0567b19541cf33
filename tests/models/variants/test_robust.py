import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import root_mean_squared_error

from elmwood import ELMRegressor
from elmwood._models.variants.robust import RobustELMRegressor


def error_after(model, spoil):
    X, y = make_friedman1(1000, n_features=5, noise=1, random_state=0)
    model.set_params(random_state=0).fit(X[:400], spoil(y[:400].copy()))
    return root_mean_squared_error(y[400:], model.predict(X[400:]))


@pytest.mark.parametrize("outlier", [80, -1e6, 1e300])
@pytest.mark.parametrize("n_neurons", [100, "auto"])
def test_a_tenth_of_gross_outliers_does_little_harm(outlier, n_neurons):
    model = RobustELMRegressor(n_neurons)
    clean = error_after(model, lambda y: y)
    assert clean < 1.03 * error_after(ELMRegressor(n_neurons), lambda y: y)
    wrong = np.arange(400) % 10 == 0
    assert error_after(model, lambda y: np.where(wrong, outlier, y)) < 1.15 * clean
    assert_array_equal(model.trust_ < 0.02, wrong)


def test_a_fifth_of_outliers_is_withstood():
    def spoil(y):
        return np.where(np.arange(400) % 5 == 0, 999, y)

    model = RobustELMRegressor(100)
    assert error_after(model, spoil) < 1.15 * error_after(model, lambda y: y)


def test_it_minimises_its_loss(wave, rng):
    X, y = wave
    y[:10] += 15
    weights = rng.uniform(0.5, 2, 120)
    model = RobustELMRegressor(12, alpha=0.1, tol=1e-9, max_iter=500, random_state=0)
    model.fit(X, y, weights)
    H, limit = model.hidden_layer_.transform(X), 2 * model.scale_[0]

    def loss(point):
        squares = ((H @ point[1:] + point[0] - y) / limit) ** 2
        each = np.minimum(squares, 1) + np.log(np.maximum(squares, 1))
        return limit**2 * weights @ each + 0.1 * point[1:] @ point[1:]

    best = minimize(loss, np.zeros(13), jac="3-point", tol=1e-9).x
    assert_allclose(model.predict(X), H @ best[1:] + best[0], atol=1e-5)


def test_the_scale_is_that_of_each_targets_noise(rng):
    X = rng.normal(size=(1500, 2))
    Y = (np.sin(X) + 0.1 * rng.normal(size=X.shape)) * [1, 1000]
    Y[:30, 0] = 50
    model = RobustELMRegressor(60, random_state=0).fit(X, Y)
    assert_allclose(model.scale_, [0.1, 100], rtol=0.1)
    assert model.trust_[:30].max() < 0.001


def test_a_target_that_is_mostly_zero_is_still_learnt(rng):
    X = rng.normal(size=(1200, 2))
    y = np.maximum(X[:, 0] - 1, 0)
    model = RobustELMRegressor(150, random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.95


def test_too_few_rounds_warn(wave):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = RobustELMRegressor(max_iter=1).fit(*wave)
    assert model.n_iter_ == 1


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_rounding_is_not_taken_for_movement(precision, monkeypatch):
    monkeypatch.setattr("elmwood._core.ridge.solve._SMALL_PROBLEM", 0)
    X, y = make_friedman1(3000, n_features=5, noise=1, random_state=0)
    y[::10] = 80
    options = {"n_neurons": 200, "alpha": 0.1, "tol": 1e-7, "random_state": 0}
    exact = RobustELMRegressor(precision="float64", **options).fit(X, y)
    rounded = RobustELMRegressor(precision=precision, **options).fit(X, y)
    assert rounded.n_iter_ <= exact.n_iter_
    assert root_mean_squared_error(exact.predict(X), rounded.predict(X)) < 0.02
