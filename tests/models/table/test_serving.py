"""A few rows, however they are given, get what they get within a large frame."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from elmwood import AutoELMRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")


@pytest.fixture(scope="module")
def fitted():
    rng, n = np.random.default_rng(0), 1800
    table = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(-1, 1, n)),
            "a": rng.uniform(-1, 1, n),
            "b": rng.integers(-9, 9, n),
            "member": rng.random(n) < 0.5,
            "town": rng.choice(["New York", "Évry", "Rye", None], n),
            "shop": pd.Categorical(rng.integers(60, size=n)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D"),
        }
    )
    y = table["size"].fillna(0) * table.a * table.b + table.member + (table.town == "Rye")
    y += table.shop.astype(int) % 3 + table.day.dt.day_of_week
    model = AutoELMRegressor("fast", random_state=0).fit(table, y)
    assert "overlapping cells" in model.summary()
    return model, table


def test_dicts_lists_and_frames_agree(fitted):
    model, table = fitted
    expected, records = model.predict(table), table.to_dict("records")
    columns = table[:40].to_dict("list") | {"day": table.day[:40].to_numpy()}  # for older Polars
    for given in (records[:40], table[:40], pl.DataFrame(columns, strict=False)):
        assert_allclose(model.predict(given), expected[:40], atol=1e-4)
    assert_allclose(model.predict(records), expected, atol=1e-9)
    shuffled = dict(reversed(records[3].items())) | {"extra": "ignored"}
    assert_allclose(model.predict(shuffled), expected[3:4], atol=1e-4)
    assert_allclose(model.predict_interval(shuffled), model.predict_interval(table)[3:4], atol=1e-3)


CELLS = {
    "size": [None, np.nan, pd.NA, "0.25", "", "n/a", 1, np.float32(0.5), " 0.5 "],
    "member": [None, 1, "true", np.True_],
    "town": [
        "new  YORK",
        "ÉVRY",
        "E\u0301vry",
        "Ｒｙｅ",
        "new\xa0york\t",
        "İzmir",
        "Oz",
        "",
        "N/A",
        np.nan,
        7,
    ],
    "shop": [7, 7.0, "7", "7.0", np.int64(7), 999, None],
    "day": [None, pd.NaT, "2021-03-04", "2021-03-04T05:06:07", dt.date(2021, 3, 4)],
}


@pytest.mark.parametrize(("name", "cell"), [(k, c) for k in CELLS for c in CELLS[k]], ids=repr)
def test_a_cell_means_the_same_in_one_row_as_in_many(fitted, name, cell):
    model, table = fitted
    row, seen = table.iloc[0].to_dict() | {name: cell}, []
    for rows in (row, [row] * 100):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            seen.append((model.predict(rows)[0], len(said)))
    assert_allclose(*seen, atol=1e-4)


@pytest.mark.parametrize(("name", "cell"), [("a", "many"), ("a", np.inf), ("day", "2021-02-30")])
def test_a_bad_cell_is_named(fitted, name, cell):
    model, table = fitted
    with pytest.raises(ValueError, match=f"'{name}'"):
        model.predict(table.iloc[0].to_dict() | {name: cell})


@pytest.mark.parametrize("n_before", [0, 1, 100])
def test_a_dicts_keys_count_the_same_alone_and_in_a_batch(fitted, n_before):
    model, table = fitted
    *before, row = table[: n_before + 1].to_dict("records")

    def last(changes, without=()):
        given = {key: row[key] for key in row if key not in without} | changes
        return model.predict([*before, given])[-1]

    assert last({"TOWN": "Rye"}, ["town"]) == pytest.approx(last({"town": "Rye"}))
    assert last({}, ["town"]) == pytest.approx(last({"town": None}))  # training had such rows
    with pytest.raises(ValueError, match="no key 'a'"):
        last({}, ["a"])
    with pytest.raises(ValueError, match=r"no column 'town'.*'twon'"):
        last({"twon": "Rye"}, ["town"])
