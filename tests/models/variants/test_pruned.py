import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge

from elmwood import ELMRegressor, HiddenLayer
from elmwood._models.variants.pruned import PrunedELMClassifier, PrunedELMRegressor


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_neurons", [60, 300])
def test_it_is_ridge_on_the_neurons_that_it_names(wave, rng, fit_intercept, n_neurons):
    X, y = wave
    Y, weights = np.column_stack([y, X[:, 3] + 5]), rng.uniform(0.5, 2, len(y))
    layer = HiddenLayer(n_neurons, activation=("tanh", "step", "gaussian"), random_state=0).fit(X)
    model = PrunedELMRegressor(hidden_layer=layer, alpha=0.1, fit_intercept=fit_intercept)
    model.fit(X, Y, weights)
    H = layer.transform(X)[:, model.neuron_indices_]
    ridge = Ridge(0.1, fit_intercept=fit_intercept).fit(H, Y, weights)
    assert 5 < model.n_neurons_ < layer.n_neurons_ == n_neurons
    assert_allclose(model.hidden_layer_.transform(X), H, atol=1e-12)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-8)
    assert_allclose(model.predict(X), ridge.predict(H), atol=1e-8)


def test_it_finds_planted_neurons(rng):
    X = rng.normal(size=(500, 30))
    layer = HiddenLayer(100, activation=("tanh", "relu"), random_state=0).fit(X)
    y = layer.transform(X)[:, [3, 17, 41]] @ [2, -3, 2.5] + 0.05 * rng.normal(size=500)
    model = PrunedELMRegressor(hidden_layer=layer).fit(X, y)
    assert_array_equal(model.neuron_indices_, [3, 17, 41])
    assert_allclose(model.coef_, [2, -3, 2.5], atol=0.02)


def test_it_beats_a_plain_elm_of_twice_the_size():
    X, y = make_friedman1(1500, noise=0.5, random_state=0)
    gains = []
    for seed in range(10):  # a single draw of so few neurons can go either way
        pruned = PrunedELMRegressor(600, max_neurons=15, tol=0, random_state=seed)
        plain = ELMRegressor(30, random_state=seed)
        scores = [each.fit(X[:800], y[:800]).score(X[800:], y[800:]) for each in (pruned, plain)]
        assert pruned.n_neurons_ == 15
        gains.append(scores[0] - scores[1])
    assert np.mean(gains) > 0


def test_a_wider_tolerance_keeps_a_subset(blobs):
    strict, lax = (PrunedELMClassifier(tol=tol, random_state=0).fit(*blobs) for tol in (0, 0.2))
    assert set(lax.neuron_indices_) < set(strict.neuron_indices_)


def test_copies_of_the_rows_do_not_pass_for_evidence(wave):
    X, y = wave
    once = PrunedELMRegressor(random_state=0).fit(X, y)
    often = PrunedELMRegressor(random_state=0).fit(np.tile(X, (10, 1)), np.tile(y, 10))
    assert_array_equal(often.neuron_indices_, once.neuron_indices_)


def test_a_constant_target_needs_one_neuron(wave):
    model = PrunedELMRegressor(random_state=0).fit(wave[0], np.full(120, 2.5))
    assert model.n_neurons_ == 1
    assert_allclose(model.predict(wave[0]), 2.5)


def test_too_many_candidates_are_refused_before_they_are_drawn(wave):
    with pytest.raises(MemoryError, match=r"GB.*Lower n_neurons"):
        PrunedELMRegressor(10**6).fit(*wave)
