"""Every model, over odd shapes, types and scales: finite outputs, or a clear error."""

import sqlite3
import warnings
from contextlib import closing

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from catalogue import name_of, numeric_models, outputs, seeded
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import mean_poisson_deviance

import elmwood

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 3.3),
    "zero": lambda rng, n: np.zeros(n),
    "flag": lambda rng, n: rng.integers(0, 2, n),
    "spike": lambda rng, n: np.arange(n) == 0,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "timestamp": lambda rng, n: 1.7e9 + rng.integers(0, 10**6, n),
}
OPTIONS = [
    pytest.param(seeded(model), id=repr(model))
    for model in (
        elmwood.AutoELMClassifier("fast", store_rows=True),
        elmwood.AutoELMRegressor("fast", store_rows=True),
        elmwood.ELMClassifier(forgetting="auto"),
        elmwood.ELMRegressor(forgetting="auto"),
        elmwood.ELMRegressor(store_rows=True),
    )
]
# Shrinking a failure would take minutes of fits.
a_few = settings(
    max_examples=8, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)


@st.composite
def tables(draw):
    rng, n_rows = (
        np.random.default_rng(draw(st.integers(0, 99))),
        draw(st.sampled_from([2, 3, 5, 17, 60])),
    )
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6))
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)
    dtype = draw(st.sampled_from(["float64", "float32", "int64", "bool"]))
    scale = draw(st.sampled_from([1, 1e-100, 1e100])) if dtype == "float64" else 1
    X = np.array(X * scale, dtype, order=draw(st.sampled_from("CF")))
    X.flags.writeable = False
    labels = np.arange(n_rows) % draw(st.integers(2, 5))
    return X, labels, draw(st.sampled_from([0, 1e-60, 1, 1e60])) * rng.normal(size=n_rows)


@pytest.mark.slow
@pytest.mark.parametrize("model", [*numeric_models(), *OPTIONS], ids=name_of)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(table=tables())
def test_odd_tables(model, table):
    X, labels, numbers = table
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # advice is welcome; NumPy's warnings are not
        try:
            model = clone(model).fit(X, numbers if is_regressor(model) else labels)
        except ValueError as error:
            # Only a graph may find nothing to work with.
            assert "n_neighbors" in model.get_params()
            assert "identical" in str(error) or "too many" in str(error)  # noqa: PT017
            return
    together = outputs(model, X)
    assert np.isfinite(together).all()
    assert_allclose(
        outputs(model, X[-1:]), together[-1:], atol=1e-5 * max(abs(together).max(), 1e-300)
    )
    if is_classifier(model):
        assert set(model.predict(X)) <= set(labels)


def reloaded(model, folders):
    elmwood.save(model, path := folders.mktemp("model") / "model.elm")
    return elmwood.load(path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [seeded(elmwood.AdditiveELMRegressor()), seeded(elmwood.NeighborEmbedding()), *OPTIONS],
    ids=name_of,
)
@a_few
@given(table=tables().filter(lambda table: (table[0] != table[0][0]).any()))
def test_the_model_of_an_odd_table_is_the_same_once_saved(model, tmp_path_factory, table):
    X, labels, numbers = table
    model = clone(model).fit(X, numbers if is_regressor(model) else labels)
    assert_array_equal(outputs(reloaded(model, tmp_path_factory), X), outputs(model, X))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        elmwood.AdditiveELMRegressor(),
        elmwood.AutoELMClassifier("fast"),
        elmwood.AutoELMRegressor("fast", store_rows=True),
    ],
    ids=name_of,
)
@a_few
@given(table=tables(), sign=st.sampled_from([-1, 1]))
def test_a_constraint_holds_on_an_odd_table(model, table, sign):
    X, labels, numbers = table
    model = seeded(clone(model)).set_params(monotonic_cst={"x0": sign})
    model.fit(X, numbers if is_regressor(model) else labels % 2)
    rising = np.repeat(X[-1:], len(X), axis=0)
    rising[:, 0] = np.sort(X[:, 0])
    found = outputs(model, rising).reshape(len(X), -1)[:, -1]
    assert (sign * np.diff(found) >= -1e-9 * abs(found).max()).all()


SERIES = {
    "noise": lambda rng, n: rng.normal(size=n),
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "weekly": lambda rng, n: 20 + 5 * (np.arange(n) % 7 > 4) + rng.normal(size=n),
    "growth": lambda rng, n: np.exp(np.arange(n) / 40 + rng.normal(0, 0.1, n)),
    "intermittent": lambda rng, n: rng.poisson(0.3, n) * 1.0,
    "constant": lambda rng, n: np.full(n, 3.3),
}


@st.composite
def panels(draw, kinds=tuple(SERIES), lengths=(1, 2, 9, 40, 150)):
    """A long frame of a few series, in which some values are missing."""
    rng, parts = np.random.default_rng(draw(st.integers(0, 99))), []
    for name, kind in enumerate(draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=3))):
        values = SERIES[kind](rng, n := draw(st.sampled_from(lengths)))
        values[1:-1][rng.random(n)[1:-1] < 0.03] = np.nan
        parts.append(pl.DataFrame({"name": name, "step": np.arange(n), "y": values}))
    return pl.concat(parts)


def forecaster(panel, horizon=3):
    model = elmwood.ELMForecaster(horizon, time="step", series="name", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(panel)


@a_few
@given(
    panel=panels(), horizon=st.sampled_from([1, 3, 30]), unit=st.sampled_from([1e-100, 1, 1e100])
)
def test_odd_series_get_finite_forecasts_and_keep_them_once_saved(
    tmp_path_factory, panel, horizon, unit
):
    model = forecaster(panel.with_columns(pl.col("y") * unit), horizon)
    found = model.predict()
    assert len(found) == horizon * panel["name"].n_unique()
    assert found["prediction"].is_finite().all()
    assert reloaded(model, tmp_path_factory).predict().equals(found)


@a_few
@given(panel=panels(lengths=(40, 150)))
def test_a_forecast_lies_within_intervals_that_widen_with_their_coverage(panel):
    model = forecaster(panel)
    narrow, wide = (model.predict_interval(coverage=each) for each in (0.5, 0.95))
    middle = model.predict()["prediction"]
    ends = [wide["lower"], narrow["lower"], middle, narrow["upper"], wide["upper"]]
    assert (np.diff(ends, axis=0) >= 0).all()


@a_few
@given(panel=panels())
def test_forecasts_ignore_the_order_of_rows_and_where_time_starts(panel):
    shuffled = panel.sample(fraction=1, shuffle=True, seed=0).sort("name", maintain_order=True)
    found = forecaster(shuffled.with_columns(pl.col("step") + 1000)).predict()
    assert found.with_columns(pl.col("step") - 1000).equals(forecaster(panel).predict())


def forecasts(panel):
    return forecaster(panel).predict()["prediction"].to_numpy()


@a_few
@given(panel=panels(), unit=st.sampled_from([1e-30, 0.001, 1e30]))
def test_forecasts_follow_the_unit_of_the_values(panel, unit):
    found = forecasts(panel.with_columns(pl.col("y") * unit)) / unit
    assert_allclose(found, forecasts(panel), rtol=1e-3, atol=1e-3)


@a_few
@given(panel=panels(kinds=("noise", "walk")), shift=st.sampled_from([10, 1000]))
def test_forecasts_follow_the_origin_of_negative_values(panel, shift):
    # Positive ones may be modelled by their logarithms, and are clipped at zero.
    near, far = (forecasts(panel.with_columns(pl.col("y") - k)) + k for k in (100, 100 + shift))
    assert_allclose(far, near, atol=1e-3)


@st.composite
def policies(draw):
    """A frame of odd numbers, a category and an exposure, with counts of claims."""
    rng, n = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from([12, 60, 300]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3, unique=True))
    X = pl.DataFrame({kind: COLUMNS[kind](rng, n).astype(float) for kind in kinds})
    zone, years = rng.integers(3, size=n), rng.uniform(0.1, 1, n)
    claims = rng.poisson(years * (1 + zone) * (1 + 2 * (X[:, 0] > X[:, 0].median()).to_numpy()))
    unit = draw(st.sampled_from([1e-6, 1, 1e6]))
    return X.with_columns(zone=np.array(["a", "b", "c"])[zone], years=unit * years), claims


def tariff(X, claims, loss="poisson"):
    model = elmwood.AdditiveELMRegressor(0, loss=loss, exposure="years", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(X, claims + (loss == "gamma"))


@a_few
@given(table=policies(), loss=st.sampled_from(["poisson", "gamma", "tweedie"]))
def test_a_tariff_balances_follows_exposure_and_is_the_same_once_saved(
    tmp_path_factory, table, loss
):
    (X, claims), levels = table, [0.05, 0.3, 0.5, 0.9, 0.95]
    found = (model := tariff(X, claims, loss)).predict(X)
    assert found.sum() == pytest.approx((claims + (loss == "gamma")).sum())
    for factor in (0, 7):
        assert_allclose(model.predict(X.with_columns(pl.col("years") * factor)), factor * found)
    assert_array_equal(model.predict(X[::-1, ::-1])[::-1], found)
    quantiles = model.predict_quantiles(X, levels)
    assert (quantiles[:, :-1] <= quantiles[:, 1:]).all()
    assert (quantiles >= 0).all()
    loaded = reloaded(model, tmp_path_factory)
    assert_array_equal(loaded.predict_quantiles(X, levels), quantiles)
    assert all(each.equals(loaded.tables()[name]) for name, each in model.tables().items())


@a_few
@given(table=policies())
def test_a_tariff_gives_the_same_by_hand_from_its_tables_and_in_sql(table):
    X, claims = table
    tables, expected = (model := tariff(X, claims)).tables(), model.predict(X)
    start = tables.pop("(intercept)").row(0, named=True)
    score = np.full(len(X), start["effect"])
    for name, lines in tables.items():
        if name == "zone":
            score += X[name].replace_strict(lines[name], lines["effect"]).to_numpy()
        else:
            score += np.interp(X[name], lines[name], lines["effect"])
    rates = np.exp(score.clip(start["least_score"], start["greatest_score"]))
    assert_allclose(rates * X["years"].to_numpy(), expected, rtol=1e-5)
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_pandas().to_sql("data", database)
        found = database.execute(elmwood.to_sql(model, dialect="sqlite")).fetchall()
    assert_allclose(np.ravel(found), expected, rtol=1e-5)


@a_few
@given(table=policies())
def test_a_weight_in_a_score_counts_as_copies_in_any_order(table):
    X, claims = table
    model, weights = tariff(X, claims), np.arange(len(X)) % 3
    copies = np.repeat(np.arange(len(X)), weights)[::-1].copy()
    weighted = elmwood.evaluate(model, X, claims, sample_weight=weights).scores
    copied = elmwood.evaluate(model, X[copies], claims[copies]).scores
    for name in ("deviance", "gini", "rmse"):
        assert weighted[name] == pytest.approx(copied[name], abs=1e-9)
    years = weights * X["years"].to_numpy()
    rates = np.array([claims, model.predict(X)]) / X["years"].to_numpy()
    assert weighted["deviance"] == pytest.approx(mean_poisson_deviance(*rates, sample_weight=years))


@a_few
@given(table=policies(), share=st.sampled_from([0.1, 0.5]))
def test_training_rows_have_not_drifted_and_the_share_asked_is_strange(
    tmp_path_factory, table, share
):
    X = table[0]
    model = elmwood.OneClassELM(contamination=share, random_state=0).fit(X)
    assert abs((model.predict(X) < 0).sum() - share * len(X)) <= 1
    loaded, turned = reloaded(model, tmp_path_factory), X[::-1, ::-1]
    assert_allclose(loaded.score_samples(turned)[::-1], model.score_samples(X), atol=1e-9)
    assert elmwood.check(loaded, turned).drifted == []
    moved = X.with_columns(years=pl.col("years") + X["years"].max())
    assert elmwood.check(loaded, pl.concat([moved] * 5)).drifted == ["years"]


@a_few
@given(table=tables())
def test_given_weights_are_applied_as_the_layer_shows_them(tmp_path_factory, table):
    X, rng = table[0], np.random.default_rng(0)
    weights, biases = rng.normal(size=(X.shape[1], 4)), rng.normal(size=4)
    layer = elmwood.HiddenLayer(activation="tanh", init=(weights, biases)).fit(X)
    layer = reloaded(layer, tmp_path_factory)
    assert_allclose(layer.weights_, weights)
    expected = np.tanh((X - layer.offset_) * layer.scale_ @ weights + biases)
    assert_allclose(layer.transform(X), expected, atol=1e-5)


@settings(a_few, max_examples=3)
@given(panel=panels(kinds=("intermittent",), lengths=(40,)))
def test_order_lines_are_forecast_as_their_daily_totals_are(tmp_path_factory, panel):
    day = pl.date(2024, 12, 1) + pl.duration(days="step")
    sold = pl.col("y").fill_nan(0) + pl.col("step").is_in([0, 39])
    totals = panel.select("name", day=day, y=sold, brand=pl.format("b{}", pl.col("name") % 2))
    lines = totals[np.repeat(np.arange(len(totals)), totals["y"].cast(int))].with_columns(y=1.0)
    model = elmwood.ELMForecaster(3, series="name", static=["brand"], holidays="US", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        expected = clone(model).fit(totals).predict_quantiles(quantiles=[0.1, 0.5, 0.9])
        model.set_params(absent="zero", repeats="sum").fit(lines)
    found = reloaded(model, tmp_path_factory).predict_quantiles(quantiles=[0.1, 0.5, 0.9])
    assert found.equals(expected)
    assert (np.diff(found[:, -3:].to_numpy(), prepend=0) >= 0).all()


def portfolio(rng, n_rows=2000, years=1):
    """Policies whose yearly rate of claims is 0.1 in the country, and 0.3 in town."""
    X = pl.DataFrame({"town": rng.random(n_rows) < 0.5, "years": rng.uniform(0.1, 1, n_rows)})
    X = X.with_columns(pl.col("years") * years)
    return X, rng.poisson(X["years"] * (0.1 + 0.2 * X["town"]))


@pytest.mark.parametrize("years", [1, 50])
def test_intervals_hold_at_any_exposure_or_are_refused(rng, years):
    model, (X, claims) = tariff(*portfolio(rng)), portfolio(rng, years=years)
    try:
        found = model.predict_interval(X, 0.9), model.predict_quantiles(X, [0.05, 0.95])
    except ValueError as error:
        assert years > 1
        assert "exposure" in str(error)  # noqa: PT017
        return
    for lower, upper in map(np.transpose, found):
        assert ((lower <= claims) & (claims <= upper)).mean() > 0.8


@pytest.mark.parametrize("years", [0, 1e-3, 1e-6, 2e-16])
def test_one_claim_in_almost_no_time_does_not_flatten_a_tariff(rng, years):
    X, claims = portfolio(rng)
    X[0, "years"], claims[0] = years, 1
    country, town = tariff(X, claims).predict({"town": [False, True], "years": [1, 1]})
    assert town > 2 * country


def test_rows_are_not_strange_for_being_later(rng):
    days = np.datetime64("2020-01-01") + (np.arange(4450) // 5).astype("m8[D]")
    X = pl.DataFrame({"x": rng.normal(size=4450), "z": rng.normal(size=4450), "day": days})
    model = elmwood.OneClassELM(random_state=0).fit(X[:4000])
    assert (model.predict(X[4000:]) < 0).mean() < 3 * model.false_alarm_rate_


def test_a_stray_later_date_does_not_end_every_series(rng):
    days = np.tile(np.datetime64("2024-10-01") + np.arange(90).astype("m8[D]"), 3)
    days[5] += np.timedelta64(365, "D")  # a mistyped year
    sales = pl.DataFrame({"name": np.repeat([0, 1, 2], 90), "day": days, "y": rng.poisson(3, 270)})
    model = elmwood.ELMForecaster(series="name", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            model.fit(sales.filter(pl.col("y") > 0))
        except ValueError as error:
            assert "2025-10-06" in str(error)  # noqa: PT017
            return
    assert (model.predict()["prediction"][1:] > 1.5).all()


def test_training_rows_with_many_rare_levels_have_not_drifted(rng):
    X = pl.DataFrame({"shop": [f"s{k}" for k in rng.integers(700, size=2000)], "x": range(2000)})
    assert elmwood.check(elmwood.OneClassELM(8).fit(X), X).drifted == []


@pytest.mark.parametrize("name", ["", "^t.*$"])
def test_a_tariff_does_not_depend_on_its_columns_names(rng, name):
    X, claims = portfolio(rng, 300)
    X = X.with_columns(town=X["town"] + rng.random(300))
    found = tariff(renamed := X.to_pandas().rename(columns={"town": name}), claims)
    assert_allclose(found.predict(renamed), tariff(X, claims).predict(X))
    assert len(found.tables()) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "spell", [lambda k: f"${1000 * k:,}", lambda k: f"{k + 12}/01/2024"], ids=["money", "dates"]
)
def test_a_query_fails_on_text_that_sqlite_would_misread(rng, spell):
    y = rng.integers(1, 19, 300)
    X = pl.DataFrame({"cell": list(map(spell, y.tolist()))})
    model = elmwood.AdditiveELMRegressor(0, random_state=0).fit(X, y)
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_pandas().to_sql("data", database)
        with pytest.raises(sqlite3.Error, match=r"Not an? (plain number|ISO date)"):
            database.execute(elmwood.to_sql(model, dialect="sqlite")).fetchall()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("small_samples")
def test_levels_that_recur_in_a_large_table_are_no_identifier(rng):
    shop, x = rng.integers(13_000, size=40_000), rng.random(40_000)
    X = pl.DataFrame({"shop": [f"s{k}" for k in shop], "x": x})
    parts, y = dd.from_pandas(X.to_pandas(), npartitions=2), x + shop % 2
    model = elmwood.AdditiveELMRegressor(0, random_state=0).fit(parts, y)
    assert model.score(X, y) > 0.7


def test_importances_are_of_the_rate_but_drift_in_the_exposure_matters_wholly(rng):
    X, claims = portfolio(rng)
    model = tariff(X, claims)
    assert elmwood.explain(model, X).importances == {"town": 1, "years": 0}
    moved = X.with_columns(years=12 * X["years"], town=pl.lit(True))
    assert elmwood.check(model, moved).columns["importance"].to_list() == [1, 1]


def test_a_code_among_exposures_is_refused(rng):
    X, claims = portfolio(rng)
    X[3, "years"] = 9999
    with pytest.raises(ValueError, match="'years' holds 9999"):
        tariff(X, claims)


def test_sql_is_refused_for_names_that_differ_only_in_case(rng):
    X, claims = portfolio(rng, 300)
    with pytest.raises(ValueError, match="cannot tell 'town', 'Town'"):
        elmwood.to_sql(tariff(X.with_columns(Town=rng.random(300)), claims))
