"""Thresholds, against the Bayes rule of a known law."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.metrics import f1_score

import elmwood
from elmwood import AdditiveELMClassifier, AutoELMClassifier


@pytest.fixture
def churn(rng):
    X = rng.normal(size=(24_000, 2))
    truth = expit(1.5 * X[:, 0] - 2)
    return X, np.where(rng.random(len(X)) < truth, "left", "stayed"), truth


@pytest.mark.parametrize("kind", [AdditiveELMClassifier, AutoELMClassifier])
def test_costs_give_the_bayes_threshold_which_is_saved(kind, churn, tmp_path):
    X, y, _ = churn
    costs = {"false_positive": 1, "false_negative": 5}
    model = kind(threshold=costs, pos_label="left", random_state=0).fit(X[:4000], y[:4000])
    assert model.threshold_ == pytest.approx(1 / 6, abs=0.04)
    elmwood.save(model, tmp_path / "m.elm")
    expected = model.predict_proba(X)[:, 0] >= model.threshold_
    assert_array_equal(elmwood.load(tmp_path / "m.elm").predict(X) == "left", expected)


def test_f1_is_near_the_best_that_the_true_probabilities_allow(churn):
    X, y, truth = churn
    model = AdditiveELMClassifier(threshold="f1", pos_label="left", random_state=0)
    found = model.fit(X[:4000], y[:4000]).predict(X[4000:]) == "left"
    actual, levels = y[4000:] == "left", np.linspace(0.1, 0.5, 9)
    assert f1_score(actual, found) > max(f1_score(actual, truth[4000:] > t) for t in levels) - 0.01


def test_below_its_threshold_a_class_gives_way_to_the_likeliest_other(blobs):
    X, y = blobs
    model = AdditiveELMClassifier(threshold=1.0, pos_label=0, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), 1 + model.predict_proba(X)[:, 1:].argmax(axis=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.3}, "pos_label must say"),
        ({"threshold": 0.3, "pos_label": 7}, "the classes are"),
        ({"threshold": 1.3, "pos_label": 1}, "threshold"),
        ({"threshold": "f2", "pos_label": 1}, "'f1'"),
        ({"threshold": {"fp": 1, "fn": 2}, "pos_label": 1}, "'false_positive' and"),
        ({"threshold": {"false_positive": 0, "false_negative": 2}, "pos_label": 1}, "cost"),
    ],
)
def test_bad_thresholds_are_named(blobs, options, message):
    with pytest.raises(ValueError, match=message):
        AutoELMClassifier(**options).fit(*blobs)
