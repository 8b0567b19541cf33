import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Ridge

from elmwood import ELMAutoencoder, HiddenLayer


def test_it_is_the_ridge_solve_from_an_orthogonal_layer_to_the_rows(wave):
    X = wave[0]
    model = ELMAutoencoder(12, alpha=0.3, scaling=None, random_state=0).fit(X)
    layer = HiddenLayer(12, activation="sigmoid", init="orthogonal", scaling=None, random_state=0)
    beta = Ridge(0.3, fit_intercept=False).fit(layer.fit_transform(X), X).coef_.T
    assert_allclose(model.components_, beta, atol=1e-8)
    products = X @ beta.T
    assert_allclose(model.transform(X), expit(products / np.sqrt(np.mean(products**2))), atol=1e-8)


def test_new_rows_come_back_in_their_own_units(rng):
    X = rng.normal(size=(1200, 3)) @ rng.normal(size=(3, 8)) * np.logspace(-3, 4, 8) + 50
    model = ELMAutoencoder(40, random_state=0).fit(X[:1000])
    errors = model.inverse_transform(model.transform(X[1000:])) - X[1000:]
    assert (errors.std(axis=0) < 0.05 * X.std(axis=0)).all()


def test_what_it_cannot_do_is_named(wave):
    with pytest.raises(ValueError, match="one function of w·x"):
        ELMAutoencoder(activation="gaussian").fit(wave[0])
    with pytest.raises(ValueError, match="4 columns, but transform gives 9"):
        ELMAutoencoder(9).fit(wave[0]).inverse_transform(wave[0])
