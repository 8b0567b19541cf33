"""The tables are the whole model, and their bands hold the true effects."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import elmwood
from elmwood import AdditiveELMClassifier, AdditiveELMRegressor

CURVES = {
    "wave": lambda x: np.sin(3 * x),
    "line": lambda x: 0.3 * x,
    "faint": lambda x: 0.15 * x**2,
    "step": lambda x: 0.6 * (x > 0.3),
}


def test_a_prediction_can_be_worked_out_from_the_tables(rng, tmp_path):
    X = pd.DataFrame(
        {"weight": rng.uniform(0, 3, 2000), "zone": rng.choice(["a", "b", None], 2000)}
    )
    X["years"] = rng.uniform(0.5, 1, 2000)
    y = rng.poisson(X.years * np.exp(1 + X.weight * np.where(X.zone == "a", 0.7, -0.2)))
    elmwood.save(
        AdditiveELMRegressor(exposure="years", random_state=0).fit(X, y), tmp_path / "m.elm"
    )
    model = elmwood.load(tmp_path / "m.elm")
    tables = model.tables()
    assert list(tables) == ["(intercept)", "weight", "zone", "zone × weight"]
    assert "Pairs: zone × weight" in model.summary()
    curve, pair, levels = (
        tables["weight"],
        tables["zone × weight"],
        tables["zone"].set_index("zone"),
    )
    for cell, name in (("a", "a"), (None, "(missing)")):
        line = pair[pair.zone == name]
        score = sum(np.interp(1.3, each.weight_, each.effect) for each in (curve, line))
        rate = np.exp(score) * levels.factor[name] * tables["(intercept)"].factor[0]
        assert_allclose(
            model.predict({"weight": 1.3, "zone": cell, "years": 2}), 2 * rate, rtol=1e-6
        )
    assert_allclose([each.weight.sum() for each in tables.values()], X.years.sum())
    assert_allclose(levels.weight["a"], X.years[X.zone == "a"].sum())


def test_dates_flags_crosses_and_classes_are_shown_as_the_table_has_them(rng):
    days = np.datetime64("2022-01-01") + rng.integers(800, size=3000).astype("m8[D]")
    X = pl.DataFrame({"day": days, "new": rng.random(3000) < 0.5})
    a, b = rng.integers(20, size=(2, 3000))
    X = X.with_columns(shop=np.char.add("s", a.astype(str)), item=np.char.add("i", b.astype(str)))
    y = (
        (X["day"].dt.weekday().to_numpy() == 7)
        + 1 * X["new"].to_numpy()
        + 3 * rng.random((20, 20))[a, b]
    )
    tables = AdditiveELMRegressor(link="identity", random_state=0).fit(X, y).tables()
    assert tables["day (weekday)"].sort("effect")[-1, 0] == "Sunday"
    assert tables["new"]["new"].to_list() == [False, True]
    cross = next(table for name, table in tables.items() if name in ("shop × item", "item × shop"))
    assert cross.row(-1)[:2] == ("(other)", "(other)")
    classes = AdditiveELMClassifier(0, random_state=0).fit(X[:600], np.digitize(y[:600], [1.5, 3]))
    assert classes.tables()["new"]["class"].to_list() == ["0", "0", "1", "1", "2", "2"]


def test_a_levels_standard_error_is_that_of_its_mean(rng):
    zones = np.repeat(["a", "b"], 2000)
    y = 5.0 * (zones == "a") + rng.normal(0, 2, 4000)
    tables = AdditiveELMRegressor(random_state=0).fit({"zone": zones}, y).tables()
    assert_allclose(tables["zone"]["standard_error"][:2], 2 / 4000**0.5, rtol=0.05)


@pytest.mark.parametrize("task", ["amounts", "counts", "classes"])
def test_the_bands_hold_the_true_effects(task):
    held = []
    for rng in map(np.random.default_rng, range(6)):
        X = pd.DataFrame({name: rng.uniform(-1, 1, 1500) for name in CURVES})
        scores, codes, effects = (
            sum(f(X[n]) for n, f in CURVES.items()),
            rng.integers(30, size=1500),
            rng.normal(0, 0.3, 30),
        )
        X["zone"], scores = pd.Categorical(codes), scores + effects[codes]
        if task == "classes":
            model = AdditiveELMClassifier(random_state=0).fit(X, rng.random(1500) < expit(scores))
        elif task == "counts":
            model = AdditiveELMRegressor(loss="poisson", random_state=0).fit(
                X, rng.poisson(np.exp(scores))
            )
        else:
            model = AdditiveELMRegressor(random_state=0).fit(X, scores + rng.normal(size=1500))
        tables = model.tables()
        truths = {n: f(tables[n][n]) - f(X[n]).mean() for n, f in CURVES.items() if n in tables}
        truths["zone"] = effects[tables["zone"].zone[:30].astype(int)] - effects[codes].mean()
        for name, truth in truths.items():
            table = tables[name][: len(truth)]
            held.append(np.mean(abs(table.effect - truth) <= 1.96 * table.standard_error))
    assert 0.9 <= np.mean(held) < 0.995
