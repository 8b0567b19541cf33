"""Frames whose types, zones and labels say more than their values."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmwood
from elmwood import AdditiveELMRegressor, AutoELMRegressor, TableEncoder
from elmwood._tabular.frames import from_pandas


def reloaded(model, folder):
    elmwood.save(model, folder / "model.elm")
    return elmwood.load(folder / "model.elm")


@pytest.mark.parametrize("first", [1_500_000_000_000_000_001, 2**63 + 1, 10**25 + 1])
def test_long_identifiers_stay_distinct(first):
    rows = [{"shop": first + k % 3} for k in range(90)]
    for table in (rows, pd.DataFrame(rows)):
        encoder = TableEncoder().fit(table)
        assert_array_equal(encoder.transform(table[:3]), np.eye(3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [3, 100])  # a few rows take a way of their own
def test_times_with_no_zone_are_in_that_of_training(count, tmp_path):
    times = pd.date_range("2024-03-09", periods=100, freq="7h", tz="America/New_York")
    zoned = pd.DataFrame({"when": times})
    for training in (zoned, zoned.to_dict("records"), pl.DataFrame({"when": times.to_list()})):
        encoder = reloaded(TableEncoder().fit(training), tmp_path)
        expected = encoder.transform(zoned)[:count]
        naive = times.tz_localize(None)
        for later in (naive, naive.astype(str), times.tz_convert("Asia/Tokyo"), times.astype(str)):
            assert_allclose(encoder.transform(pd.DataFrame({"when": later[:count]})), expected)


def test_an_hour_that_the_clocks_skip_or_repeat_is_not_lost():
    times = pd.date_range("2024-01-01", periods=400, tz="America/New_York")
    encoder = TableEncoder().fit(pd.DataFrame({"when": times}))
    days = encoder.transform({"when": ["2024-03-10 02:30", "2024-11-03 01:30"]})[:, 0]
    assert_allclose(24 * (days % 1), [7.5, 5.5])


@pytest.mark.parametrize("count", [1, 100])
def test_a_zone_that_cannot_be_matched_is_refused(count):
    naive = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=100, freq="h")})
    shifted = pd.DataFrame({"when": pd.to_datetime(naive["when"].astype(str) + "+05:30")})
    for training, later in ((naive, shifted), (shifted, naive)):
        encoder = TableEncoder().fit(training)
        with pytest.raises(ValueError, match=r"'when' has .*zone"):
            encoder.transform(later[:count])


def test_mixed_and_changed_units_are_refused(tmp_path):
    with pytest.raises(ValueError, match="'price' mixes units"):
        TableEncoder().fit({"price": ["$5", "€5"]})
    encoder = reloaded(
        TableEncoder().fit({"rate": ["5%", "7%"], "mass": ["1 kg", "5 g"]}), tmp_path
    )
    with pytest.raises(ValueError, match="'rate' held percentages"):
        encoder.transform({"rate": 0.05, "mass": "2 kg"})
    assert encoder.transform({"rate": "0.05%", "mass": "2 kg"}).tolist() == [[0.05, 2000]]


@pytest.mark.parametrize(
    "nest",
    [
        list,
        tuple,
        np.array,
        set,
        str,
        lambda row: {"a": row[0]},
        lambda row: ["tag"],
        lambda r: [1],
    ],
)
def test_cells_of_several_values_are_refused_by_name(nest, rng):
    table = pd.DataFrame({"x": 1.0, "v": [nest(row) for row in rng.normal(size=(99, 2)).tolist()]})
    for learn in (TableEncoder().fit, TableEncoder().partial_fit):
        with pytest.raises(ValueError, match="'v' holds lists"):
            learn(table)
    assert "categor" in TableEncoder(["v"]).fit(table).descriptions_["v"]


@pytest.mark.parametrize(
    "cells", [["[0, 10]", "[11, 20]"], ["(0, 1]", "(1, 2]"], ["[18-25]", "[x]"], ["(none)", "(1)"]]
)
def test_names_in_brackets_are_categories(cells):
    assert TableEncoder().fit({"bin": cells}).descriptions_ == {"bin": "2 categories"}


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [2019, 2020, 2021], [0, "a", 2]])
@pytest.mark.parametrize("count", [2, 100])
def test_columns_labelled_by_numbers_are_matched_by_them(labels, count, rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=labels)
    encoder = reloaded(TableEncoder().fit(table), tmp_path)
    for order in (labels[::-1], sorted(labels, key=str)):
        assert_array_equal(encoder.transform(table[order][:count]), table[:count])
    with pytest.raises(ValueError, match="no column"):
        encoder.transform(table.rename(columns={labels[0]: 7})[:count])


def test_a_model_of_an_array_takes_a_frame_by_position(rng):
    table = pd.DataFrame(rng.normal(size=(5, 3)), columns=[2, 0, 1])
    assert_array_equal(TableEncoder().fit(table.to_numpy()).transform(table), table)


def test_an_arrow_dictionary_of_numbers_holds_categories():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"code": pa.array([10, 30, 20, 10]).dictionary_encode()})
    for each in (table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_array_equal(TableEncoder().fit_transform(each), np.eye(3)[[0, 2, 1, 0]])


@pytest.mark.parametrize(
    "model", [TableEncoder(), AdditiveELMRegressor(), AutoELMRegressor("fast", random_state=0)]
)
def test_a_dask_frame_gives_what_its_pandas_frame_gives(model, rng):
    X = pd.DataFrame({"x": rng.normal(size=90), "town": rng.choice(["Ayr", "Ely", None], 90)})
    y = X["x"] + (X["town"] == "Ely")
    method = "predict" if hasattr(model, "predict") else "transform"
    expected = getattr(model.fit(X, y), method)(X)
    lazy = dd.from_pandas(X, 3), dd.from_pandas(y, 3)
    assert_allclose(getattr(model.fit(*lazy), method)(lazy[0]), expected, atol=1e-6)


@pytest.mark.parametrize(
    "cells", [["b", None, "a", "b"], [3, None, 1, 3], [0.5, 2, None, 2], [None]]
)
def test_a_categorical_column_gives_the_cells_that_a_plain_one_does(cells):
    coded = pd.Series(cells, dtype=object).astype("category").cat.add_categories(["unused"])
    plain = from_pandas(pd.Series(cells, dtype=object))
    assert from_pandas(coded).equals(plain, check_dtypes=True)
