"""Streams that choose their own memory, and streams of dicts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import elmwood
from elmwood import ELMClassifier, ELMRegressor, HiddenLayer, TableEncoder


def auto(kind=ELMRegressor, **options):
    return kind(forgetting="auto", random_state=0, **options)


def test_the_filter_that_never_forgets_is_ridge_regression(wave, rng):
    layer, weights = HiddenLayer(15, random_state=0).fit(wave[0]), rng.uniform(1, 2, len(wave[1]))
    model = auto(hidden_layer=layer, alpha=0.3, fit_intercept=False).fit(*wave, weights)
    ridge = Ridge(0.3, fit_intercept=False).fit(layer.transform(wave[0]), wave[1], weights)
    assert_allclose(model._state().weights[-1, :-1, 0], ridge.coef_, atol=1e-8)
    assert_allclose(layer.transform(wave[0]) @ model.coef_, model.predict(wave[0]))


def test_it_is_near_the_noise_when_still_and_soon_after_a_turn(rng):
    X = rng.normal(size=(5000, 4)) * [1, 1e6, 1e-6, 1] + [0, 1e9, 0, 0]
    y = X[:, 0] - 1e6 * X[:, 2] + rng.normal(0, 0.1, 5000)
    model = auto().fit(X[:3000], y[:3000] + 1e6)
    assert np.std(model.predict(X[4000:]) - y[4000:]) < 0.11
    low, high = model.predict_interval(X[4000:]).T - 1e6
    assert np.mean((low < y[4000:]) & (y[4000:] < high)) == pytest.approx(0.9, abs=0.04)
    assert (
        model.partial_fit(X[3000:3300], 1e6 - y[3000:3300]).score(X[4000:], 1e6 - y[4000:]) > 0.95
    )


def test_batches_files_and_predictions_change_nothing(blobs, tmp_path):
    X, y = (each[np.argsort(blobs[1] > 1, kind="stable")] for each in blobs)
    whole, model = auto(ELMClassifier).fit(X, y), auto(ELMClassifier)
    for k in range(len(y)):
        model.partial_fit(X[k : k + 1], y[k : k + 1], classes=[0, 1, 2]).predict(X)
        if k % 30 == 0:
            elmwood.save(model, tmp_path / "m.elm")
            model = elmwood.load(tmp_path / "m.elm")
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)
    late = auto(ELMClassifier).partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    assert_array_equal(late.classes_, [0, 1, 2])
    assert late.score(X[60:], y[60:]) == 1


def test_probabilities_are_calibrated_as_it_goes(rng):
    X = rng.normal(size=(6000, 2))
    truth = 1 / (1 + np.exp(-X[:, 0]))
    model = auto(ELMClassifier).fit(X, rng.random(6000) < truth)
    assert abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04


@pytest.mark.slow
@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_a_long_idle_spell_blows_nothing_up(jitter, rng):
    X = rng.normal(size=(1500, 3))
    model, idle = auto().fit(X[:1000], X[:1000, 0]), rng.normal(0, jitter, (20_000, 3))
    model.partial_fit(idle, np.zeros(20_000))
    assert model._state().covariances.max() <= 1 + 1e-9  # the prior's
    assert abs(model.predict(X)).max() < 3 * abs(X[:, 0]).max()
    assert model.partial_fit(X[:200], X[:200, 0]).score(X[1000:], X[1000:, 0]) > 0.95


def events(rng, count):
    for k in range(count):
        size, town = rng.normal(50, 10), str(rng.choice(["Ayr", "Ely", "Rye"][: 1 + k // 40]))
        row = {
            "size": None if k % 9 == 0 else size,
            "town": town,
            "day": f"2024-01-{1 + k % 28:02}",
        }
        if k % 11 == 10:
            del row["town"]
        yield row, (row["size"] or 30) / 10 + 4 * (row.get("town") == "Rye")


@pytest.mark.parametrize("options", [{"forgetting": "auto"}, {"activation": ("linear", "relu")}])
def test_dicts_bring_missing_values_and_new_categories(options, rng, tmp_path):
    model, (rows, y) = ELMRegressor(random_state=0, **options), zip(*events(rng, 500), strict=True)
    for row, target in zip(rows[:400], y, strict=False):
        model.partial_fit(row, target)
    elmwood.save(model, tmp_path / "m.elm")
    model = elmwood.load(tmp_path / "m.elm").partial_fit(pd.DataFrame(rows[400:420]), y[400:420])
    assert model.score(rows[420:], y[420:]) > 0.95
    assert_allclose(model.predict(rows[499]), model.predict(rows[300:])[-1:])
    assert next(iter(elmwood.explain(model, rows[420:]).importances)) == "town"
    if "activation" in options:  # whose file has a fixed layer
        with pytest.raises(ValueError, match="'colour' had no place"):
            model.partial_fit(rows[0] | {"colour": "red"}, 1.0)


@pytest.mark.parametrize("store_rows", [False, True])
def test_the_encoder_keeps_its_width_and_tells_every_level_apart(store_rows):
    encoder = TableEncoder(store_rows=store_rows).partial_fit({"n": None, "shop": "s0"})
    first = encoder.transform({"shop": "s0"})
    encoder.partial_fit([{"n": k, "shop": f"s{k}"} for k in range(41)] * (2 - store_rows))
    features = encoder.transform([{"shop": f"s{k}"} for k in range(42)])
    assert_array_equal(features[0], [20, *first[0, 1:]])
    assert len(np.unique(features, axis=0)) == 42


def test_arrays_may_have_missing_values_and_bad_rows_change_nothing(wave):
    X = np.where(np.arange(wave[0].size).reshape(wave[0].shape) % 50, wave[0], np.nan)
    before = (model := auto().fit(X, wave[1])).predict(X)
    assert np.isfinite(before).all()
    for message, rows, y in (
        ("infinity", X + np.inf, wave[1]),
        ("overflow", X, 1e308 * np.sign(wave[1])),
    ):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, y)
    with pytest.raises(ValueError, match="forgetting factor"):
        elmwood.merge([model, model])
    with pytest.raises(ValueError, match="cannot change between"):
        model.set_params(forgetting=1).partial_fit(X, wave[1])
    assert_array_equal(model.predict(X), before)
