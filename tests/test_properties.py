"""Every model, over odd shapes, types and scales: finite outputs, or a clear error."""

import warnings

import numpy as np
import polars as pl
import pytest
from catalogue import name_of, numeric_models, outputs, seeded
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor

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
