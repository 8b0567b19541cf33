import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from elmwood import ELMClassifier, ELMRegressor, HiddenLayer, load, save
from elmwood._core.linalg.factors import RESOLUTION
from elmwood._core.linalg.moments import Moments

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(6000, 4))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=6000)


@pytest.fixture
def layer(rows):
    return HiddenLayer(40, random_state=0).fit(rows[0])


def feed(model, X, y, cuts, weights=None, peek=False):
    for part in np.split(np.arange(len(y)), cuts):
        model.partial_fit(
            X[part], y[part], sample_weight=None if weights is None else weights[part]
        )
        if peek:
            assert len(model.predict(X[:1])) == 1
    return model


UNEVEN = [1, 2, 30, 300, *range(301, 320), 4500, *range(4501, 4700), 5990, 5995, 5999]


@pytest.mark.parametrize("forgetting", [1, 0.999])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("peek", [True, False])
def test_any_batches_match_ridge_on_all_rows(rng, rows, layer, forgetting, fit_intercept, peek):
    X, y = rows
    weights = rng.uniform(0.1, 2, len(y))
    options = {"alpha": 0.1, "fit_intercept": fit_intercept}
    model = ELMRegressor(hidden_layer=layer, forgetting=forgetting, **options)
    H = layer.transform(X)
    expected = Ridge(**options).fit(H, y, weights * forgetting ** np.arange(6000)[::-1]).predict(H)
    assert_allclose(feed(model, X, y, UNEVEN, weights, peek).predict(X), expected, atol=1e-8)
    assert_allclose(model.fit(X, y, weights).predict(X), expected, atol=1e-8)


def test_with_forgetting_the_automatic_penalty_reported_is_the_one_used(rows, layer):
    X, y = rows
    model = feed(ELMRegressor(hidden_layer=layer, forgetting=0.999), X, y, UNEVEN, peek=True)
    H = layer.transform(X)
    ridge = Ridge(model.alpha_).fit(H, y, 0.999 ** np.arange(6000)[::-1])
    assert_allclose(model.predict(X), ridge.predict(H), atol=1e-8)


@pytest.mark.parametrize("alpha", ["auto", 0, 0.1])
def test_the_first_rows_are_an_ordinary_fit(wave, alpha):
    X, y = wave[0][:60], wave[1][:60]
    model = ELMRegressor(100, alpha=alpha, random_state=0)
    streamed = feed(clone(model), X, y, 60, peek=True)
    assert_allclose(streamed.predict(wave[0]), model.fit(X, y).predict(wave[0]), atol=1e-6)


def test_early_rows_between_predictions_are_all_learnt(rows):
    X, y = rows[0][:700], rows[1][:700]
    model = feed(ELMRegressor(40, random_state=0), X, y, range(400, 700), peek=True)
    H = model.hidden_layer_.transform(X)
    assert_allclose(model.predict(X), Ridge(model.alpha_).fit(H, y).predict(H), atol=1e-7)


@pytest.mark.parametrize("first", [10, 500])  # a dual solve, and a primal one
@pytest.mark.parametrize("more", [1, 2000])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_partial_fit_adds_rows_to_a_fit(rows, first, more, container):
    X, y = rows[0][: first + more], rows[1][: first + more]
    buffer = X[:first].copy()
    model = ELMRegressor(40, alpha=0.1, random_state=0).fit(buffer, y[:first])
    buffer[:] = 0  # callers reuse their arrays
    H = model.hidden_layer_.transform(X)
    model.partial_fit(container(X[first:]), y[first:])
    assert_allclose(model.predict(X), Ridge(0.1).fit(H, y).predict(H), atol=1e-8)


@pytest.mark.parametrize("size", [30, 5000])  # rows still kept, and rows already summed
@pytest.mark.parametrize("order", ["abcd", "dbca"])
def test_classes_may_arrive_late(rng, size, order):
    y = np.repeat(list(order), size)
    X = rng.normal(size=(len(y), 4)) + 2 * np.eye(4).repeat(size, axis=0)
    options = {"alpha": 0.1, "class_weight": {"a": 2}}
    model = ELMClassifier(hidden_layer=HiddenLayer(30, random_state=0).fit(X), **options)
    model.partial_fit(X[:size], y[:size])
    assert_array_equal(model.predict(X[-3:]), [order[0]] * 3)
    assert_array_equal(model.predict_proba(X[-3:]), np.ones((3, 1)))
    scores = feed(model, X[size:], y[size:], [size, size + 1, 2 * size]).decision_function(X)
    loss = log_loss(y, model.predict_proba(X))
    assert_allclose(scores, model.fit(X, y).decision_function(X), atol=1e-8)
    assert loss == pytest.approx(log_loss(y, model.predict_proba(X)), rel=0.05)


def test_a_single_output_needs_classes_that_come_between_to_be_declared(rows, layer):
    X, y = rows[0], np.r_[np.tile([0, 2, 3], 1900), np.ones(300, int)]
    model = ELMClassifier(hidden_layer=layer, alpha=1, encoding="single")
    with pytest.raises(ValueError, match=r"new classes \[1\]"):
        feed(model, X, y, [5700])
    model = ELMClassifier(**model.get_params(deep=False))
    model.partial_fit(X[:5700], y[:5700], classes=range(4)).partial_fit(X[5700:], y[5700:])
    assert_allclose(model.decision_function(X), model.fit(X, y).decision_function(X), atol=1e-8)


def test_multilabel_rows_stream(rows, layer):
    X, Y = rows[0], rows[0][:, :3] > 0
    model = feed(ELMClassifier(hidden_layer=layer, alpha=1), X, Y, UNEVEN)
    assert model.predict_proba(X).shape == Y.shape
    with pytest.raises(ValueError, match="3 columns of indicators"):
        model.partial_fit(X, Y[:, 0])
    assert_allclose(model.decision_function(X), model.fit(X, Y).decision_function(X), atol=1e-8)


def test_the_penalty_is_chosen_by_generalised_cross_validation(rows, layer):
    X, y = rows
    alphas = [1e-3, 0.1, 10]
    model = feed(ELMRegressor(hidden_layer=layer, alpha=alphas), X, y, 3)
    H = layer.transform(X)
    singular = np.linalg.svd(H - H.mean(axis=0), compute_uv=False)
    expected = [
        np.mean((Ridge(alpha).fit(H, y).predict(H) - y) ** 2)
        / (1 - (1 + np.sum(singular**2 / (singular**2 + alpha))) / 6000) ** 2
        for alpha in alphas
    ]
    assert_allclose(model.loo_errors_, expected, rtol=1e-8)
    assert model.alpha_ == alphas[np.argmin(expected)]


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_leaves_float32_before_its_rounding_limits_the_penalty(rows, monkeypatch, seed):
    monkeypatch.setattr("elmwood._core.ridge.solve._SMALL_PROBLEM", 0)
    monkeypatch.setenv("ELMWOOD_BACKEND", "numpy")  # the native one sums integers instead
    X, y = np.tile(rows[0], (8, 1)), np.tile(rows[1], 8)
    layer = HiddenLayer(60, width=4, random_state=seed).fit(X)
    H = layer.transform(X)
    # Five times float32's rounding in the first batch, and so below it once all rows have come.
    alpha = float(5 * RESOLUTION["float32"] * 4500 * np.linalg.norm(np.cov(H[:4500].T)))
    model = ELMRegressor(hidden_layer=layer, alpha=alpha).partial_fit(X[:4500], y[:4500])
    assert model._accumulator.statistics.moments.float32_share == 1
    feed(model, X[4500:], y[4500:], 10)
    assert model._accumulator.statistics.moments.float32_share < 0.2
    exact = Ridge(alpha).fit(H, y).predict(H)
    coarse = ELMRegressor(hidden_layer=layer, alpha=alpha, precision="float32")
    with pytest.warns(LinAlgWarning, match="float64"):
        spoilt = feed(coarse, X, y, 10).predict(X)
    # The rows summed in float32 keep their rounding, so the error falls with their share.
    share = model._accumulator.statistics.moments.float32_share
    assert np.std(model.predict(X) - exact) < 1.5 * share * np.std(spoilt - exact)


def test_forgetting_follows_a_concept_that_flips(rng):
    X = rng.normal(size=(14_000, 4))
    y = X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=len(X)) > 0
    y[6000:] ^= True
    fresh = ELMClassifier(60, random_state=0).fit(X[6000:12_000], y[6000:12_000])
    forgetful, stubborn = (
        feed(ELMClassifier(60, forgetting=f, random_state=0), X[:12_000], y[:12_000], 60)
        for f in (0.999, 1)
    )
    test = X[12_000:], y[12_000:]
    assert forgetful.score(*test) > fresh.score(*test) - 0.02
    assert log_loss(test[1], forgetful.predict_proba(test[0])) < 0.4
    assert stubborn.score(*test) < 0.7


@pytest.mark.parametrize("seen", [50, 5000])
def test_a_bad_batch_changes_nothing(rows, seen):
    X, y = pd.DataFrame(rows[0], columns=list("abcd")), rows[1]
    model = ELMRegressor(20, random_state=0).partial_fit(X[:seen], y[:seen])
    before = pickle.dumps(model)
    for message, arguments in {
        "NaN": (X[:5] * np.nan, y[:5]),
        "y contains NaN": (X[:5], y[:5] * np.nan),
        "zebra": (X[:5].rename(columns={"b": "zebra"}), y[:5]),
        "missing": (X.iloc[:5, :3], y[:5]),
        "2 targets": (X[:5], np.ones((5, 2))),
        "negative": (X[:5], y[:5], -np.ones(5)),
        "not finite once squared": (X[:5], y[:5] * 1e200),
    }.items():
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    model.partial_fit(X[:5], y[:5], sample_weight=np.zeros(5))
    assert pickle.dumps(model) == before


def test_bad_labels_and_options_are_named(blobs):
    with pytest.raises(ValueError, match="mix text and numbers"):
        ELMClassifier().partial_fit(*blobs).partial_fit(blobs[0][:1], ["a"])
    with pytest.raises(ValueError, match=r"balanced.*dict"):
        ELMClassifier(class_weight="balanced").partial_fit(*blobs)
    for method in ("fit", "partial_fit"):
        with pytest.raises(ValueError, match=r"forgetting.*at most 1"):
            getattr(ELMClassifier(forgetting=1.5), method)(*blobs)


def test_an_interrupted_batch_changes_nothing(rows, monkeypatch):
    X, y = rows[0], np.sign(rows[1])
    model = ELMClassifier(20, random_state=0).fit(X, y)
    before = pickle.dumps(model)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Moments, "merge", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y + 1)
    assert pickle.dumps(model) == before


def test_rows_far_outside_a_given_layers_range_are_reported_once(rows):
    X, y = rows
    model = ELMRegressor(hidden_layer=HiddenLayer(20, random_state=0)).partial_fit(X, y)
    with pytest.warns(UserWarning, match=r"columns \[2\]"):
        model.partial_fit(X + 50 * np.eye(4)[2], y)
    with warnings.catch_warnings(action="error"):
        model.partial_fit(X + 50 * np.eye(4)[2], y)


@pytest.mark.parametrize("seen", [300, 5000])
def test_a_model_without_its_training_state_predicts_but_cannot_learn(rows, seen, tmp_path):
    X, y = rows[0], rows[1] > 0
    model = ELMClassifier(60, random_state=0).partial_fit(X[:seen], y[:seen])
    save(model, tmp_path / "light.elm", resumable=False)
    light = load(tmp_path / "light.elm")
    assert_array_equal(light.predict_proba(X), model.predict_proba(X))
    assert len(pickle.dumps(light)) < 8 * 60**2 / 2
    with pytest.raises(ValueError, match="resumable=False"):
        light.partial_fit(X, y)
    assert model.partial_fit(X, y).score(X, y) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_memory_mapped_array_is_never_copied(tmp_path, rng, method, dtype):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (1_200_000, 20))
    X.reshape(-1, 10_000, 20)[:] = 100 * rng.normal(size=(10_000, 20))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model, y = ELMRegressor(20, activation="tanh", n_jobs=1, random_state=0), X[:, 0]
    tracemalloc.start()
    getattr(model, method)(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert model.score(X[:1000], y[:1000]) > 0.5


def test_repeated_epochs_do_not_collapse_the_penalty(rng):
    X = rng.normal(size=(2200, 10))
    y = X[:, 0] + rng.normal(size=2200)
    model = ELMRegressor(190, random_state=0)
    once = clone(model).fit(X[:200], y[:200]).score(X[200:], y[200:])
    for _ in range(25):
        order = rng.permutation(200)
        model.partial_fit(X[order], y[order])
    assert model.score(X[200:], y[200:]) > once - 0.05


def test_rows_of_categories_count_as_repeated_measurements(rng):
    X, probabilities = rng.integers(0, 4, (8000, 3)), rng.uniform(0.2, 0.8, (4, 4, 4))
    y = (rng.uniform(size=8000) < probabilities[*X.T]).astype(float)
    model = feed(ELMRegressor(init="data", random_state=0), X, y, 8)  # a neuron for each cell
    assert np.std(model.predict(X) - probabilities[*X.T]) < 0.06  # the cells' own means err by 0.04


@pytest.mark.parametrize("seen", [100, 5000])
def test_a_model_saved_with_its_rows_carries_on_where_it_stopped(rows, tmp_path, seen):
    X, y = rows[0], np.digitize(rows[1], [-1, 1])
    model = feed(
        ELMClassifier(30, store_rows=True, random_state=0),
        X[:seen],
        y[:seen],
        [seen - 5],
        peek=True,
    )
    save(model, tmp_path / "model.elm")
    loaded = load(tmp_path / "model.elm")
    for start, stop in ((seen, seen + 3), (seen + 3, 6000)):
        for each in (model, loaded):
            each.partial_fit(X[start:stop], y[start:stop])
        assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("forgetting", [1, 0.99])
@pytest.mark.parametrize("stop", [330, 700, 4200])
def test_asking_for_outputs_does_not_change_what_is_learnt(rows, forgetting, stop):
    X, y = rows[0][:stop], rows[1][:stop] > 0
    model, cuts = ELMClassifier(30, forgetting=forgetting, random_state=0), range(300, stop, 13)
    asked, unasked = (feed(clone(model), X, y, cuts, peek=peek) for peek in (True, False))
    assert_allclose(asked.predict_proba(X), unasked.predict_proba(X), atol=1e-8)
