"""Files on which a command could go wrong without a word."""

import numpy as np
import pandas as pd
import pytest

import elmwood


@pytest.mark.parametrize(
    ("name", "draw", "task"),
    [
        ("y", lambda rng: rng.poisson(0.8, 2000), "regression"),
        ("claims", lambda rng: rng.binomial(2, 0.1, 2000), "regression"),
        ("y", lambda rng: rng.integers(5, size=2000), "classification"),
        ("class", lambda rng: rng.poisson(0.8, 2000), "classification"),
    ],
)
def test_counts_are_told_from_classes(run, rng, name, draw, task):
    pd.DataFrame({"x": rng.normal(size=2000), name: draw(rng)}).to_csv("t.csv", index=False)
    assert run(f"fit t.csv -t {name} --model elm --neurons 5 --json").json["task"] == task


def test_a_target_that_may_be_either_is_refused(refusal, rng):
    y = rng.choice(3, 500, p=[0.85, 0.12, 0.03])
    pd.DataFrame({"x": rng.normal(size=500), "y": y}).to_csv("t.csv", index=False)
    assert "may be counts or classes" in refusal("fit t.csv -t y")


def test_a_forecast_from_rows_that_run_backwards_is_refused(refusal):
    days = pd.date_range("2024-01-01", periods=60)[::-1]
    pd.DataFrame({"day": days, "sales": np.arange(60)}).to_csv("t.csv", index=False)
    assert "Give --time 'day'" in refusal("forecast t.csv -t sales")


def test_advice_names_only_the_commands_own_flags(refusal):
    pd.DataFrame({"rate": ["ND", *np.arange(99) / 7]}).to_csv("t.csv", index=False)
    assert "--categorical" not in refusal("forecast t.csv -t rate")
    assert "--categorical" in refusal("embed t.csv")


def test_a_summary_escapes_control_codes(rng):
    table = {"a\x1b[2J": rng.normal(size=50)}
    assert "\x1b" not in elmwood.AdditiveELMRegressor().fit(table, table["a\x1b[2J"]).summary()
