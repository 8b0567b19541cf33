import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from elmwood import (
    ELMClassifier,
    ELMRegressor,
    MarkovELMClassifier,
    MarkovELMRegressor,
    MarkovSampler,
)
from elmwood.datasets import make_waveform

SMALL = ELMClassifier(40)


def sampler(n_samples=60, estimator=SMALL, **options):
    return MarkovSampler(n_samples, estimator=estimator, **{"random_state": 0} | options)


@pytest.fixture
def rare(rng):
    return rng.normal(size=(1000, 3)), np.repeat(["common", "rare"], [990, 10])


def test_energies_are_the_stated_losses(blobs):
    X, y = blobs
    pilot = RidgeClassifier().fit(X, y)
    scores, ordered = pilot.decision_function(X), np.sort(pilot.decision_function(X), axis=1)
    rivals = np.where(scores.argmax(axis=1) == y, ordered[:, -2], ordered[:, -1])
    expected = {
        "squared": ((scores - (2 * np.eye(3)[y] - 1)) ** 2).sum(axis=1),
        "hinge": np.maximum(0, 1 - (scores[np.arange(90), y] - rivals) / 2),
        "margin": (ordered[:, -1] - ordered[:, -2]) / 2,
    }
    for energy, values in expected.items():
        fitted = sampler(estimator=FrozenEstimator(pilot), energy=energy).fit(X, y)
        assert_allclose(fitted.energies(X, y), values)
        assert_allclose(fitted.energies_, values[fitted.sample_indices_])


def test_two_classes_use_the_papers_loss_and_regression_standard_units(wave):
    X, y = wave
    signs = np.sign(y)
    fitted = sampler(temperature=2).fit(X, signs)
    assert_allclose(
        2 * fitted.energies(X, signs), (signs - fitted.estimator_.decision_function(X)) ** 2
    )
    fitted = sampler(estimator=LinearRegression()).fit(X, 1000 * y)
    assert_allclose(
        fitted.energies(X, 1000 * y), (fitted.estimator_.predict(X) / 1000 - y) ** 2 / y.var()
    )


@pytest.mark.parametrize("on_refusal", ["skip", "repeat", "force"])
def test_the_quota_is_exact(blobs, on_refusal):
    _, y = sampler(62, balance=True, on_refusal=on_refusal).fit_resample(*blobs)
    assert np.bincount(y).tolist() == [21, 21, 20]


@pytest.mark.parametrize("balance", [True, False])
def test_a_rare_class_is_kept_or_its_loss_is_explained(rare, balance):
    for seed in range(20):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            first, again = (
                sampler(50, balance=balance, random_state=seed).fit(*rare) for _ in "ab"
            )
        assert_array_equal(first.sample_indices_, again.sample_indices_)
        kept = "rare" in rare[1][first.sample_indices_]
        assert kept or (not balance and "balance=True" in str(said[0].message))


def test_a_class_of_one_row_fills_its_quota_or_is_named(rare):
    X, y = rare[0][:991], rare[1][:991]
    with pytest.warns(UserWarning, match="'rare' has 1 rows"):
        assert (sampler(balance=True).fit(X, y).sample_indices_ == 990).sum() == 30
    with pytest.raises(ValueError, match=r"'rare' has 1 rows.*replace=True"):
        sampler(balance=True, replace=False).fit(X, y)
    with pytest.warns(UserWarning, match="no row of the classes"):
        model = MarkovELMClassifier(30, random_state=0).fit(X, y)
    assert model.predict_proba(X).shape == (991, 2)


class Broken(DummyRegressor):
    def predict(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 91}, "more than the 90 rows"),
        ({"n_samples": 2, "balance": True}, "each of 3 classes"),
        ({"estimator": Broken()}, "not finite"),
        ({"estimator": LinearRegression(), "balance": True}, "need classes"),
        ({"estimator": "elm"}, "classifier or a regressor"),
        ({"on_refusal": "repeat", "replace": False}, "replace=True"),
    ],
)
def test_impossible_requests_are_named(blobs, options, message):
    with pytest.raises(ValueError, match=message):
        sampler(**options).fit(*blobs)


def test_rows_that_are_not_proposed_are_not_read(tmp_path, rng):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (200_000, 2))
    X[:] = rng.normal(size=X.shape)
    y = X[:, 0] > 0
    scored = []

    class Counting(RidgeClassifier):
        def decision_function(self, rows):
            scored.append(len(rows))
            return super().decision_function(rows)

    fitted = sampler(200, Counting()).fit(X, y)
    assert sum(scored) <= fitted.n_proposals_ + 20
    X[0] = np.nan
    assert_array_equal(sampler(200, Counting()).fit(X, y).sample_indices_, fitted.sample_indices_)
    X[fitted.sample_indices_[5]] = np.nan
    with pytest.raises(ValueError, match=f"row {fitted.sample_indices_[5]},"):
        sampler(200, Counting()).fit(X, y)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_stay_frames_and_pipelines_work(blobs, library):
    X, y = library.DataFrame(dict(zip("abcd", blobs[0].T, strict=True))), library.Series(blobs[1])
    chooser = sampler(estimator=DecisionTreeClassifier(max_depth=3))
    X_few, y_few = chooser.fit_resample(X, y)
    assert (type(X_few), type(y_few)) == (type(X), type(y))
    assert_array_equal(X_few, blobs[0][chooser.sample_indices_])
    assert make_pipeline(chooser, RidgeClassifier()).fit(X, y).score(X, y) > 0.9


def test_the_final_model_is_the_estimator_on_the_sampled_rows(blobs):
    X, y = blobs
    elm = ELMClassifier(20, random_state=1)
    configured = MarkovSampler(45, replace=False, balance=True)
    model = MarkovELMClassifier(estimator=elm, sampler=configured, random_state=0).fit(X, y)
    rows = model.sample_indices_
    assert (len(set(rows)), np.bincount(y[rows]).tolist()) == (45, [15] * 3)
    assert_allclose(model.decision_function(X), elm.fit(X[rows], y[rows]).decision_function(X))
    assert len(model.set_params(n_samples=30).fit(X, y).sample_indices_) == 30


def test_error_and_probabilities_are_not_flattered_by_the_easy_sample():
    X, y = make_waveform(20_000, random_state=0)
    X_new, y_new = make_waveform(5000, random_state=1)
    model = MarkovELMClassifier(500, estimator=SMALL, random_state=0).fit(X, y)
    true_error = 1 - model.score(X_new, y_new)
    assert 1 - model.score(X[model.sample_indices_], y[model.sample_indices_]) < true_error / 2
    assert model.holdout_error_ == pytest.approx(true_error, abs=0.03)
    honest, flattered = (
        log_loss(y_new, each.predict_proba(X_new)) for each in (model, model.estimator_)
    )
    assert honest < flattered


def test_the_regressor_avoids_gross_outliers(rng):
    X = rng.uniform(-2, 2, (5000, 1))
    y = np.sin(2 * X[:, 0]) + 20 * (rng.random(5000) < 0.05)
    truth, elm = np.sin(2 * X[:, 0]), ELMRegressor(20, random_state=0)
    assert MarkovELMRegressor(500, estimator=elm, random_state=0).fit(X, y).score(X, truth) > 0.9
    assert elm.fit(X[:500], y[:500]).score(X, truth) < 0
