"""Quantiles against exact laws, in Python and in a graph."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mean_pinball_loss

import elmwood
from elmwood import AdditiveELMRegressor, ELMRegressor

LEVELS = [0.1, 0.5, 0.9]
LAWS = {
    "skewed": lambda means: stats.gamma(2, scale=means / 2),
    "rare": lambda means: stats.poisson(means / 8),
    "overdispersed": lambda means: stats.nbinom(2, 2 / (2 + means)),
}


def graph_outputs(model, X, **spread):
    session = onnxruntime.InferenceSession(elmwood.to_onnx(model, **spread).SerializeToString())
    return session.run(["interval", "quantiles"], {"X": X})


@pytest.mark.parametrize("name", LAWS)
def test_they_are_nearly_the_true_ones(rng, name, tmp_path):
    X = rng.normal(size=(9000, 2))
    law = LAWS[name](np.exp(X[:, :1]))
    y, truth = law.rvs(random_state=rng)[:, 0], law.ppf(LEVELS)[3000:]
    elmwood.save(AdditiveELMRegressor(random_state=0).fit(X[:3000], y[:3000]), tmp_path / "m.elm")
    model, X, y = elmwood.load(tmp_path / "m.elm"), X[3000:], y[3000:]
    found = model.predict_quantiles(X, LEVELS)
    for ours, exact, level in zip(found.T, truth.T, LEVELS, strict=True):
        assert (y < ours).mean() - 0.03 < level < (y <= ours).mean() + 0.03
        assert mean_pinball_loss(y, ours, alpha=level) < 1.05 * mean_pinball_loss(
            y, exact, alpha=level
        )
    assert (found % 1).any() == (name == "skewed")
    assert (np.diff(model.predict_quantiles(5 * X, np.linspace(0.001, 0.999, 300))) >= 0).all()
    ends, quantiles = graph_outputs(model, X[:500], coverage=0.8, quantiles=LEVELS)
    assert_allclose(ends, model.predict_interval(X[:500], 0.8), atol=1e-5)
    assert_allclose(quantiles, found[:500], atol=1e-5)


def test_an_amount_that_is_mostly_zero_has_quantiles_of_zero(rng):
    X = rng.normal(size=(8000, 1))
    chances = 0.1 * np.exp(X[:, 0] / 2)
    y = (rng.random(8000) < chances) * rng.gamma(2, 500, 8000)
    found = (
        AdditiveELMRegressor(loss="tweedie", random_state=0)
        .fit(X, y)
        .predict_quantiles(X, [0.5, 0.97])
    )
    assert (found[:, 0] == 0).mean() > 0.99
    assert abs((y <= found[:, 1]).mean() - 0.97) < 0.01


@pytest.mark.parametrize("n_rows", [60, 600])
def test_several_targets_each_have_theirs(rng, n_rows):
    X = rng.normal(size=(n_rows, 2))
    model = ELMRegressor(20, random_state=0).fit(X, X + rng.normal(size=X.shape) * [0.1, 1])
    found = model.predict_quantiles(X, [0.9, 0.1])
    widths = (found[..., 0] - found[..., 1]).mean(axis=0)
    assert widths[1] > 2 * widths[0] > 0
    ends, quantiles = graph_outputs(model, X, coverage=0.9, quantiles=[0.9, 0.1])
    assert_allclose(ends, model.predict_interval(X), atol=1e-4)
    assert_allclose(quantiles, found, atol=1e-4)


@pytest.mark.parametrize("forgetting", [1.0, "auto"])
def test_a_streams_follow_its_errors(rng, forgetting):
    X = rng.normal(size=(4000, 2))
    y = X[:, 0] + rng.normal(size=4000) * np.where(np.arange(4000) < 1000, 0.3, 1)
    model = ELMRegressor(30, forgetting=forgetting, random_state=0).fit(X[:1000], y[:1000])
    found = model.partial_fit(X[1000:3000], y[1000:3000]).predict_quantiles(X[3000:], LEVELS)
    assert_allclose((y[3000:, None] <= found).mean(axis=0), LEVELS, atol=0.05)


@pytest.mark.parametrize("levels", [[], [0], [10, 90], "high", [[0.5]], [np.nan], [0.001]])
def test_bad_levels_are_refused(wave, levels):
    with pytest.raises(ValueError, match="quantile"):
        ELMRegressor(5).fit(*wave).predict_quantiles(wave[0], levels)
