import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import elmwood

FLAGS = "--target units --time day --series shop --horizon 7"


@pytest.fixture
def sales(run, rng):
    days = pd.date_range("2024-01-01", periods=207).repeat(2)
    units = np.tile([10, 100], 207) * (1 + (days.day_of_week > 4) + rng.normal(0, 0.02, 414))
    table = pd.DataFrame({"Day": days, "shop": ["007", "=1+1"] * 207, "units": units})
    table[:400].to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    table[400:].to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    return table


def test_the_table_has_the_user_s_names_and_the_next_days(run, sales):
    lines = (result := run(f"forecast t.csv {FLAGS} --interval 0.9 --plot f.png")).out.splitlines()
    assert lines[0] == "shop,Day,prediction,lower,upper"
    assert lines[1].startswith("007,2024-07-19,")
    assert lines[8].startswith("'=1+1,2024-07-19,")
    assert_allclose(
        result.table.prediction, sales[400:].sort_values(["shop", "Day"]).units, rtol=0.07
    )
    assert "a season of 7" in result.err
    assert Path("f.png").stat().st_size > 10_000


def test_a_backtest_beats_the_seasonal_naive_forecast(run, sales):
    scores = run(f"forecast t.csv {FLAGS} --backtest 6 --json -o all.csv --plot f.png").json
    assert scores["rows"] == len(table := pd.read_csv("all.csv")) == 84
    assert scores["mae"] == pytest.approx(abs(table.actual - table.prediction).mean())
    assert scores["mase"] < scores["baseline"]["mase"]
    assert "sMAPE" in run(f"forecast t.csv {FLAGS} --backtest 6").out


def test_a_saved_model_goes_on_from_new_rows(run, refusal, sales):
    run(f"forecast t.csv {FLAGS} --save m.elm")
    found = run("forecast new.csv --load m.elm --save m.elm --plot f.png").table
    assert found.Day[0] == "2024-07-26"
    assert elmwood.load("m.elm").predict()["Day"][0] == dt.date(2024, 7, 26)
    assert "2 series" in run("inspect m.elm").out
    assert "--horizon is 7" in refusal("forecast new.csv --load m.elm --horizon 3")
    assert "forecast --load" in refusal("predict m.elm new.csv")


def test_months_and_bare_values_are_continued(run):
    rows = (f"{2000 + k // 12}-{1 + k % 12:02},{k % 12}\n" for k in range(96))
    Path("t.csv").write_text("month,y\n" + "".join(rows))
    found = run("forecast t.csv --time month --horizon 2").table
    assert list(found.month) == ["2008-01-01", "2008-02-01"]
    assert_allclose(found.prediction, [0, 1], atol=0.05)
    assert list(run("forecast t.csv -t y --horizon 2").table.step) == [96, 97]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t units --time day", "--series"),
        ("--time day", "--target"),
        ("-t shop", "Only numbers"),
        (f"{FLAGS} --backtest 99", "Ask for fewer"),
        (f"{FLAGS} --backtest 2 --save m.elm", "Leave out --save"),
    ],
)
def test_misuse_is_named(run, sales, flags, message):
    assert message in run(f"forecast t.csv {flags}", 1).err


def test_odd_names_get_a_warning_and_stay_text_on_a_terminal(run, sales, monkeypatch):
    sales.replace({"007": "\x1b[2Jayr", "=1+1": "\x1b[2JAYR."}).to_csv("t.csv", index=False)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    result = run(f"forecast t.csv {FLAGS}")
    assert "count as separate series" in result.err
    assert "[2Jayr" in result.out
    assert "\x1b" not in result.out + result.err
