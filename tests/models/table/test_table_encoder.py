import dataclasses
import datetime as dt
import hashlib
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from elmwood import ELMRegressor
from elmwood._io.tables.reader import open_table
from elmwood._models.table.encoder import TableEncoder
from elmwood._tabular.encoding import Encoding, learn_encoding


@pytest.fixture
def columns(rng):
    n, words = 200, [f"w{k}" for k in range(40)]
    start = dt.datetime(2020, 1, 1)
    return {
        "row_id": list(range(n)),
        "size": [None if k % 9 == 0 else rng.normal() for k in range(n)],
        "colour": [("red", "green", "blue", None)[k % 4] for k in range(n)],
        "member": [(True, False, True, None)[k % 4] for k in range(n)],
        "when": [start + dt.timedelta(hours=101 * k) if k else None for k in range(n)],
        "clock": [dt.time(k % 24) for k in range(n)],
        "note": [" ".join(rng.choice(words, 6)) for _ in range(n)],
        "key": [f"K{k}" for k in range(n)],
        "nothing": [None] * n,
    }


def test_each_kind_is_recognised_and_none_is_wide(columns):
    encoding = learn_encoding(pl.DataFrame(columns))
    assert np.bincount(encoding.sources, minlength=9).tolist() == [0, 2, 4, 2, 8, 2, 9, 0, 0]
    first_words = [line.split()[0].strip(",;:") for line in encoding.describe().values()]
    assert " ".join(first_words) == "dropped number 3 true date time free dropped dropped"


def test_the_container_and_the_batch_do_not_matter(columns):
    frame = pl.DataFrame(columns)
    encoder = TableEncoder().fit(frame)
    expected = encoder.transform(frame)
    assert np.isfinite(expected).all()
    pandas = pd.DataFrame(columns)
    typed = pandas.convert_dtypes().astype({"colour": "category"})
    typed["when"] = typed["when"].dt.tz_localize("UTC")
    for table in (pandas, typed, pandas.astype(object), frame.cast(pl.String), frame.to_dicts()):
        assert_allclose(encoder.transform(table), expected)
    for table in (pandas, typed, frame.to_dicts()):
        assert_allclose(TableEncoder().fit_transform(table), expected, atol=1e-12)
    assert_allclose(encoder.transform(frame.rows()), expected)
    singly = [encoder.transform(pd.DataFrame([row])) for row in frame.head(5).to_dicts()]
    assert_allclose(np.concatenate(singly), expected[:5], atol=1e-12)


def test_columns_are_matched_by_name(columns):
    frame = pd.DataFrame(columns)
    encoder = TableEncoder().fit(frame)
    other = frame.iloc[:, ::-1].drop(columns="key").assign(extra=1j).rename(columns=str.upper)
    assert_array_equal(encoder.transform(other), encoder.transform(frame))
    with pytest.raises(ValueError, match=r"no column 'colour'.*Did you mean 'color'"):
        encoder.transform(frame.rename(columns={"colour": "color"}))
    with pytest.raises(ValueError, match="More than one column is named 'size'"):
        encoder.transform(pd.concat([frame, frame["size"]], axis=1))


def test_missing_values_agree_with_simple_imputer(rng):
    X = np.where(rng.random((50, 2)) < 0.2, np.nan, rng.normal(size=(50, 2)))
    expected = SimpleImputer(strategy="median", add_indicator=True).fit_transform(X)
    assert_allclose(TableEncoder().fit_transform(X), expected[:, [0, 2, 1, 3]])


def test_a_clean_array_is_unchanged_and_later_missing_values_are_filled():
    X = np.column_stack([np.arange(31.0), np.full(31, 1e308)])
    encoder = TableEncoder().fit(X)
    assert_array_equal(encoder.transform(X), X, strict=True)
    assert not np.shares_memory(encoder.transform(X), X)
    assert_array_equal(encoder.transform([[np.nan, np.nan]]), [[15, 1e308]])


def test_forced_categories_agree_with_one_hot_encoder():
    X = np.repeat([[1], [2], [3]], [5, 4, 3], axis=0)
    encoder = TableEncoder(categorical=[0]).fit(X)
    for same in (X, X.astype(float), X.astype(str)):
        assert_array_equal(encoder.transform(same), OneHotEncoder().fit_transform(X).toarray())
    declared = pd.DataFrame({"zone": pd.Categorical(X.ravel())})
    assert_array_equal(TableEncoder().fit_transform(declared), encoder.transform(X))
    with pytest.raises(ValueError, match=r"categorical.*0 to 0"):
        TableEncoder(categorical=[1]).fit(X)


@pytest.mark.parametrize("flags", [False, [False, False], [False, True]])
def test_false_is_not_the_position_of_a_categorical_column(flags):
    with pytest.raises(ValueError, match="positions from 0 to 1; got False"):
        TableEncoder(categorical=flags).fit([[1, 5], [2, 6], [3, 7]])


def test_an_unseen_category_warns_and_lies_between_the_known_ones():
    encoder = TableEncoder().fit(pd.DataFrame({"colour": ["red", "red", "blue"]}))
    with pytest.warns(UserWarning, match="'colour'.*'green'"):
        features = encoder.transform(pd.DataFrame({"colour": [" RED ", "Blue", "green"]}))
    assert features.ravel().tolist() == [0, 1, 0.5]


def test_thousands_of_categories_stay_narrow_distinct_and_stable():
    table = [[f"shop {k % 3000}"] for k in range(15_000)]
    features = TableEncoder().fit_transform(table)
    assert features.shape[1] == 9
    assert len(np.unique(features, axis=0)) == 3000
    digest = np.frombuffer(hashlib.blake2b(b"shop 0", digest_size=8).digest(), np.int8)
    assert_allclose(features[0], [*(digest / 128 * (3 / 8) ** 0.5), np.log(5)])


def test_only_a_plain_row_number_is_dropped(rng):
    count = np.arange(40)
    frame = pd.DataFrame(
        {"PassengerId": rng.permutation(55)[:40], "year": 1980 + count, "grid": count}
        | {"shop_id": count // 2, "heat index": count}
    )
    kept = TableEncoder().fit(frame).get_feature_names_out()
    assert kept.tolist() == ["year", "grid", "shop_id", "heat index"]


def test_text_keeps_its_subject(rng):
    subjects = [["goal", "match", "team", "score"], ["bank", "loan", "rate", "debt"]]
    filler, y = [f"w{k}" for k in range(300)], np.arange(300) % 2
    table = [[" ".join([*rng.choice(subjects[k], 2), *rng.choice(filler, 5)])] for k in y]
    encoder = TableEncoder().fit(table[:200])
    model = LogisticRegression().fit(encoder.transform(table[:200]), y[:200])
    assert model.score(encoder.transform(table[200:]), y[200:]) > 0.95


def test_dates_a_week_apart_share_their_weekly_features():
    days = pd.date_range("1970-01-01", periods=30)
    frame = TableEncoder().set_output(transform="pandas").fit_transform(pd.DataFrame({"d": days}))
    assert list(frame) == ["d", "d_week_sin", "d_week_cos"]
    assert_allclose(frame["d"], np.arange(30))
    assert_allclose(frame["d_week_cos"], np.cos(2 * np.pi * np.arange(30) / 7), atol=1e-12)


def test_bad_input_is_named_and_changes_nothing():
    encoder = TableEncoder().fit(pd.DataFrame({"a": [1.0, np.nan]}))
    before = pickle.dumps(encoder)
    for method in (encoder.fit, encoder.transform):
        with pytest.raises(ValueError, match=r"infinity in 1 place.*row 2, column 'a'"):
            method(pd.DataFrame({"a": [np.nan, 1, np.inf]}))
    with pytest.raises(ValueError, match=r"'a' held numbers.*row 1.*'ten'"):
        encoder.transform(pd.DataFrame({"a": ["1", "ten"]}))
    with pytest.raises(ValueError, match=r"No column.*empty"):
        encoder.fit([[None], [None]])
    with pytest.raises(ValueError, match="could be %d/%m/%Y or %m/%d/%Y"):
        encoder.fit([["01/02/2024"], ["03/04/2024"]])
    assert pickle.dumps(encoder) == before


def test_the_fitted_state_is_plain_data(columns):
    def is_plain(value):
        if dataclasses.is_dataclass(value):
            return value.__dataclass_params__.frozen and all(map(is_plain, vars(value).values()))
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "if"
        if isinstance(value, tuple):
            return all(map(is_plain, value))
        return type(value) in (bool, int, float, str, type(None))

    assert is_plain(learn_encoding(pd.DataFrame(columns)))


def test_a_forecast_holds_the_trend_at_the_last_date_known():
    days = pd.date_range("2024-01-01", periods=1200)
    table, y = pd.DataFrame({"day": days}), np.minimum(np.arange(1200), 280) / 28
    model = make_pipeline(TableEncoder(), ELMRegressor(random_state=0)).fit(table[:300], y[:300])
    assert_allclose(model.predict(table[300:]), 10, atol=0.2)


def test_a_frame_and_its_file_get_the_same_types_and_features(columns):
    frame = pl.DataFrame(columns).drop("member", "nothing").cast(pl.String)
    frame = frame.with_columns(
        mass=pl.format("{} kg", "row_id"), zip=pl.format("0{}1", pl.int_range(200) % 3)
    )
    with open_table(io.BytesIO(frame.write_csv().encode())) as table:
        values = table.read(schema := table.learn()).values
    from_file, from_frame = Encoding.learn(schema, values, ()), learn_encoding(frame)
    assert from_frame.schema.columns == from_file.schema.columns
    assert [each.kind for each in from_frame.schema.columns[-2:]] == ["number", "text"]
    assert_allclose(from_frame.apply(frame), from_file.apply(frame), atol=1e-12)


@pytest.mark.parametrize(("stray", "every"), [("<0.5", 500), ("not measured", 8)])
def test_words_among_a_frames_numbers_are_refused_by_name(rng, stray, every):
    cells = [
        stray if k % every == 7 else x for k, x in enumerate(rng.random(500).round(3).tolist())
    ]
    with pytest.raises(ValueError, match=rf"'dose' holds numbers.*{stray}"):
        TableEncoder().fit({"dose": cells})


def test_a_lazy_frame_is_collected():
    frame = pl.DataFrame({"a": [1, 2, None], "b": ["x", "y", "x"]})
    assert_array_equal(
        TableEncoder().fit_transform(frame.lazy()), TableEncoder().fit_transform(frame)
    )
