import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmwood import ELMClassifier, ELMRegressor
from elmwood._models.variants.growing import GrowingELMClassifier, GrowingELMRegressor


@pytest.fixture
def ripples(rng):
    X = rng.uniform(-1, 1, size=(900, 2))
    return X, np.sin(14 * X[:, 0]) * np.cos(14 * X[:, 1]) + 0.01 * rng.normal(size=900)


def test_the_curve_and_the_model_are_those_of_plain_fits(ripples):
    X, y = ripples
    model = GrowingELMRegressor(401, random_state=3).fit(X, y)
    assert_array_equal(model.sizes_, [100, 200, 401])  # the first two are too coarse to learn
    plain = [ELMRegressor(size, random_state=3).fit(X, y) for size in model.sizes_]
    assert_allclose(model.size_errors_, [each.loo_errors_.min() for each in plain])
    assert_allclose(model.predict(X), plain[-1].predict(X), atol=1e-9)


def test_the_classifier_has_the_probabilities_of_a_plain_one(ripples):
    X, y = ripples[0], ripples[1] > 0
    model = GrowingELMClassifier(200, random_state=0).fit(X, y)
    plain = ELMClassifier(model.n_neurons_, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-9)


def test_it_stops_at_once_on_an_easy_target(ripples, rng):
    X = ripples[0]
    model = GrowingELMRegressor(random_state=0).fit(X, X[:, 0] + rng.normal(size=900))
    assert_array_equal(model.sizes_, [112, 224])


def test_it_stops_on_a_plateau_among_layers_that_try_only_a_few_penalties(rng):
    X = rng.uniform(-1, 1, size=(5000, 3))
    y = np.cos([6, 6, 5] * X).prod(axis=1) + 0.5 * rng.normal(size=5000)
    model = GrowingELMRegressor(2000, tol=0.01, random_state=0).fit(X, y)
    assert_array_equal(model.sizes_, [125, 250, 500, 1000])


def test_a_size_that_overfits_is_not_kept(rng):
    X = rng.normal(size=(300, 8))
    model = GrowingELMRegressor(alpha=1e-9, random_state=0).fit(X, X[:, 0] + rng.normal(size=300))
    assert_array_equal(model.sizes_, [149, 299])
    assert (model.n_neurons_, model.alpha_) == (149, 1e-9)


@pytest.mark.parametrize("bad", [{"max_neurons": 0}, {"max_neurons": 2.5}, {"tol": -1}])
def test_bad_parameters_are_named(wave, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GrowingELMRegressor(**bad).fit(*wave)
