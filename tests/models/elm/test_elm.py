import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from sklearn import datasets
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from elmwood import ELMClassifier, ELMRegressor, HiddenLayer


def regressor(n_neurons=30, **options):
    return ELMRegressor(n_neurons, random_state=0, **options)


@pytest.mark.parametrize("n_rows", [20, 30, 31, 20_000])  # dual, square, primal, several blocks
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_matches_ridge_on_the_same_features(rng, n_rows, fit_intercept, weighted):
    X, Y = rng.normal(size=(n_rows, 5)), rng.normal(3, 1, (n_rows, 2))
    weights = rng.uniform(0, 2, n_rows) if weighted else None
    model = regressor(alpha=0.1, fit_intercept=fit_intercept, precision="float64").fit(
        X, Y, weights
    )
    H = model.hidden_layer_.transform(X)
    ridge = Ridge(0.1, fit_intercept=fit_intercept).fit(H, Y, weights)
    assert_allclose(model.predict(X), ridge.predict(H), atol=1e-8, rtol=0)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-8, rtol=0)
    assert_allclose(model.intercept_, ridge.intercept_, atol=1e-8, rtol=0)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5}])
def test_matches_ridge_classifier_on_the_same_features(blobs, n_classes, class_weight):
    X, y = blobs[0][20:], blobs[1][20:] % n_classes
    model = ELMClassifier(30, alpha=0.1, class_weight=class_weight, random_state=0).fit(X, y)
    H = model.hidden_layer_.transform(X)
    ridge = RidgeClassifier(0.1, class_weight=class_weight).fit(H, y)
    assert_allclose(model.decision_function(X), ridge.decision_function(H), atol=1e-8)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
@pytest.mark.parametrize("activation", ["gaussian", "tanh"])
def test_float32_agrees_with_float64_on_offset_data(rng, scale, activation):
    X = rng.normal(size=(9000, 8))
    y = scale * (np.sin(X[:, 0]) + 1e6)
    fast, exact = (
        regressor(alpha=1, activation=activation, precision=each).fit(X + 1e7, y).predict(X + 1e7)
        for each in ("float32", "float64")
    )
    assert_allclose(fast / scale, exact / scale, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", ["auto", 1e-8])
def test_automatic_precision_refines_where_float32_would_limit_alpha(rng, alpha):
    X = rng.uniform(-1, 1, (25_000, 2))
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    options = {"n_neurons": 500, "activation": "tanh", "alpha": alpha}
    automatic = regressor(**options).fit(X, y)
    exact = regressor(precision="float64", **options).fit(X, y)
    assert_allclose(automatic.predict(X[:50]), exact.predict(X[:50]), atol=1e-8)


def test_float32_warns_when_alpha_is_lost_in_its_rounding(rng):
    X = rng.normal(size=(500, 1))
    with pytest.warns(LinAlgWarning, match="float64"):
        model = regressor(100, activation="tanh", alpha=1e-12, precision="float32").fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.999


def test_tiny_alphas_match_a_solve_by_svd(rng):
    X = rng.normal(size=(100, 5))
    model = regressor(20, alpha=[1e-15, 1e-14]).fit(X, X.sum(axis=1))
    H = model.hidden_layer_.transform(X)
    assert np.isfinite(model.loo_errors_).all()
    expected = Ridge(model.alpha_, solver="svd").fit(H, X.sum(axis=1)).predict(H)
    assert_allclose(model.predict(X), expected, atol=1e-4)


def test_no_penalty_reproduces_repeated_rows(rng):
    X, y = np.tile(rng.normal(size=(10, 3))[:, [0, 1, 2, 2]], (5, 1)), np.tile(np.arange(10.0), 5)
    assert_allclose(regressor(100, alpha=0).fit(X, y).predict(X), y, atol=1e-6)


def test_integer_inputs_and_alphas_act_as_floats(rng):
    X, y = rng.integers(0, 256, (60, 4)), rng.integers(0, 256, 60)
    expected = regressor(alpha=[1.0, 10.0, 100.0]).fit(X.astype(float), y.astype(float))
    for dtype in (np.uint8, np.int64):
        model = regressor(alpha=[1, 10, 100]).fit(X.astype(dtype), y.astype(dtype))
        assert_allclose(model.loo_errors_, expected.loo_errors_)
        assert_allclose(model.predict(X.astype(dtype)), expected.predict(X))


@pytest.mark.parametrize("n_neurons", [5, 40])
def test_leave_one_out_errors_are_those_of_explicit_refits(wave, rng, n_neurons):
    X, y, weights = wave[0][:12], wave[1][:12] + 1000, rng.uniform(0.5, 3, 12)
    model = regressor(n_neurons, alpha=[0.01, 1]).fit(X, y, weights)
    H = model.hidden_layer_.transform(X)
    for alpha, error in zip(model.alphas_, model.loo_errors_, strict=True):
        refits = [Ridge(alpha).fit(H, y, weights * (np.arange(12) != i)) for i in range(12)]
        squares = [(refit.predict(H)[i] - y[i]) ** 2 for i, refit in enumerate(refits)]
        assert error == pytest.approx(np.average(squares, weights=weights), rel=1e-8)


def test_the_chosen_alpha_gives_the_same_model_when_fixed(wave, rng):
    X, y, weights = wave[0][:40], wave[1][:40], rng.uniform(0.1, 5, 40)
    model = regressor().fit(X, y, weights)
    assert_allclose(regressor(alpha=model.alpha_).fit(X, y, weights).predict(X), model.predict(X))


@pytest.mark.parametrize("copies", [3, 100])  # within the probe, and beyond it
def test_copies_of_rows_do_not_collapse_alpha(wave, rng, copies):
    X, y = wave[0], wave[1] + rng.normal(size=120)
    layer = FrozenEstimator(HiddenLayer(100, random_state=0).fit(X))
    once = regressor(hidden_layer=layer).fit(X, y)
    often = regressor(hidden_layer=layer).fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert 0.4 < often.alpha_ / copies / once.alpha_ < 2.5


def test_a_table_of_few_categories_is_learnt(rng):
    X = rng.integers(0, 2, (2000, 2))
    truth = X[:, 0] ^ X[:, 1]
    assert regressor("auto").fit(X, truth + rng.normal(size=2000)).score(X, truth) > 0.95
    noisy = truth ^ (rng.random(2000) < 0.2)
    probabilities = ELMClassifier(random_state=0).fit(X, noisy).predict_proba(X)[:, 1]
    assert_allclose(probabilities, np.where(truth, 0.8, 0.2), atol=0.06)


def test_memory_does_not_grow_with_the_rows(rng):
    peaks = []
    for n_rows in (50_000, 500_000):
        X = rng.standard_normal((n_rows, 5), dtype=np.float32)
        weights = rng.uniform(size=n_rows)
        tracemalloc.start()
        regressor(50, n_jobs=2).fit(X, X[:, 0], weights)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 30e6  # the hidden outputs alone would take 200 MB
    assert peaks[1] < peaks[0] + 15e6


def test_a_fitted_layer_is_shared_and_an_unfitted_one_is_left_alone(wave):
    X, y = wave
    fitted = HiddenLayer(10, random_state=1).fit(X[:50])
    model = clone(ELMRegressor(hidden_layer=FrozenEstimator(fitted))).fit(X, y)
    assert_array_equal(model.hidden_layer_.transform(X), fitted.transform(X))
    with pytest.raises(ValueError, match="4 columns, but X has 3"):
        model.fit(X[:, :3], y)
    unfitted = HiddenLayer(10)
    assert_allclose(regressor(hidden_layer=unfitted).fit(X, y).coef_, regressor(10).fit(X, y).coef_)
    assert not hasattr(unfitted, "n_neurons_")


def test_single_encoding_takes_the_nearest_class_number(blobs):
    X, y = blobs
    model = ELMClassifier(30, alpha=1, encoding="single", random_state=0).fit(X, y + 5)
    output = regressor(alpha=1).fit(X, y).predict(X)
    assert_array_equal(model.predict(X), np.clip(np.round(output), 0, 2) + 5)
    assert_array_equal(model.predict_proba(X).argmax(axis=1) + 5, model.predict(X))


def test_each_label_of_multilabel_data_is_its_own_problem(wave):
    X, Y = wave[0], wave[0][:, :3] > 0
    model = ELMClassifier(30, alpha=1, random_state=0)
    alone = np.column_stack([clone(model).fit(X, column).predict(X) for column in Y.T])
    assert_array_equal(model.fit(X, Y).predict(X), alone, strict=True)
    assert_array_equal(model.predict_proba(X) > 0.5, alone)


@pytest.mark.parametrize("alpha", ["auto", 1.0])
def test_probabilities_are_nearly_as_good_as_the_true_ones(rng, alpha):
    X = rng.normal(size=(6000, 2))
    probabilities = 1 / (1 + np.exp(-2 * X[:, 0]))
    y = rng.random(6000) < probabilities
    model = ELMClassifier(50, alpha=alpha, random_state=0).fit(X[:3000], y[:3000])
    loss = log_loss(y[3000:], model.predict_proba(X[3000:]))
    assert loss < 1.03 * log_loss(y[3000:], probabilities[3000:])


# Over 25 seeds of folds and neurons, each margin is 3.5 standard deviations beyond the mean gap.
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("load", "model", "peer", "margin"),
    [
        (datasets.load_wine, ELMClassifier, SVC(), 0.036),
        (datasets.load_breast_cancer, ELMClassifier, SVC(), 0.017),
        (datasets.load_diabetes, ELMRegressor, RidgeCV(), 0.021),
    ],
)
def test_defaults_on_raw_data_match_a_peer_on_scaled_data(load, model, peer, margin, seed):
    data, folds = load(return_X_y=True), KFold(5, shuffle=True, random_state=seed)
    ours = cross_val_score(model(random_state=seed), *data, cv=folds)
    theirs = cross_val_score(make_pipeline(StandardScaler(), peer), *data, cv=folds)
    assert ours.mean() > theirs.mean() - margin


@pytest.mark.slow
def test_defaults_are_good_on_raw_pixels():
    data, folds = datasets.load_digits(return_X_y=True), KFold(5, shuffle=True, random_state=0)
    assert cross_val_score(ELMClassifier(random_state=0), *data, cv=folds).mean() > 0.985


@pytest.mark.slow
def test_a_layer_too_large_to_decompose_climbs_to_a_good_penalty(rng):
    X = rng.normal(size=(5200, 6))
    truth = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    y = truth + rng.normal(size=5200)
    model = ELMRegressor(2600, precision="float32", random_state=0).fit(X[:3200], y[:3200])
    assert_allclose(model.alphas_[1:] / model.alphas_[:-1], 5)  # the climb's own steps
    H = model.hidden_layer_.transform(X)
    exact = (Ridge(model.alpha_ * k).fit(H[:3200], y[:3200]) for k in (0.1, 10))
    best = min(np.std(each.predict(H[3200:]) - truth[3200:]) for each in exact)
    assert np.std(model.predict(X[3200:]) - truth[3200:]) < best


def test_one_far_out_row_does_not_decide_a_classifiers_alpha(rng):
    X = rng.normal(size=(600, 2))
    y = np.sin(3 * X[:, 0]) > X[:, 1]
    X[0] = 1e4, -3e3
    model = ELMClassifier(200, activation="relu", scaling=None, random_state=0)
    with pytest.warns(UserWarning, match="X holds 10000 in row 0"):
        model.fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.93


def test_any_text_can_be_a_label(blobs):
    names = np.array(["\udc80", "日本", ""], dtype=object)[blobs[1]]  # the first has no UTF-8 form
    assert ELMClassifier(20, random_state=0).fit(blobs[0], names).score(blobs[0], names) > 0.9


def test_progress_goes_to_standard_error_when_asked(wave, capsys):
    regressor().fit(*wave)
    assert capsys.readouterr() == ("", "")
    regressor(verbose=True).fit(*wave)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


def test_a_layer_too_large_for_memory_is_refused(rng):
    X = rng.normal(size=(1_100_000, 1))
    with pytest.raises(MemoryError, match=r"GB.*n_neurons"):
        regressor(1_000_000, alpha=1).fit(X, X[:, 0])


@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e170, 1e300])
@pytest.mark.parametrize("size", [20, 200])
def test_the_unit_of_the_weights_and_alpha_changes_nothing(wave, rng, unit, size):
    weights, model = rng.uniform(0.5, 1, 120), ELMRegressor(size, alpha=1.0, random_state=0)
    expected = model.fit(*wave, sample_weight=weights).predict(wave[0])
    model.set_params(alpha=unit).fit(*wave, sample_weight=unit * weights)
    assert_allclose(model.predict(wave[0]), expected, atol=1e-8)
    assert (
        model.set_params(alpha="auto").fit(*wave, sample_weight=unit * weights).score(*wave) > 0.5
    )
