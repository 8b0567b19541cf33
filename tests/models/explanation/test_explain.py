"""Explanations add up, and match Shapley values that are known or enumerated."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from catalogue import name_of, numeric_models, outputs, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmwood
from elmwood import (
    AdditiveELMClassifier,
    AdditiveELMRegressor,
    AutoELMClassifier,
    AutoELMRegressor,
    ELMRegressor,
    HiddenLayer,
    KernelELMRegressor,
    TableEncoder,
    explain,
)
from elmwood._core.functions.shapley import Players, shapley_values


def totals(why):
    return why.base_values + why.values.sum(axis=1)


@pytest.fixture
def shops(rng):
    n = 900
    table = pd.DataFrame(
        {
            "id": [f"r{k}" for k in range(n)],
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(1, 3, n)),
            "town": rng.choice(["Ayr", "Ely", "Rye"], n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D"),
            **{name: rng.uniform(-1, 1, n) for name in ("a", "b", "c", "noise")},
        }
    )
    sales = table["size"].fillna(2) + 2 * (table.town == "Ely") + 4 * table.a * table.b * table.c
    return table, sales.to_numpy() + 4 + rng.normal(0, 0.05, n)


def test_sampling_is_exact_for_pairs_and_near_the_enumeration_beyond(rng):
    X, baseline = rng.normal(size=(20, 4)), rng.normal(size=4)

    def enumerated(function):
        values = np.zeros(X.shape)
        for order in permutations(range(4)):
            rows = np.tile(baseline, (20, 1))
            for k in order:
                values[:, k] -= function(rows)[:, 0] / 24
                rows[:, k] = X[:, k]
                values[:, k] += function(rows)[:, 0] / 24
        return values

    def pairs(rows):
        return (np.sin(rows[:, 0]) * rows[:, 1] + rows[:, 2] ** 2 * rows[:, 3])[:, None]

    def triple(rows):
        return rows[:, :3].prod(axis=1, keepdims=True)

    once = Players(4, np.arange(4), rough=True)
    assert_allclose(shapley_values(pairs, X, baseline, once).values[..., 0], enumerated(pairs))
    found = shapley_values(triple, X, baseline, Players(4, np.arange(4))).values[..., 0]
    assert np.linalg.norm(found - enumerated(triple)) < 0.2 * np.linalg.norm(found)
    assert not found[:, 3].any()


def test_a_linear_model_s_parts_are_its_slopes_times_the_distances_from_the_mean(rng):
    X, slopes = rng.normal(5, 2, size=(100, 3)), np.array([2, -1, 0])
    model = KernelELMRegressor("linear", alpha=1e-7).fit(X, X @ slopes)
    assert_allclose(explain(model, X).values, (X - X.mean(axis=0)) * slopes, atol=1e-4)


def test_the_additive_model_s_parts_are_the_true_effects(rng):
    X = rng.uniform(-2, 2, (3000, 3))
    effects = np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] ** 2, 0 * X[:, 2]])
    y = effects.sum(axis=1) + rng.normal(0, 0.1, 3000)
    why = explain(AdditiveELMRegressor(random_state=0).fit(X, y), X)
    assert (why.values - (effects - effects.mean(axis=0))).std(axis=0).max() < 0.03


@pytest.mark.parametrize(
    "model",
    [
        AutoELMRegressor("fast", random_state=0),
        AdditiveELMRegressor(link="log", random_state=0),
        ELMRegressor(200, random_state=0),
        ELMRegressor(200, activation="tanh", random_state=0),
        KernelELMRegressor(),
    ],
    ids=name_of,
)
@pytest.mark.slow
def test_contributions_are_shaps_against_the_training_rows(model, rng, tmp_path):
    X = rng.uniform(-1, 1, (600, 3))
    model = clone(model).fit(X, 10 * np.exp(-2 * np.square(X).sum(axis=1)) + rng.uniform(size=600))
    why, exact = explain(model, X[:20]), np.zeros((20, 3))
    for order in permutations(range(3)):
        rows = np.tile(X, (20, 1, 1))
        for k in order:
            exact[:, k] -= model.predict(rows.reshape(-1, 3)).reshape(20, -1).mean(axis=1) / 6
            rows[..., k] = X[:20, k, None]
            exact[:, k] += model.predict(rows.reshape(-1, 3)).reshape(20, -1).mean(axis=1) / 6
    assert why.base_values[0] == pytest.approx(model.predict(X).mean(), rel=0.02)
    assert np.linalg.norm(why.values - exact) < 0.25 * np.linalg.norm(exact)
    elmwood.save(model, tmp_path / "m.elm")
    assert_allclose(explain(elmwood.load(tmp_path / "m.elm"), X[:20]).values, why.values)


PREDICTORS = [each for each in numeric_models() if hasattr(each, "predict")]


@pytest.mark.parametrize("model", PREDICTORS, ids=name_of)
def test_every_predictor_s_parts_add_up_to_its_output(model, blobs):
    X, y = blobs
    model = clone(model).fit(X, targets_for(model, X, y))
    why = explain(model, X[:9])
    if hasattr(model, "predict_proba"):
        assert_allclose(softmax(totals(why), axis=1), model.predict_proba(X[:9]), atol=1e-6)
    else:
        assert_allclose(totals(why), outputs(model, X[:9]), atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize(
    "model",
    [
        AutoELMRegressor(random_state=0),
        AutoELMRegressor(store_rows=False, random_state=0),
        AdditiveELMRegressor(link="log", random_state=0),
        make_pipeline(TableEncoder(), ELMRegressor(100, random_state=0)),
        AutoELMClassifier(random_state=0),
        AdditiveELMClassifier(random_state=0),
    ],
    ids=name_of,
)
def test_raw_columns_get_one_part_each_whatever_their_cells(model, shops):
    table, sales = shops
    classes = hasattr(model, "predict_proba")
    model = clone(model).fit(table, sales > 6.5 if classes else sales)
    rows = table[:30].assign(town=["Oz", None, "Ely"] * 10)
    why = explain(model, rows)
    assert why.feature_names == list(table)
    assert not why.values[:, 0].any()
    assert why.values[2::3, 2].mean() > max(0, why.values[::3, 2].mean())
    if classes:
        assert_allclose(expit(totals(why)), model.predict_proba(rows)[:, 1], atol=1e-6)
    else:
        assert_allclose(totals(why), model.predict(rows), atol=1e-6)
    alone = explain(model, rows.iloc[7].to_dict())
    assert_allclose(alone.values[0], why.values[7], atol=1e-4)
    assert_array_equal(explain(model, rows).values, why.values)


@pytest.mark.slow
def test_importances_rank_columns_as_permutation_does(shops):
    table, sales = shops
    model = AutoELMRegressor(random_state=0).fit(table[:700], sales[:700])
    lost = permutation_importance(model, table[700:], sales[700:], n_repeats=2, random_state=0)
    shares = explain(model, table).importances
    assert next(iter(shares)) == table.columns[lost.importances_mean.argmax()] == "town"
    assert min(shares[name] for name in "abc") > 5 * max(shares["noise"], shares["day"])
    assert_allclose(model.feature_importances_, [shares[name] for name in table], atol=0.06)


def test_what_cannot_be_explained_is_named(wave):
    with pytest.raises(ValueError, match="StandardScaler is not one"):
        explain(make_pipeline(StandardScaler(), ELMRegressor(5)).fit(*wave), wave[0])
    with pytest.raises(ValueError, match="HiddenLayer predicts nothing"):
        explain(HiddenLayer(5).fit(wave[0]), wave[0])


def test_a_notebook_shows_the_summary_as_text(wave):
    table = pd.DataFrame({"<b>$x$": wave[0][:, 0]})
    model = AdditiveELMRegressor()
    assert "Main columns" not in model._repr_mimebundle_()["text/plain"]
    shown = model.fit(table, wave[1])._repr_mimebundle_()
    assert shown["text/plain"] == model.summary()
    assert "&lt;b&gt;$x$" in shown["text/html"]
    assert "<b>" not in shown["text/html"]
