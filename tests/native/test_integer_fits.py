"""Fits that sum rounded integers, against scikit-learn's ridge on the unrounded features."""

import pickle
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import elmwood
from elmwood import ELMClassifier, ELMRegressor, HiddenLayer
from elmwood._core.backends.integer_gram import IntegerGramSum
from elmwood._native import ACTIVATIONS


@pytest.fixture
def table(rng):
    X = rng.normal(size=(6000, 5))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=6000)


@pytest.fixture
def rounded(monkeypatch):
    """How many rows each pass has summed as integers."""
    counts, total = [], IntegerGramSum.total

    def counted(self):
        counts.append(self._n_rounded)
        return total(self)

    monkeypatch.setattr(IntegerGramSum, "total", counted)
    return counts


def assert_is_the_ridge(model, X, y, weights=None, unit=1.0):
    """The weights and α are given to scikit-learn in this unit."""
    H = model.hidden_layer_.transform(X)
    shares = None if weights is None else weights / unit
    exact = Ridge(model.alpha_ / unit, fit_intercept=model.fit_intercept).fit(H, y, shares)
    apart = (model.predict(X) - exact.predict(H)) / np.std(y, axis=0)
    # A distance spends most of its twelve bits on its mean, and its weights are large.
    limit = 2e-3 if model.hidden_layer_.activation == "multiquadric" else 5e-4
    assert np.sqrt(np.average(apart**2, axis=0, weights=shares)).max() < limit


MIXTURES = [("tanh", "relu", "gaussian"), ("gaussian", "linear"), ("tanh", "linear", "relu")]


@pytest.mark.parametrize("activation", [*ACTIVATIONS[:-1], *MIXTURES], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_activation_gives_the_ridge_solution(
    native, table, rounded, activation, fit_intercept
):
    model = ELMRegressor(50, activation=activation, alpha=1.0, fit_intercept=fit_intercept)
    assert_is_the_ridge(model.set_params(random_state=0).fit(*table), *table)
    assert rounded[0] > 5900


@pytest.mark.parametrize(("n_rows", "size"), [(2, 1), (513, 1), (513, 17), (481, 33)])
def test_sizes_that_fill_no_tile(native, table, rounded, n_rows, size):
    X, y = table[0][:n_rows], table[1][:n_rows]
    layer = HiddenLayer(size, activation="tanh", random_state=0).fit(table[0])
    assert_is_the_ridge(ELMRegressor(hidden_layer=layer, alpha=1.0).fit(X, y), X, y)
    assert rounded == [n_rows]


def test_targets_keep_their_digits_whatever_their_size(native, table, rounded):
    X, y = table
    spiked = np.where(np.arange(6000) % 1000, y, 1e4)
    Y = np.column_stack([1e9 + y, 1e-30 * y, 1e30 * y, spiked, np.arange(6000) == 77])
    with pytest.warns(UserWarning, match="The target 10000 in row 0"):
        assert_is_the_ridge(ELMRegressor(50, alpha=1.0, random_state=0).fit(X, Y), X, Y)
    assert 5980 < rounded[0] < 6000


@pytest.mark.parametrize("activation", ["relu", "square", "multiquadric"])
def test_rows_beyond_an_unbounded_neurons_scale_are_summed_in_floats(
    native, table, rounded, activation
):
    X, y = table
    layer = HiddenLayer(20, activation=activation, random_state=0).fit(X)
    X[::100] *= 20
    assert_is_the_ridge(ELMRegressor(hidden_layer=layer, alpha=1.0).fit(X, y), X, y)
    assert 5900 < rounded[0] < 5950


@pytest.mark.parametrize("unit", [1e-300, 1e-40, 1, 1e40, 1e300])
def test_weights_of_any_size(native, table, rounded, rng, unit):
    weights = unit * rng.uniform(0.2, 1, 6000)
    weights[:3] = 0, 1e-6 * unit, 30 * unit
    model = ELMRegressor(30, alpha=unit, random_state=0).fit(*table, sample_weight=weights)
    assert_is_the_ridge(model, *table, weights, unit)
    assert 5900 < rounded[0] < 5998


@pytest.mark.parametrize(("least", "most"), [(-300, 0), (-8, 8), (-300, 300), (299, 300)])
def test_weights_that_integers_cannot_hold_do_as_they_do_in_numpy(
    native, table, rng, monkeypatch, least, most
):
    weights = 10 ** rng.uniform(least, most, 6000)

    def outcome():
        model = ELMRegressor(30, alpha=10.0**most, random_state=0)
        try:
            return model.fit(*table, sample_weight=weights).predict(table[0])
        except ValueError as error:
            return str(error)

    compiled = outcome()
    monkeypatch.setenv("ELMWOOD_BACKEND", "numpy")
    expected = outcome()
    assert compiled == (
        expected if isinstance(expected, str) else pytest.approx(expected, abs=1e-3)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"activation": np.arctan},
        {"activation": "linear"},
        {"precision": "float32"},
        {"precision": "float64"},
    ],
    ids=str,
)
def test_callables_and_named_precisions_stay_in_floating_point(native, table, rounded, options):
    assert_is_the_ridge(ELMRegressor(30, alpha=1.0, **options, random_state=0).fit(*table), *table)
    assert rounded == []


def test_direct_links_follow_a_trend_as_they_do_in_float64(native, table, rounded, rng):
    X = np.column_stack(
        [table[0], rng.lognormal(0, 1.2, 6000), np.eye(3)[rng.integers(3, size=6000)]]
    )
    y, far = table[1] + X @ np.arange(9), 5 * X[:100]
    weights = rng.uniform(0.3, 1, 6000)
    quick, exact = (
        ELMRegressor(60, activation=("linear", "tanh"), alpha=0.1, precision=each, random_state=0)
        for each in ("auto", "float64")
    )
    assert_is_the_ridge(quick.fit(X, y, weights), X, y, weights)
    assert rounded[0] > 5900
    expected = exact.fit(X, y, weights).predict(far)
    assert np.std(quick.predict(far) - expected) < 1e-3 * expected.std()


def test_neurons_that_barely_move_are_not_rounded_away(native, table, rounded):
    X, y = table[0], table[0] @ np.arange(5)
    layer = HiddenLayer(30, activation="tanh", random_state=0).fit(1e4 * X)
    model = ELMRegressor(hidden_layer=layer).fit(X, y)
    assert model.score(X, y) > 0.9999
    assert rounded == []


def test_sparse_rows_give_the_model_of_dense_ones(native, table):
    X, y = table[0] * (table[0] > 0.5), table[1]
    model = ELMRegressor(30, alpha=1.0, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(
        model.fit(sparse.csr_array(X), y).predict(sparse.csr_array(X)), expected, atol=1e-5
    )


def test_a_target_without_noise_is_fitted_again_in_float64(native, rng, rounded):
    X = rng.uniform(-1, 1, size=(6000, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    errors = [
        np.std(ELMRegressor(200, precision=each, random_state=0).fit(X, y).predict(X) - y)
        for each in ("auto", "float64")
    ]
    assert rounded == [6000]
    assert errors[0] < 1.5 * errors[1] < 1e-4


def test_a_large_layers_own_alpha_is_as_good_as_float64s(native, rng, rounded):
    X = rng.normal(size=(7000, 8))
    truth = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    y = truth + 0.5 * rng.normal(size=7000)
    models = (ELMRegressor(1000, precision=each, random_state=0) for each in ("auto", "float64"))
    errors = [np.std(each.fit(X[:4000], y[:4000]).predict(X[4000:]) - y[4000:]) for each in models]
    assert rounded == [4000]
    assert errors[0] < 1.01 * errors[1]


def test_neither_threads_nor_the_order_of_rows_change_the_sums(native, rng):
    X = rng.normal(size=(40_000, 3))
    y, order = X[:, 0] > X[:, 1], rng.permutation(40_000)
    model = ELMClassifier(hidden_layer=HiddenLayer(20, random_state=0).fit(X), alpha=1.0)
    expected = model.set_params(n_jobs=1).fit(X, y).coef_
    assert_array_equal(model.set_params(n_jobs=3).fit(X, y).coef_, expected)
    assert_allclose(model.fit(X[order], y[order]).coef_, expected, rtol=1e-9)  # but for centring


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_batches_give_the_model_of_one_fit(native, table, rounded, activation):
    X, y = table
    layer = HiddenLayer(30, activation=activation, random_state=0).fit(X)
    whole, stream = (ELMRegressor(hidden_layer=layer, alpha=1.0) for _ in range(2))
    for part in np.split(np.arange(6000), [4500, 5013]):
        stream.partial_fit(X[part], y[part])
    assert_allclose(stream.predict(X), whole.fit(X, y).predict(X), atol=1e-5)
    assert sum(rounded[:-1]) >= rounded[-1] > 5900


def test_integer_sums_merge_with_floating_ones_and_survive_a_file(
    native, table, rounded, tmp_path, monkeypatch
):
    X, y = table
    layer = HiddenLayer(30, random_state=0).fit(X)
    sites = [ELMRegressor(hidden_layer=layer, alpha=1.0) for _ in range(2)]
    elmwood.save(sites[0].fit(X[:3000], y[:3000]), tmp_path / "first.elm")
    monkeypatch.setenv("ELMWOOD_BACKEND", "numpy")
    loaded = elmwood.load(tmp_path / "first.elm")
    assert_is_the_ridge(elmwood.merge([loaded, sites[1].fit(X[3000:], y[3000:])]), X, y)
    assert rounded == [3000]
    ridges = [each._accumulator.statistics.moments.rounding for each in (loaded, sites[0])]
    assert ridges == pytest.approx([3000 / 4094**2 / 12] * 2)


def test_a_stream_leaves_integers_before_their_ridge_reaches_alpha(native, table, rounded):
    X, y = np.tile(table[0], (8, 1)), np.tile(table[1], 8)
    alpha = 7 * 6000 / 4094**2 / 12  # seven times the first batch's ridge
    model = ELMRegressor(hidden_layer=HiddenLayer(60, width=4, random_state=0).fit(X), alpha=alpha)
    for part in np.split(np.arange(len(y)), 8):
        model.partial_fit(X[part], y[part])
    assert 0 < model._accumulator.statistics.moments.rounding < alpha / 2


def test_dask_sums_integers_too(native, table, rounded):
    import dask.array as da

    X, y = table
    model = ELMRegressor(30, alpha=1.0, random_state=0)
    model.fit(da.from_array(X, (2000, 5)), da.from_array(y, 2000))
    assert_is_the_ridge(model, X, y)
    assert sum(rounded) == 6000


def test_a_backend_that_is_sent_away_becomes_that_machines_own(native, monkeypatch):
    sent = pickle.dumps(native)
    monkeypatch.setenv("ELMWOOD_BACKEND", "numpy")
    assert type(pickle.loads(sent)).__name__ == "Backend"


def test_ctrl_c_leaves_most_of_the_rows_unread(native, rng, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    X, blocks, block = rng.normal(size=(400_000, 2)), [], IntegerGramSum.block
    main = threading.main_thread().ident

    def interrupted(self, rows, *rest):
        blocks.append(len(rows))
        if len(blocks) == 2:
            signal.pthread_kill(main, signal.SIGINT)
        return block(self, rows, *rest)

    monkeypatch.setattr(IntegerGramSum, "block", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ELMRegressor(1500, alpha=1.0, n_jobs=2, random_state=0).fit(X, X[:, 0])
    assert sum(blocks) < 30_000
