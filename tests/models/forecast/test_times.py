"""Time as people write it: labels, sheets, order lines, opening hours and absent rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import elmwood
from elmwood import ELMForecaster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def forecaster(horizon, **options):
    return ELMForecaster(horizon, n_neurons=10, random_state=0, **options)


MONTHS = pd.period_range("2019-11", periods=65, freq="M")
QUARTERS = pd.period_range("2009Q3", periods=65, freq="Q")
WEEKS = pd.date_range("2019-10-21", periods=65, freq="7D")  # to beyond a week 53


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS,
        MONTHS.year * 100 + MONTHS.month,
        MONTHS.strftime("%b-%y"),
        MONTHS.strftime("%YM%m"),
        QUARTERS.astype(str),
        QUARTERS.strftime("Q%q %Y"),
        WEEKS.strftime("%G-W%V"),
    ],
    ids=lambda labels: str(labels[0]),
)
def test_periods_go_on_as_they_are_spelled_even_from_newest_first(labels, tmp_path):
    table = pd.DataFrame({"when": labels, "y": 100 + 2.0 * np.arange(65)})
    elmwood.save(forecaster(3).fit(table[:62][::-1]), tmp_path / "m.elm")
    found = elmwood.load(tmp_path / "m.elm").predict()
    assert list(found.when) == list(labels[62:])
    assert_allclose(found.prediction, table.y[62:], rtol=0.01)


def test_a_column_for_each_month_gives_what_a_row_for_each_does(rng):
    names = pd.Index(["bread", "rent"], name="item")
    wide = pd.DataFrame(rng.normal(50, 2, (2, 65)), names, MONTHS.strftime("%b-%y"))
    long = wide.rename_axis(columns="period").stack().rename("value").reset_index()
    expected = forecaster(2, series="item", time="period").fit(long).predict()
    pd.testing.assert_frame_equal(forecaster(2).fit(wide).predict(), expected)


def test_order_lines_give_what_their_daily_totals_do(rng):
    days = pd.date_range("2024-01-01", periods=300)
    sold = np.r_[1, rng.poisson(0.8, 298), 1]
    moments = days.repeat(sold) + pd.to_timedelta(rng.integers(86_400, size=sold.sum()), "s")
    expected = forecaster(7).fit(pd.DataFrame({"t": days, "units": sold})).predict()
    by_day = forecaster(7).fit(pd.DataFrame({"t": days.repeat(sold), "units": 1}))
    by_moment = forecaster(7, repeats="sum").fit(pd.DataFrame({"t": moments, "units": 1}))
    for model in (by_day, by_moment):
        assert list(model.predict().t) == list(expected.t)
        assert_allclose(model.predict().prediction, expected.prediction)


def test_many_absent_rows_of_amounts_are_asked_about(rng):
    table = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=600), "y": 40.5})
    table = table[rng.random(600) < 0.5]
    with pytest.raises(ValueError, match=r'absent="zero".*absent="fill"'):
        forecaster(7).fit(table)
    for absent, mean in (("zero", 20.25), ("fill", 40.5)):
        found = forecaster(7, absent=absent).fit(table).predict()
        assert found.prediction.mean() == pytest.approx(mean, rel=0.2)


@pytest.mark.parametrize(
    ("spacing", "is_open"),
    [
        ("D", lambda t: t.day_of_week < 6),
        ("D", lambda t: ~t.day_of_week.isin([4, 5])),
        ("h", lambda t: (t.hour >= 9) & (t.hour < 17)),
    ],
)
def test_closed_times_get_no_forecast(spacing, is_open, rng):
    times = pd.date_range("2023-01-02", periods=900, freq=spacing)
    times = times[is_open(times)]
    law = 100 + 40 * ((times.day_of_week == 3) if spacing == "D" else (times.hour == 12))
    table = pd.DataFrame({"t": times, "y": law + rng.normal(size=len(law))})
    found = forecaster(12).fit(table[:-12]).predict()
    assert list(found.t) == list(times[-12:])
    assert_allclose(found.prediction, law[-12:], atol=3)


def test_later_times_with_no_zone_are_in_that_of_training():
    times = pd.date_range("2023-01-01", periods=488, freq="h", tz="America/New_York")
    table = pd.DataFrame({"t": times, "y": 1.0 * times.hour})
    later = table[480:].assign(t=times[480:].tz_localize(None))
    found = forecaster(2).fit(table[:480]).update(later).predict()
    assert list(found.t.dt.hour) == [8, 9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holidays": "Atlantis"}, "code of a country"),
        ({"holidays": "US"}, "needs dates"),
        ({"absent": "none"}, "absent"),
        ({"static": "size"}, "series must be given"),
        ({"static": "size", "series": "shop"}, "'a' has more than one 'size'"),
    ],
)
def test_misuse_is_named(options, message):
    table = pl.DataFrame({"t": range(30), "shop": "a", "size": range(30), "y": 1.0})
    with pytest.raises(ValueError, match=message):
        forecaster(2, time="t", target="y", **options).fit(table)
