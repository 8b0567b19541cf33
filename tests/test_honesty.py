"""What a model says of its own error, against fresh rows of the same law."""

import numpy as np
import pandas as pd
import pytest
from catalogue import name_of
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss, roc_auc_score

import elmwood
from elmwood import (
    AdditiveELMClassifier,
    AdditiveELMRegressor,
    AutoELMClassifier,
    AutoELMRegressor,
    ELMRegressor,
)
from elmwood._models.auto import rows as auto_rows

# rows, columns, the signal's size, each row's copies, the first class's share, tables drawn
TABLES = {
    "tall": (3000, 5, 1.5, 1, 0.5, 2),
    "wide": (80, 120, 1.5, 1, 0.5, 6),
    "tiny": (30, 4, 1.5, 1, 0.5, 20),
    "noise": (100, 60, 0, 1, 0.5, 6),
    "repeated": (80, 10, 1.5, 4, 0.5, 8),
    "imbalanced": (600, 20, 1.5, 1, 0.94, 5),
}


def draws(kind):
    """Yield training rows, their targets and classes, then 2,000 fresh rows with theirs."""
    n_rows, n_columns, size, copies, share, count = TABLES[kind]
    for seed in range(count):
        rng = np.random.default_rng([seed, n_rows])
        X = rng.normal(size=(n_rows + 2000, n_columns))
        y = size * (X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2) + rng.normal(size=len(X))
        labels, known = y > np.quantile(y, share), np.arange(n_rows).repeat(copies)
        yield (X[known], y[known], labels[known]), (X[n_rows:], y[n_rows:], labels[n_rows:])


def assert_true_to(claimed, spreads, real):
    """Errors may be high by what a fold's fewer rows cost, and otherwise off only by chance."""
    claimed, spreads, real = map(np.array, (claimed, spreads, real))
    chance = 2.5 * np.sqrt(np.sum(spreads**2)) / len(real)
    assert 0.97 * real.mean() - chance < claimed.mean() < 1.12 * real.mean() + chance
    assert chance < 0.3 * real.mean()
    assert np.mean(abs(claimed - real) < 3 * spreads + 0.03 * real) >= 0.8


def coverage(model, X, y):
    low, high = model.predict_interval(X, 0.9).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.slow
@pytest.mark.parametrize("kind", list(TABLES)[:-1])
@pytest.mark.parametrize("model", [AutoELMRegressor(), AdditiveELMRegressor()], ids=name_of)
def test_a_regressors_error_and_intervals_are_those_of_fresh_rows(model, kind):
    found = []
    for (X, y, _), (new, truth, _) in draws(kind):
        model = clone(model).set_params(random_state=0).fit(X, y)
        real = np.sqrt(np.mean(np.square(model.predict(new) - truth)))
        claimed = getattr(model, model._error_attribute)
        found.append((claimed, model.standard_error_, real, coverage(model, new, truth)))
    *errors, held = zip(*found, strict=True)
    assert_true_to(*errors)
    assert 0.86 < np.mean(held) < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("model", [AutoELMClassifier(), AdditiveELMClassifier()], ids=name_of)
def test_a_classifiers_error_and_sureness_are_those_of_fresh_rows(model, kind):
    found = []
    for (X, _, y), (new, _, truth) in draws(kind):
        model = clone(model).set_params(random_state=0).fit(X, y)
        real, doubt = 1 - model.score(new, truth), 1 - model.predict_proba(new).max(axis=1).mean()
        found.append((getattr(model, model._error_attribute), model.standard_error_, real, doubt))
    *errors, doubts = zip(*found, strict=True)
    assert_true_to(*errors)
    assert np.mean(doubts) == pytest.approx(np.mean(errors[2]), rel=0.3)


@pytest.mark.parametrize("kind", list(TABLES)[:-1])
def test_a_plain_elms_intervals_hold_fresh_rows(kind):
    model = ELMRegressor(100, random_state=0)
    held = [coverage(model.fit(X, y), new, truth) for (X, y, _), (new, truth, _) in draws(kind)]
    assert 0.86 < np.mean(held) < 0.95


@pytest.mark.parametrize("model", [AutoELMClassifier("fast"), AdditiveELMClassifier()], ids=name_of)
def test_wide_noise_is_not_taken_for_signal_by_the_error_the_threshold_or_the_probabilities(
    model, rng
):
    X, y = rng.normal(size=(1060, 60)), np.arange(1060) % 2
    model = clone(model).set_params(random_state=0, threshold="f1").fit(X[:60], y[:60])
    assert getattr(model, model._error_attribute) > 0.35
    assert log_loss(y[60:], model.predict_proba(X[60:])) < 0.75  # of log 2 at best
    assert f1_score(y[60:], model.predict(X[60:])) > 0.62  # of 2/3, by calling all positive


def test_a_stack_of_wide_noise_shrinks_to_the_mean(rng):
    found = []
    for _ in range(3):
        X, y = rng.normal(size=(1060, 30)), rng.normal(size=1060)
        model = AutoELMRegressor("fast", random_state=0).fit(X[:60], y[:60])
        found.append((model.score(X[60:], y[60:]), coverage(model, X[60:], y[60:])))
    assert (np.mean(found, axis=0) > [-0.1, 0.85]).all()
    assert f"± {model.standard_error_:.2g}, for new rows like these" in model.summary()


def test_the_standard_error_knows_copies_and_groups(rng):
    X, y, who = rng.normal(size=(600, 2)), rng.normal(size=600), np.arange(600) % 30
    model = AdditiveELMRegressor(n_interactions=0, random_state=0)
    exact = 1 / np.sqrt(2 * 600)  # for the root of a mean of 600 normal squares
    assert model.fit(X, y).standard_error_ == pytest.approx(exact, rel=0.2)
    assert model.fit(X.repeat(3, 0), y.repeat(3)).standard_error_ == pytest.approx(exact, rel=0.2)
    model.fit(X, y[who] + 0.01 * y, groups=who)
    assert model.standard_error_ == pytest.approx(exact * np.sqrt(20), rel=0.4)
    assert model.estimated_for_ == "new groups"


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.slow
def test_each_scores_standard_error_is_its_spread_over_fresh_tables(classes, rng):
    X = rng.normal(size=(40_100, 2))
    y = X[:, 0] + rng.normal(size=len(X))
    y = np.digitize(y, [0.7, -0.7][: classes - 1]) if classes else y
    model = (elmwood.ELMClassifier if classes else ELMRegressor)(10, random_state=0).fit(
        X[:100], y[:100]
    )
    found = [elmwood.evaluate(model, X[k::100], y[k::100]).scores for k in range(100, 200)]
    assert len(found[0]["standard_error"]) == (4 if classes else 3)
    for name in found[0]["standard_error"]:
        claimed = np.mean([each["standard_error"][name] for each in found])
        assert claimed == pytest.approx(np.std([each[name] for each in found]), rel=0.2), name


def test_heavy_tails_give_one_figure_whichever_rows_the_kernels_are_scored_on(rng, monkeypatch):
    monkeypatch.setattr(auto_rows, "_STACKING_ROWS", 300)
    X = rng.uniform(-1, 1, (1500, 3))
    noise = rng.normal(size=1500) * np.where(np.arange(1500) % 200, 0.1, 3)
    y = 3 * X.prod(axis=1) + noise
    for seed in range(2):
        model = AutoELMRegressor("fast", random_state=seed).fit(X, y)
        assert len(model.loo_indices_) <= 300
        assert 1 < model.loo_error_ / noise.std() < 1.25


def test_without_kernels_both_models_are_scored_on_every_row(rng):
    X = rng.uniform(size=(12_000, 1))
    y = X[:, 0] + rng.standard_t(2, 12_000)
    auto, additive = (e(random_state=0).fit(X, y) for e in (AutoELMRegressor, AdditiveELMRegressor))
    assert_allclose([auto.loo_error_, additive.cv_error_], (y - X[:, 0]).std(), rtol=0.003)


@pytest.mark.parametrize("model", [AutoELMClassifier("fast"), AdditiveELMClassifier()], ids=name_of)
def test_a_column_that_numbers_the_rows_changes_nothing_unless_it_tells(model, rng):
    table = pd.DataFrame({"year": np.arange(3000) // 1000, "x": rng.normal(size=3000)})
    y, numbered = (
        table.x + table.year / 2 + rng.normal(size=3000) > 0,
        table.assign(ref=range(3000)),
    )
    with_it, without = (
        clone(model).set_params(random_state=0).fit(X[:2000], y[:2000]).predict_proba(X[2000:])
        for X in (numbered, table)
    )
    assert_allclose(with_it, without, atol=0.01)
    y = np.sin(numbered.ref / 100) + rng.normal(0, 0.3, 3000) > 0
    fitted = clone(model).fit(numbered[::2], y[::2])
    assert roc_auc_score(y[1::2], fitted.predict_proba(numbered[1::2])[:, 1]) > 0.95
