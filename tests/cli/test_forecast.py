import datetime as dt
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import elmwood
from elmwood._utils.files import one_at_a_time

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


@pytest.mark.parametrize("form", ["%Y%m", "%b-%y", "%YM%m", "%Y-%m-%d"])
def test_months_down_or_across_go_on_as_they_are_spelled(run, refusal, form):
    labels = pd.date_range("2015-01-01", periods=62, freq="MS").strftime(form)
    names = pd.Index(["007", "rent"], name="item")
    wide = pd.DataFrame(np.outer([1, 2], 100 + np.arange(62)), names, labels.rename("period"))
    wide.iloc[:, :60].to_csv("wide.csv")
    wide.iloc[:, :60].stack().rename("y")[::-1].to_csv("long.csv")
    for flags in ("wide.csv", "long.csv -t y --time period --series item"):
        lines = run(f"forecast {flags} --horizon 2 --save m.elm").out.splitlines()
        cells = sorted(line.split(",") for line in lines[1:])
        assert [each[:2] for each in cells] == sorted([n, t] for n in names for t in labels[60:])
        assert_allclose(sorted(float(each[2]) for each in cells), [160, 161, 320, 322], rtol=0.01)
    assert "--time 'period'" in refusal("forecast long.csv -t y --series item")


def test_a_sheet_of_months_updates_its_model(run):
    labels = pd.date_range("2015-01-01", periods=66, freq="MS").strftime("%b-%y")
    wide = pd.DataFrame([100.5 + np.arange(66)], pd.Index(["rent"], name="item"), labels)
    wide.iloc[:, :60].to_csv("old.csv")
    wide.to_csv("new.csv")
    run("forecast old.csv --save m.elm")
    assert list(run("forecast new.csv --load m.elm").table.period) == ["Jul-20"]


@pytest.mark.filterwarnings("ignore:Times with no row")
def test_a_question_about_absent_rows_names_the_flags_that_answer_it(run, refusal, sales, rng):
    sales[rng.random(len(sales)) < 0.6].assign(kind="k").to_csv("t.csv", index=False)
    assert "--absent zero" in refusal(f"forecast t.csv {FLAGS}")
    flags = "--absent zero --holidays US --static kind --quantiles 0.95 --plot f.svg"
    found = run(f"forecast t.csv {FLAGS} {flags} --plot-series 007").table
    assert (found["quantile_0.95"] > found.prediction).all()
    assert "shop 007" in (picture := Path("f.svg").read_text("utf-8"))
    assert "=1+1" not in picture
    assert "no series 'x'" in run(f"forecast t.csv {FLAGS} {flags} --plot-series x", 1).err


def test_later_times_with_no_offset_are_not_taken_for_utc(run, refusal):
    times = pd.date_range("2023-01-01", periods=488, freq="h", tz="America/New_York")
    table = pd.DataFrame({"t": times, "y": 1.0 * times.hour})
    table[:480].to_csv("old.csv", index=False)
    table[480:].to_csv("zoned.csv", index=False)
    table[480:].assign(t=times[480:].tz_localize(None)).to_csv("plain.csv", index=False)
    run("forecast old.csv --time t --save m.elm")
    assert list(run("forecast zoned.csv --load m.elm").table.t) == ["2023-01-21 13:00:00"]
    assert "no zone" in refusal("forecast plain.csv --load m.elm")


@pytest.mark.slow
def test_an_update_reads_the_model_only_once_the_one_before_has_saved_it(run, sales):
    run(f"forecast t.csv {FLAGS} --save m.elm")
    first, second = (sales[400:][sales.shop[400:] == name] for name in ("007", "=1+1"))
    second.to_csv("new.csv", index=False)
    line = "forecast new.csv --load m.elm --save m.elm"
    command = [sys.executable, "-m", "elmwood", *line.split()]
    with one_at_a_time(Path("m.elm"), print):
        other = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert b"Waiting" in other.stderr.readline()
        elmwood.save(elmwood.load("m.elm").update(first), "m.elm")
    other.communicate()
    assert elmwood.load("m.elm").predict()["Day"].min() == dt.date(2024, 7, 26)


def test_later_rows_need_static_columns_only_for_a_new_series(run, refusal, sales):
    sales[:400].assign(kind="k").to_csv("t.csv", index=False)
    run(f"forecast t.csv {FLAGS} --static kind --save m.elm")
    assert run("forecast new.csv --load m.elm").table.Day[0] == "2024-07-26"
    sales[400::2].assign(shop="new").to_csv("new.csv", index=False)
    assert "'new' needs its 'kind'" in refusal("forecast new.csv --load m.elm")


def test_a_later_file_s_dates_are_read_as_the_first_s_were(run, refusal):
    days = pd.date_range("2024-01-01", "2024-05-01").strftime("%d/%m/%Y")
    table = pd.DataFrame({"day": days, "y": np.arange(len(days)) % 7})
    table[:-1].to_csv("old.csv", index=False)
    table[-1:].to_csv("new.csv", index=False)
    run("forecast old.csv -t y --time day --save m.elm")
    assert run("forecast new.csv --load m.elm").table["day"].tolist() == ["2024-05-02"]
    assert "forecast --load" in refusal("fit --update m.elm new.csv")
    assert "up to 2024-04-30" in run("inspect m.elm").out
