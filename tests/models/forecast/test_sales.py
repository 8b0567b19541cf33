"""Holidays, spikes, short series and rare sales, against the laws that made them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import poisson
from sklearn.metrics import mean_pinball_loss

import elmwood
from elmwood import ELMForecaster
from elmwood._models.forecast.local import local_forecasts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def forecaster(horizon, **options):
    return ELMForecaster(horizon, n_neurons=10, random_state=0, **options)


def panel(values, **columns):
    item, t = np.indices(values.shape).reshape(2, -1)
    others = {name: np.broadcast_to(each, values.shape).ravel() for name, each in columns.items()}
    return pd.DataFrame({"item": item, "t": t, "y": values.ravel(), **others})


ROLES = {"series": "item", "time": "t", "target": "y"}


def test_christmas_eve_is_learnt_from_three_years(rng):
    days = pd.date_range("2020-06-01", "2023-12-28")
    law = 100 * np.where((days.month == 12) & (days.day == 24), 3, 1)
    table = pd.DataFrame({"t": days, "y": law * rng.normal(1, 0.03, len(days))})
    assert_allclose(forecaster(10).fit(table[:-10]).predict().prediction, law[-10:], rtol=0.1)


def test_a_holiday_that_moves_is_placed_by_its_country_s_calendar(rng, tmp_path):
    days = pd.date_range("2020-06-01", "2024-04-04")
    good_fridays = pd.to_datetime(["2021-04-02", "2022-04-15", "2023-04-07", "2024-03-29"])
    law = 100 * np.where(days.isin(good_fridays), 0.3, 1)
    table = pd.DataFrame({"t": days, "y": law * rng.normal(1, 0.03, len(days))})
    elmwood.save(forecaster(10, holidays="DE").fit(table[:-10]), tmp_path / "m.elm")
    assert_allclose(elmwood.load(tmp_path / "m.elm").predict().prediction, law[-10:], rtol=0.1)


@pytest.mark.parametrize("place", [-1, -3, -60])
def test_a_spike_moves_neither_the_forecast_nor_its_interval(place, rng):
    y = 100 + 30 * (np.arange(300) % 7 > 4) + rng.normal(size=300)
    expected = forecaster(7).fit(y).predict_interval()
    y[place] = 9999
    assert_allclose(forecaster(7).fit(y).predict_interval(), expected, atol=2)


def test_rare_sales_add_up_to_the_demand_and_have_poisson_s_quantiles(rng):
    rates = rng.uniform(0.1, 1, (100, 1))
    model = forecaster(4, **ROLES).fit(panel(rng.poisson(rates, (100, 120))))
    found = model.predict_quantiles(quantiles=[0.95])
    assert found.prediction.sum() == pytest.approx(4 * rates.sum(), rel=0.07)
    right = poisson.ppf(0.95, rates).repeat(4)
    assert abs(found["quantile_0.95"] - right).max() <= 1
    assert (found["quantile_0.95"] == right).mean() > 0.65


def test_short_series_learn_their_kind_s_answer_to_an_offer_from_one_another(rng):
    is_brand, offer = np.arange(200)[:, None] % 2, rng.random((200, 20)) < 0.2
    law = rng.uniform(20, 60, (200, 1)) * (1 + offer * (0.3 + 1.5 * is_brand))
    table = panel(rng.poisson(law), offer=offer, kind=np.where(is_brand, "brand", "own"))
    model = forecaster(8, known="offer", static="kind", **ROLES).fit(table[table.t < 12])
    found = model.predict(future=table[table.t >= 12]).prediction.to_numpy().reshape(200, 8)
    for kind in (0, 1):
        cells = offer[:, 12:] & (is_brand == kind)
        assert found[cells].sum() == pytest.approx(law[:, 12:][cells].sum(), rel=0.12)


@pytest.mark.parametrize("size", [0.5, 200])  # forecast by their means, and by their medians
def test_nothing_that_is_learnt_from_a_business_sees_the_future(size, rng):
    days = pd.date_range("2021-01-01", periods=800)
    offer = rng.random((3, 800)) < 0.1
    law = size * (1 + 0.2 * offer) * np.where(days.day == 1, 3 if size < 1 else 1.5, 1)
    table = panel(rng.poisson(law), offer=offer, kind=np.array([["a"], ["b"], ["a"]]))
    table = table.assign(t=days[table.t])
    table.loc[table.t == days[-15], "y"] *= 900  # a spike, just before an origin
    changed = table.assign(y=table.y.where(table.t < days[-14], 900 * table.y + 5))
    model = forecaster(7, known="offer", static="kind", holidays="US", **ROLES)
    before, after = (
        model.backtest(each, 3, quantiles=[0.95])["forecasts"].drop(columns="actual")
        for each in (table, changed)
    )
    made_earlier = before.t < days[-7]
    assert_array_equal(before[made_earlier], after[made_earlier])
    assert (before.seasonal_naive != after.seasonal_naive)[~made_earlier].all()


def test_a_backtest_s_bias_and_pinball_loss_follow_their_definitions(rng):
    found = forecaster(5).backtest(rng.gamma(9, 1, 300), 6, quantiles=[0.2, 0.9])
    table = found["forecasts"]
    losses = [
        mean_pinball_loss(table["actual"], table[f"quantile_{q}"], alpha=q) for q in (0.2, 0.9)
    ]
    assert found["pinball_loss"] == pytest.approx(np.mean(losses))
    assert found["bias"] == pytest.approx(table["prediction"].sum() / table["actual"].sum() - 1)


def test_theta_goes_on_at_half_a_line_s_slope():
    line = np.r_[np.full(10, np.nan), 50 + 2.0 * np.arange(60)][None]
    found = local_forecasts(line, 1, 3)
    assert_allclose(found["level"], 168, rtol=1e-6)
    assert_allclose(found["theta"], [[169, 170, 171]], rtol=1e-6)


def test_a_short_series_among_long_ones_gets_intervals_as_wide_as_it_needs(rng):
    walks = rng.normal(size=(800, 150)).cumsum(axis=1)
    table = panel(walks)
    table = table[(table.item < 400) | (table.t >= 130)]
    found = forecaster(3, **ROLES).fit(table[table.t < 147]).predict_interval().merge(table)
    held = found.y.between(found.lower, found.upper).groupby(found.item < 400).mean()
    assert held.between(0.84, 0.96).all()


def order_lines(rng, n_days=120):
    """Three items' lines, of one unit each and about four a day."""
    counts = rng.poisson(4, (3, n_days))
    item, day = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), axis=1)
    days = np.datetime64("2024-01-01") + day.astype("m8[D]")
    return pd.DataFrame({"item": item, "t": days, "y": 1})


def test_an_update_after_a_long_silence_is_refused_unless_a_zero_confirms_it(rng):
    model = forecaster(3, **ROLES).fit(order_lines(rng))
    before, late = model.predict(), pd.DataFrame({"item": [0], "t": ["2024-05-20"], "y": [2]})
    with pytest.raises(ValueError, match=r"between 2024-04-29 and 2024-05-20.*0 at 2024-05-19"):
        model.update(late)
    pd.testing.assert_frame_equal(model.predict(), before)
    model.update(pd.concat([late, late.assign(t="2024-05-19", y=0)]))
    assert str(model.predict().t[0].date()) == "2024-05-21"


def test_late_lines_do_not_replace_a_day_s_total_but_whole_days_correct_it(rng):
    lines = order_lines(rng)
    model, late = forecaster(3, **ROLES).fit(lines), lines[-1:].assign(y=50)
    with pytest.raises(ValueError, match=r"already has a total of \d+ at 2024-04-29.* give 50"):
        model.update(late)
    model.update(pd.concat([lines[lines.t > "2024-04-24"], late]))
    pd.testing.assert_frame_equal(model.predict(), model.predict(pd.concat([lines, late])))


def test_one_return_does_not_change_how_sales_are_forecast(rng):
    sold = rng.poisson(0.4, (20, 150))
    sold[3, 70] = 0
    expected = forecaster(4, **ROLES).fit(panel(sold)).predict()
    sold[3, 70] = -1
    pd.testing.assert_frame_equal(forecaster(4, **ROLES).fit(panel(sold)).predict(), expected)


def test_rare_frosts_are_not_taken_for_returns():
    degrees = np.round(9 + 10.6 * np.sin(np.arange(400) * np.pi / 20))
    assert forecaster(40).fit(degrees).predict().min() < -1


def test_a_backtest_gives_the_service_level_that_was_reached(rng):
    scores = forecaster(7, **ROLES).backtest(order_lines(rng), 4, quantiles=[0.95])
    found = scores["forecasts"]
    assert scores["quantile_coverage"] == [np.mean(found["actual"] <= found["quantile_0.95"])]


def test_later_dates_are_read_as_those_of_training(rng):
    lines = order_lines(rng, 122)
    lines["t"] = lines.t.dt.strftime("%d/%m/%Y")
    is_last = lines.t == "01/05/2024"
    model = forecaster(1, **ROLES).fit(lines[~is_last]).update(lines[is_last])
    assert str(model.predict().t[0].date()) == "2024-05-02"


def test_an_update_knows_a_series_however_its_accents_are_composed(rng):
    table = panel(rng.normal(size=(1, 40))).assign(item="\u00c9ly")
    model = forecaster(1, **ROLES).fit(table[:30]).update(table[30:].assign(item="E\u0301ly"))
    assert model.predict()[["item", "t"]].to_numpy().tolist() == [["\u00c9ly", 40]]
