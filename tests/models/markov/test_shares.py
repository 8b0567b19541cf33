import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood import ELMClassifier, MarkovELMClassifier, MarkovELMRegressor, MarkovSampler
from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.validation.held_out import HeldOut
from elmwood._models.markov.correction import matched_rows
from elmwood._models.markov.quotas import proportional_quotas

TWO, THREE = (0.8, 0.2), (0.6, 0.3, 0.1)
SMALL = ELMClassifier(20, random_state=0)


def gaussians(n_rows, shares, seed=0):
    """Return rows from overlapping normal classes, their labels, and the exact posterior."""
    rng, centres = np.random.default_rng(seed), np.eye(len(shares))
    y = rng.choice(len(shares), n_rows, p=shares)
    X = centres[y] + rng.normal(size=(n_rows, len(shares)))
    return X, y, softmax(X + np.log(shares), axis=1)


def fitted(X, y, estimator=SMALL, n_samples=400, **options):
    return MarkovELMClassifier(n_samples, estimator=estimator, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize(
    ("n_samples", "sizes", "quotas"),
    [
        (10, [50, 30, 20], [5, 3, 2]),
        (10, [47, 36, 17], [5, 3, 2]),  # remainders .7, .6 and .7
        (10, [997, 2, 1], [8, 1, 1]),
        (5, [600, 397, 1, 1, 1], [1, 1, 1, 1, 1]),
        (7, [4, 2, 1], [4, 2, 1]),
    ],
)
def test_quotas_go_by_the_largest_remainder_and_leave_no_class_out(n_samples, sizes, quotas):
    assert proportional_quotas(n_samples, np.array(sizes)).tolist() == quotas


@pytest.mark.parametrize(
    "options", [{}, {"replace": False}, {"on_refusal": "repeat"}, {"on_refusal": "force"}]
)
def test_a_proportional_sample_keeps_the_shares_and_still_prefers_easy_rows(options):
    X, y, _ = gaussians(2000, THREE)
    sampler = MarkovSampler(400, estimator=SMALL, random_state=0, **options)
    assert np.mean(sampler.fit_resample(X, y)[1] == 2) < 0.07
    _, few = sampler.set_params(balance="proportional").fit_resample(X, y)
    assert abs(np.bincount(few) - np.bincount(y) / 5).max() < 1
    assert sampler.energies_[few == 1].mean() < sampler.energies(X, y)[y == 1].mean()


def test_the_classifier_hands_the_option_to_its_sampler():
    X, y, _ = gaussians(2000, TWO)
    for options in (
        {"balance": "proportional"},
        {"sampler": MarkovSampler(balance="proportional")},
    ):
        assert abs(y[fitted(X, y, **options).sample_indices_].sum() - y.sum() / 5) < 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MarkovSampler(balance="proportionate"), "Did you mean 'proportional'"),
        (MarkovELMClassifier(balance=1), "True, False or 'proportional'; got 1"),
        (MarkovSampler(2, balance="proportional"), "each of 3 classes"),
        (MarkovSampler(balance="proportional", estimator=LinearRegression()), "'proportional' and"),
        (MarkovELMRegressor(balance="proportional"), "need classes"),
    ],
)
def test_impossible_shares_are_named(blobs, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs)


@pytest.mark.parametrize("shares", [TWO, THREE])
def test_the_shift_and_the_temperature_recover_a_known_posterior(shares):
    X, y, posterior = gaussians(20_000, shares)
    scores = (X[:, 1:] - X[:, :1] if len(shares) == 2 else X) / 4  # which ignore the shares
    coding = ClassCoding(np.arange(len(shares)), "binary" if len(shares) == 2 else "one_hot")
    held_out = HeldOut(np.arange(len(y)), np.ones(len(y)), scores, np.ones(len(y)))
    coding, shift = coding.calibrated_with_shift(held_out, y)
    assert coding.inverse_temperature == pytest.approx(4, rel=0.05)
    assert_allclose(coding.probabilities(scores + shift), posterior, atol=0.03)


@pytest.mark.parametrize("balance", [False, "proportional"])
@pytest.mark.parametrize("shares", [TWO, THREE])
@pytest.mark.parametrize("estimator", [SMALL, RidgeClassifier(), LogisticRegression()])
def test_probabilities_have_the_tables_shares(estimator, shares, balance):
    X, y, _ = gaussians(1500, shares)  # so few that the rows left over are not like the table
    model = fitted(X, y, estimator, 1000, balance=balance)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.mean(axis=0), np.bincount(y) / len(y), atol=0.006)
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))
    scores = model.decision_function(X)
    assert_array_equal(model.predict(X), scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))


def test_a_sample_of_most_rows_gives_nearly_the_least_log_loss():
    X, y, _ = gaussians(2000, TWO)
    X_new, y_new, posterior = gaussians(10_000, TWO, seed=1)
    model = fitted(X, y, RidgeClassifier(), 2000)
    assert log_loss(y_new, model.predict_proba(X_new)) < log_loss(y_new, posterior) + 0.005


def test_a_model_that_memorises_its_sample_is_not_overconfident():
    X, y, _ = gaussians(2000, (0.5, 0.5))
    X_new, y_new, _ = gaussians(10_000, (0.5, 0.5), seed=1)
    chain = MarkovSampler(estimator=RidgeClassifier(), temperature=10)
    model = fitted(X, y, KNeighborsClassifier(1), 2000, sampler=chain)
    confidence = model.predict_proba(X_new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_new, y_new), abs=0.05)


def test_a_sampled_row_is_matched_only_to_a_near_one_of_its_class():
    codes, sampled = np.repeat([0, 1], [9, 2]), ~np.isin(np.arange(11), [8])
    energies = np.array([7, 6, 5, 4, 3, 2, 1, 0, 8, 0, 9.0])
    assert matched_rows(codes, energies, sampled).tolist() == [8] * 5 + [5, 6, 7, 8, 9, 10]


@pytest.mark.parametrize("n_samples", [570, 600])
def test_the_hardest_rows_alone_do_not_set_the_shift(n_samples):
    X, y, posterior = gaussians(600, TWO)
    model = fitted(X, y, RidgeClassifier(), n_samples, sampler=MarkovSampler(replace=False))
    assert abs(model.predict_proba(X) - posterior).mean() < 0.05


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (SMALL, {"balance": True}),
        (SMALL, {"balance": np.True_}),
        (ELMClassifier(20, class_weight="balanced", random_state=0), {}),
        (ELMClassifier(20, encoding="single", random_state=0), {}),
        (make_pipeline(RidgeClassifier(class_weight={2: 5})), {}),
    ],
)
def test_shares_that_were_asked_for_stay(estimator, options):
    X, y, _ = gaussians(1500, THREE)
    model = fitted(X, y, estimator, **options)
    plain = clone(estimator)
    plain.fit(X[model.sample_indices_], y[model.sample_indices_])
    assert_allclose(model.decision_function(X), plain.decision_function(X))


def test_a_frozen_estimator_is_left_alone():
    X, y, _ = gaussians(1500, TWO)
    elm = ELMClassifier(20, random_state=0).fit(X, y)
    before = elm.decision_function(X)
    assert_array_equal(fitted(X, y, FrozenEstimator(elm)).decision_function(X), before)
    assert_array_equal(elm.decision_function(X), before)


def test_a_second_fit_forgets_the_first_ones_shift():
    X, y, _ = gaussians(1500, TWO)
    again = fitted(X, y, RidgeClassifier()).set_params(estimator=SMALL).fit(X, y)
    assert_array_equal(again.decision_function(X), fitted(X, y).decision_function(X))


@pytest.mark.filterwarnings("ignore:The chain recorded no row")
@pytest.mark.parametrize("shares", [TWO, THREE])
@pytest.mark.parametrize(
    "estimator",
    [
        SMALL,
        make_pipeline(elmwood.HiddenLayer(9), elmwood.KernelELMClassifier()),
        elmwood.AdditiveELMClassifier(n_interactions=0),
    ],
)
def test_the_shift_is_in_saved_files_and_graphs(estimator, shares, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    X, y, _ = gaussians(600, shares)
    model = fitted(X, y, estimator, 200)
    expected = model.predict_proba(X)
    assert_allclose(expected.mean(axis=0), np.bincount(y) / len(y), atol=0.006)
    elmwood.save(model, tmp_path / "model.elm")
    assert_allclose(elmwood.load(tmp_path / "model.elm").predict_proba(X), expected, atol=1e-6)
    session = runtime.InferenceSession(elmwood.to_onnx(model).SerializeToString())
    labels, probabilities = session.run(["label", "probabilities"], {"X": X})
    assert_allclose(probabilities, expected, atol=1e-4)
    assert_array_equal(labels, model.predict(X))
