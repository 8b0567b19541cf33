"""Validation by folds, against explicit refits and against rows that are really new."""

import numpy as np
import pandas as pd
import pytest
from catalogue import name_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.linear_model import Ridge

import elmwood
from elmwood import AdditiveELMRegressor, AutoELMClassifier, AutoELMRegressor, ELMRegressor
from elmwood._core.backends.workers import Workers
from elmwood._core.validation.folds import folds_for
from elmwood._core.validation.near_copies import near_copy_groups
from elmwood._core.validation.splits import random_splits

REGRESSORS = [
    each(random_state=0) for each in (ELMRegressor, AdditiveELMRegressor, AutoELMRegressor)
]


def coverage(model, X, y):
    low, high = model.predict_interval(X, 0.9).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("n_neurons", [20, 200])
@pytest.mark.parametrize(
    "cv", [ms.KFold(4), ms.TimeSeriesSplit(3, gap=5), ms.GroupKFold(3)], ids=name_of
)
def test_the_errors_are_those_of_refits(cv, n_neurons, rng, tmp_path):
    X, y, weights = rng.normal(size=(120, 3)), rng.normal(size=120), rng.uniform(1, 3, 120)
    groups = np.arange(120) % 11 if isinstance(cv, ms.GroupKFold) else None
    model = ELMRegressor(n_neurons, alpha=[0.01, 1], cv=cv, random_state=0)
    H = model.fit(X, y, weights, groups).hidden_layer_.transform(X)
    for alpha, found in zip(model.alphas_, model.loo_errors_, strict=True):
        errors = np.full(120, np.nan)
        for train, test in cv.split(X, y, groups):
            errors[test] = (
                Ridge(alpha).fit(H[train], y[train], weights[train]).predict(H[test]) - y[test]
            )
        counted = ~np.isnan(errors) | (n_neurons > 120)  # the dual counts the rest as no error
        assert found == pytest.approx(np.nansum(weights * errors**2) / weights[counted].sum())
    assert_allclose(model.predict(X), Ridge(model.alpha_).fit(H, y, weights).predict(H), atol=1e-8)
    elmwood.save(model, tmp_path / "m.elm")
    assert repr(elmwood.load(tmp_path / "m.elm").cv) == repr(cv)


def patients(rng, count):
    """Each has six traits and an effect of their own, and twelve visits at different doses."""
    who = np.arange(count).repeat(12)
    X = np.column_stack([rng.normal(size=(count, 6))[who], rng.normal(size=len(who))])
    return X, X[:, 0] + X[:, 6] + rng.normal(size=count)[who] + rng.normal(0, 0.1, len(who)), who


@pytest.mark.slow
@pytest.mark.parametrize("model", REGRESSORS, ids=name_of)
def test_groups_give_honest_intervals_and_a_better_model_of_new_groups(model, rng):
    (X, y, who), (new, truth, _) = patients(rng, 100), patients(rng, 300)
    naive, honest = clone(model).fit(X, y), clone(model).fit(X, y, groups=who.astype(str))
    assert coverage(naive, new, truth) < 0.6 < 0.83 < coverage(honest, new, truth) < 0.96
    assert honest.score(new, truth) > max(naive.score(new, truth), 0.5)  # of 2/3


@pytest.mark.slow
def test_groups_calibrate_probabilities(rng):
    (X, y, who), (new, truth, _) = patients(rng, 100), patients(rng, 300)
    model = AutoELMClassifier(cv=ms.LeaveOneGroupOut(), random_state=0).fit(X, y > 0, groups=who)
    sureness = model.predict_proba(new).max(axis=1).mean()
    assert sureness == pytest.approx(model.score(new, truth > 0), abs=0.06)
    assert model.loo_error_ == pytest.approx(1 - model.score(new, truth > 0), abs=0.06)


@pytest.mark.parametrize("model", REGRESSORS, ids=name_of)
@pytest.mark.slow
def test_near_copies_leave_together_unasked(model, rng):
    X = rng.normal(size=(2200, 4))
    y, rows = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=2200), np.r_[:200, :120, :120, :120]
    copied = clone(model).fit(X[rows] + rng.normal(0, 0.005, (560, 4)), y[rows])
    assert coverage(copied, X[200:], y[200:]) > 0.82
    plain = clone(model).fit(X[:200], y[:200])
    assert copied.score(X[200:], y[200:]) > plain.score(X[200:], y[200:]) - 0.1


def test_near_copies_are_told_from_crowds_and_from_tight_classes(rng):
    def groups(X, y, classes=False):
        return near_copy_groups(X, y[:, None], classes, Workers())

    source, X = np.arange(100).repeat(3), rng.normal(size=(100, 5))
    copies = X[source] + rng.normal(0, 1e-3, (300, 5))
    found = groups(copies, source % 2, True)
    assert_array_equal(found[:, None] == found, source[:, None] == source)
    assert groups(copies, source, True) is None
    assert groups(copies, rng.normal(size=300)) is None
    line = rng.uniform(size=(500, 1))
    assert groups(line, (line[:, 0] > 0.5) * 1, True) is None
    assert groups(np.arange(500.0)[:, None], np.arange(500) // 50) is None


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (None, [0] * 60, "only one group"),
        (None, [0, 1], "each of the 60 rows"),
        (None, [None, *range(59)], "row 0"),
        (1, None, "cv must"),
        ("time", None, "cv"),
        ([([0, 1], [1, 2])], None, "also trains"),
        ([([0, 1], [99])], None, "not among the 60"),
        ([], None, "no split"),
    ],
)
def test_bad_folds_are_named(cv, groups, message, rng):
    with pytest.raises(ValueError, match=message):
        ELMRegressor(5, cv=cv).fit(rng.normal(size=(60, 2)), rng.normal(size=60), groups=groups)


def test_linear_neurons_follow_a_trend_beyond_the_rows(rng):
    X = np.column_stack([np.arange(900.0), rng.uniform(-3, 3, 900)])
    y = 0.05 * X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, 0.1, 900)
    model = ELMRegressor(
        200, activation=("linear", "gaussian"), cv=ms.TimeSeriesSplit(), random_state=0
    )
    assert abs(model.fit(X[:700], y[:700]).predict(X[700:]) - y[700:]).mean() < 1
    assert model.hidden_layer_.transform(X).shape == (900, 200)
    alone = ELMRegressor(activation="linear", alpha=0).fit(X, y)
    assert_allclose(alone.predict(X), Ridge(0).fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("model", REGRESSORS[1:], ids=name_of)
def test_a_date_s_trend_goes_on_only_where_it_has_held(model, rng):
    table, t = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1000)}), np.arange(1000)
    noise = 5 * (table.day.dt.day_of_week > 4).to_numpy() + rng.normal(size=1000)
    for y in (0.1 * t + noise, 50 * np.exp(t / 800) + noise, np.minimum(0.1 * t, 40) + noise):
        # A flat forecast would miss by half of the rise.
        found = clone(model).fit(table[:850], y[:850]).predict(table[850:])
        assert abs(found - y[850:]).mean() < max(y[-7:].mean() - y[843:850].mean(), 6) / 4


@pytest.mark.parametrize(
    "cv",
    [
        ms.LeaveOneOut(),
        ms.KFold(40),
        ms.LeavePOut(2),
        ms.RepeatedKFold(random_state=0),
        ms.ShuffleSplit(30, random_state=0),
    ],
    ids=name_of,
)
@pytest.mark.parametrize(
    "labels", [np.arange(200) // 20, np.arange(200) % 10], ids=["sorted", "cyclic"]
)
def test_of_many_splits_each_fold_learns_every_class(cv, labels, rng):
    X = rng.normal(size=(200, 10)) + 9 * np.eye(10)[labels]
    for train, test in folds_for(cv, None, X, labels, True) or ():
        assert len(set(labels[train])) == 10
        assert len(train) >= 160
        assert not set(train) & set(test)
    assert elmwood.ELMClassifier(30, cv=cv, random_state=0).fit(X, labels).score(X, labels) == 1


def test_many_splits_of_time_never_train_on_later_rows():
    folds = list(folds_for(ms.TimeSeriesSplit(30), None, np.zeros((310, 1)), None, False))
    assert [(train.max() + 1, len(test)) for train, test in folds] == [
        (10 + 30 * k, 30) for k in range(10)
    ]


def test_an_elms_folds_of_time_have_to_extrapolate_as_it_will(rng):
    X = np.column_stack([np.arange(500), rng.normal(size=500)])
    y = 0.05 * X[:, 0] + X[:, 1] + rng.normal(0, 0.3, 500)
    model = ELMRegressor(cv=ms.TimeSeriesSplit(2, test_size=100), random_state=0)
    assert coverage(model.fit(X[:400], y[:400]), X[400:], y[400:]) > 0.8


def test_random_folds_do_not_undo_a_shuffle_with_the_same_seed():
    shuffled = pd.Series(np.arange(500) // 100).sample(frac=1, random_state=0).to_numpy()
    for _, test in random_splits(np.arange(500), None, None, 0):
        assert len(set(shuffled[test])) == 5
