"""Forecasts of series whose law is known, of awkward calendars, and never from the future."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import elmwood
from elmwood import ELMForecaster

pytestmark = pytest.mark.filterwarnings("ignore:.*blend of naive ones")


def forecaster(horizon, **options):
    return ELMForecaster(horizon, random_state=0, **options)


def weekly(n, rng, noise=0.5):
    return 50 + 0.05 * np.arange(n) + 8 * (np.arange(n) % 7 > 4) + rng.normal(0, noise, n)


@pytest.fixture
def shops(rng):
    """Three series of unlike size and length, which end together."""
    days = pd.date_range("2022-01-03", periods=400)
    parts = [
        pd.DataFrame({"shop": name, "day": days, "sales": size * weekly(400, rng)})[start:]
        for name, size, start in (("a", 1, 0), ("b", 1000, 100), ("c", 0.001, 250))
    ]
    return pd.concat(parts, ignore_index=True)


ROLES = {"time": "day", "series": "shop", "target": "sales"}


def test_an_autoregression_is_forecast_about_as_well_as_by_its_law(rng):
    y = lfilter([1], [1, -0.8], rng.normal(size=6000))
    found = forecaster(4, n_neurons=50).backtest(y, 500)
    spreads = np.sqrt(np.cumsum(0.64 ** np.arange(4)))
    assert found["season"] == 1
    assert found["mae"] == pytest.approx(np.sqrt(2 / np.pi) * spreads.mean(), rel=0.05)
    assert found["coverage"] == pytest.approx(0.9, abs=0.03)
    widths = np.diff(forecaster(4, n_neurons=50).fit(y).predict_interval())[:, 0]
    assert widths[3] / widths[0] == pytest.approx(spreads[3], rel=0.15)


def test_a_chaotic_map_needs_the_hidden_neurons():
    y = [0.3]
    for _ in range(1500):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    assert forecaster(1).backtest(y, 100)["mae"] < 0.1 * np.std(y)  # a line gives 0.7


def test_unlike_series_continue_their_trend_and_season_in_any_order(shops, rng):
    model = forecaster(14, **ROLES).fit(shops.sample(frac=1, random_state=0))
    found = model.predict().sort_values(["shop", "day"])
    assert (model.season_, list(found)) == (7, ["shop", "day", "prediction"])
    assert list(found.day) == list(pd.date_range("2023-02-07", periods=14)) * 3
    assert_allclose(
        found.prediction, np.outer([1, 1000, 0.001], weekly(414, rng, 0)[400:]).ravel(), rtol=0.015
    )
    alone = model.predict(shops[shops.shop == "b"])
    assert_allclose(alone.prediction, found.prediction[14:28], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Missing values")
def test_no_forecast_or_backtest_sees_the_future(shops):
    shops.loc[shops.day.between("2023-01-20", "2023-01-25"), "sales"] = np.nan  # across an origin
    changed = shops.assign(sales=shops.sales.where(shops.day < "2023-01-24", -7 * shops.sales))
    before, after = (
        forecaster(7, **ROLES).backtest(each, 5)["forecasts"] for each in (shops, changed)
    )
    made_earlier, columns = (
        before.day < "2023-01-31",
        ["prediction", "lower", "upper", "seasonal_naive"],
    )
    assert_array_equal(before[made_earlier][columns], after[made_earlier][columns])
    assert (before.prediction != after.prediction)[~made_earlier].all()
    plain = forecaster(7, **ROLES).fit(shops[shops.day < "2023-01-03"]).predict()
    assert_allclose(before[before.day < "2023-01-10"].prediction, plain.prediction, rtol=1e-6)


def test_a_backtest_s_scores_follow_their_definitions(rng):
    found = forecaster(5).backtest(y := weekly(200, rng), 4)
    table, scale = found["forecasts"], abs(y[7:180] - y[:173]).mean()
    assert_array_equal(table["actual"], y[180:])
    assert_array_equal(table["seasonal_naive"], y[173:193])
    errors = abs((forecast := table["prediction"].to_numpy()) - y[180:])
    assert found["mase"] == pytest.approx(errors.mean() / scale)
    assert found["smape"] == pytest.approx(200 * np.mean(errors / (forecast + y[180:])))
    assert found["baseline"]["mae"] == pytest.approx(abs(y[180:] - y[173:193]).mean())


def test_a_column_known_in_advance_is_used_and_asked_for(rng):
    offer = rng.choice(["none", "half price"], 605, p=[0.8, 0.2])
    y = 20 + 15 * (offer != "none") + rng.normal(0, 0.3, 605)
    table = pl.DataFrame({"t": range(605), "offer": offer, "y": y})
    model = forecaster(5, time="t", known="offer").fit(table[:600])
    assert_allclose(model.predict(future=table[600:].drop("y"))["prediction"], y[600:], atol=1.5)
    blank = table.with_columns(pl.when(pl.col("t") < 600).then("y"))
    assert_allclose(model.predict(blank)["prediction"], y[600:], atol=1.5)
    with pytest.raises(ValueError, match=r"needs 'offer'.*no row for 600"):
        model.predict()


def test_a_saved_model_takes_new_values_and_new_series(shops, tmp_path):
    is_old = (shops.day < "2023-01-20") & (shops.shop != "c")
    model = forecaster(7, **ROLES).fit(
        shops[is_old].assign(sales=lambda t: t.sales.where(t.day != "2023-01-19", 0))
    )
    elmwood.save(model, tmp_path / "m.elm")
    loaded = elmwood.load(tmp_path / "m.elm")
    pd.testing.assert_frame_equal(loaded.predict_interval(), model.predict_interval())
    loaded.update(shops[~is_old | (shops.day == "2023-01-19")])  # which corrects that day
    pd.testing.assert_frame_equal(loaded.predict(), model.predict(shops))


def test_an_array_is_updated_at_its_end_and_only_its_tail_is_kept(rng):
    model = forecaster(3, n_neurons=20).fit((y := weekly(4000, rng))[:3990])
    assert_allclose(model.update(y[3990:]).predict(), model.predict(list(y)))
    assert model.predict_interval().shape == (3, 2)
    assert len(model._state.panel.values) < 3000


@pytest.mark.parametrize(
    ("start", "spacing", "zone"),
    [
        ("2019-01-31", "ME", None),
        ("2019-01-01", "MS", None),
        ("2001-03-31", "QE", None),
        ("1950-01-01", "YS", None),
        ("2024-01-02", "B", None),
        ("2024-01-07", "W", None),
        ("2024-01-07", "28D", None),
        ("2024-01-01 09:00", "15min", None),
        ("2024-01-28", "D", "Europe/London"),
        ("2024-10-24 12:00", "h", "Europe/London"),
    ],
)
def test_the_times_go_on_as_the_calendar_does(start, spacing, zone, rng):
    times = pd.date_range(start, periods=66, freq=spacing, tz=zone)
    table = pd.DataFrame({"at": times, "y": rng.normal(size=66)})[:60]
    assert list(forecaster(6, time="at").fit(table).predict()["at"]) == list(times[60:])


def test_polars_dates_and_whole_numbers_keep_their_type(rng):
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 1, 31), eager=True)
    table = pl.DataFrame({"day": days, "year": range(1800, 1955, 5), "y": rng.normal(size=31)})
    assert forecaster(1, time="day", target="y").fit(table).predict()["day"][0] == dt.date(
        2024, 2, 1
    )
    assert forecaster(2, time="year", target="y").fit(table).predict()["year"].to_list() == [
        1955,
        1960,
    ]


def test_clock_changes_and_gaps_are_mended_with_a_note(rng):
    hours = pd.date_range("2023-10-01", "2024-04-15", freq="h", tz="Europe/London").tz_localize(
        None
    )
    table = pd.DataFrame({"at": hours, "y": 9 + np.sin(hours.hour * np.pi / 12)})
    with pytest.warns(UserWarning, match="averaged|filled") as said:
        found = forecaster(24, time="at", n_neurons=20).fit(table).predict()
    assert [str(each.message)[-10:] for each in said] == ["at 1 time."] * 2
    assert_allclose(found.prediction, 9 + np.sin(found["at"].dt.hour * np.pi / 12), atol=0.01)


@pytest.mark.parametrize("n", [1, 2, 5, 30, 300])
@pytest.mark.parametrize("value", [0.0, -3.0, 1e100])
def test_a_constant_stays(n, value):
    assert_allclose(forecaster(4).fit([value] * n).predict(), value, rtol=1e-6, atol=1e-50)


def beside_noise(rng, others):
    """Ten series of standard normal noise about 10, and ten more times `others`."""
    values = rng.normal(10, 1, (20, 300)) * np.repeat([np.ones(300), others], 10, axis=0)
    shop, day = np.indices(values.shape).reshape(2, -1)
    table = pd.DataFrame({"shop": shop, "day": day, "sales": values.ravel()})
    return forecaster(2, n_neurons=20, **ROLES).fit(table)


@pytest.mark.parametrize(
    "selling", [range(0), range(150), range(295, 300)], ids=["never", "ended", "just begun"]
)
def test_series_at_rest_leave_the_others_intervals_as_their_law_has_them(rng, selling):
    found = beside_noise(rng, np.isin(np.arange(300), selling)).predict_interval(coverage=0.8)
    widths = (found.upper - found.lower)[found.shop < 10]
    assert widths.mean() == pytest.approx(2 * norm.ppf(0.9), rel=0.15)


def test_a_constant_start_is_not_counted_as_values_to_learn_from():
    with pytest.warns(UserWarning, match="at most 4 a series, without their constant starts"):
        model = forecaster(4).fit([0] * 300 + [5, 6, 4])
    with pytest.raises(ValueError, match="too short to give intervals"):
        model.predict_interval()


@pytest.mark.parametrize("n", [12, 40, 400])
def test_a_line_goes_on_through_zero_unless_it_never_was_negative(n):
    assert_allclose(forecaster(6).fit(-np.arange(n)).predict(), -np.arange(n, n + 6), atol=0.6)
    assert forecaster(6).fit(np.arange(n)[::-1]).predict_interval().min() == 0


def test_a_series_shorter_than_the_lags_is_named_and_forecast(shops):
    table = pd.concat([shops, shops[:3].assign(shop="new")])
    with pytest.warns(UserWarning, match="Series 'new' had fewer values"):
        found = forecaster(7, **ROLES).fit(table).predict()
    assert_allclose(found.prediction[-7:], 50, rtol=0.2)


def spoilt(shops):
    day, first = shops.day, shops.index == 500
    yield "Series 'b' has no 'day' in row 500", shops.assign(day=day.mask(first))
    yield "Series 'b' is not regular.*1901", shops.assign(day=day.mask(first, pd.Timestamp("1901")))
    yield "Series 'b' holds inf", shops.assign(sales=shops.sales.mask(first, np.inf))
    yield "Series 'c' has no values", shops.assign(sales=shops.sales.mask(shops.shop == "c"))
    yield "Series 'x' has several values", shops.assign(shop="x")
    yield "names no series in row 500", shops.assign(shop=shops.shop.mask(first))
    yield "Only numbers", shops.assign(sales="many")
    yield "dates or whole numbers", shops.assign(day=0.5)
    yield "'sales'", shops.drop(columns="sales")
    yield "no rows", shops[:0]


def test_bad_tables_are_named_and_change_nothing(shops):
    model = forecaster(2, **ROLES).fit(shops)
    before = model.predict()
    for message, table in spoilt(shops):
        with pytest.raises(ValueError, match=message):
            model.fit(table)
    pd.testing.assert_frame_equal(model.predict(), before)
    with pytest.raises(NotFittedError):
        clone(model).predict()
    with pytest.raises(ValueError, match="leaves nothing to learn"):
        model.backtest(shops, 200)
    with pytest.raises(ValueError, match="horizon is limited"):
        forecaster(10**9).fit([1, 2, 3])
    with pytest.raises(ValueError, match="forecaster reads a history"):
        elmwood.to_onnx(model)


def test_the_only_dates_order_the_rows_unasked(shops):
    table = shops[shops.shop == "a"].drop(columns="shop")
    expected, shuffled = forecaster(3, time="day").fit(table).predict(), table[::-1]
    for given in (shuffled, shuffled.set_index("day")):
        pd.testing.assert_frame_equal(forecaster(3).fit(given).predict(), expected)


def test_empty_rows_at_the_end_are_not_passed_over_silently():
    with pytest.warns(UserWarning, match="covers empty rows at 2 times"):
        found = forecaster(3).fit([*range(50), np.nan, np.nan]).predict()
    assert_allclose(found, [50, 51, 52], atol=0.01)


def test_the_thirtieth_of_each_month_becomes_the_last_of_february(rng):
    days = [pd.Timestamp("2015-01-30") + pd.DateOffset(months=k) for k in range(63)]
    table = pd.DataFrame({"day": days[:60], "y": rng.normal(size=60)})
    assert list(forecaster(3).fit(table).predict().day) == days[60:]


@pytest.mark.parametrize("spacing", ["h", "B", "MS"])
def test_times_at_a_fixed_offset_go_on(spacing, rng, tmp_path):
    times = pd.date_range("2020-01-01", periods=62, freq=spacing, tz="+01:00")
    frame = pd.DataFrame({"day": times[:60], "y": weekly(60, rng)})
    elmwood.save(forecaster(2).fit(frame), tmp_path / "model.elm")
    assert elmwood.load(tmp_path / "model.elm").predict()["day"].tolist() == times[60:].tolist()
    with pytest.raises(ValueError, match="no standard name"):
        forecaster(2).fit(frame.assign(day=frame["day"].dt.tz_convert("+05:30")))


def test_a_new_series_is_named_as_the_others_are(rng):
    def named(name):
        return pl.DataFrame({"shop": [name] * 30, "y": weekly(30, rng)})

    model = forecaster(1, series="shop")
    assert model.fit(named("a")).update(named(7)).predict()["shop"].to_list() == ["a", "7"]
    assert model.fit(named(1)).update(named("-7")).predict()["shop"].to_list() == [1, -7]
    with pytest.raises(ValueError, match="Give 'a' a number too"):
        model.update(named("a"))
