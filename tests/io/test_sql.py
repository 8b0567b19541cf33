"""Queries give what the models give, in real engines. `make test-postgres` starts that one."""

import os
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose, assert_array_equal

from elmwood import (
    AdditiveELMClassifier,
    AdditiveELMRegressor,
    AutoELMRegressor,
    ELMRegressor,
    to_sql,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")

ODD = "a\"b'; DROP TABLE t; --%s"
WORDS = ["O'Brien", 'say "x"; --', "back\\", "=1+1", "İzmir", "Évry", "New York", "AA", "Aa", None]
TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def connect(dialect):
    if dialect == "sqlite":
        return sqlite3.connect(":memory:")
    if dialect == "duckdb":
        return pytest.importorskip("duckdb").connect()
    if not os.environ.get("ELMWOOD_TEST_POSTGRES"):
        pytest.skip("no PostgreSQL server was started for the tests")
    import psycopg

    return psycopg.connect()


def run(model, frame, dialect):
    """Put the frame in a table, and return the query's result in the frame's order."""
    frame = frame.assign(row=range(len(frame)))
    quoted = {name.replace('"', '""'): cells.dtype.kind for name, cells in frame.items()}
    columns = (f'"{name}" {TYPES[kind]}' for name, kind in quoted.items())
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    cells = [[str(c) if isinstance(c, pd.Timestamp) else c for c in row] for row in cells]
    marks = ", ".join(["%s" if dialect == "postgres" else "?"] * frame.shape[1])
    with closing(connect(dialect)) as database:
        cursor = database.cursor()
        cursor.execute(f"CREATE TEMPORARY TABLE t ({', '.join(columns)})")
        cursor.executemany(f"INSERT INTO t VALUES ({marks})", cells)
        cursor.execute(to_sql(model, "t", dialect, keep=["row"]))
        found = pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])
    return found.sort_values("row")


def awkward(rng, n_rows):
    size = np.where(
        rng.random(n_rows) < 0.1, rng.choice([np.nan, -999], n_rows), rng.random(n_rows)
    )
    frame = pd.DataFrame({"size": size, "age": rng.integers(18, 80, n_rows)})
    frame[ODD], frame["new"] = (
        pd.Series(rng.choice(WORDS, n_rows), dtype=object),
        rng.random(n_rows) < 0.5,
    )
    frame["shop"], frame["item"] = (
        pd.Series([f"s{k}" for k in ks], dtype=object) for ks in rng.integers(18, size=(2, n_rows))
    )
    when = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")
    frame["when"], frame["years"] = when.where(rng.random(n_rows) > 0.05), rng.random(n_rows) + 0.1
    frame.loc[:2, "when"] = pd.Timestamp("1900-01-01")
    return frame


@cache
def fitted(kind):
    rng = np.random.default_rng(0)
    X = awkward(rng, 2500)
    day, shops = X.when.dt, X["shop"] + X["item"]
    parts = (
        day.month % 3,
        day.day_of_week == 2,
        day.hour > 11,
        day.is_month_end,
        day.day < 4,
        day.year.clip(2019) - 2020,
    )
    score = (
        sum(each.astype(float).fillna(0) for each in parts)
        + X["size"].clip(0).fillna(1) * X.age / 15
    )
    score += X[ODD].map(dict(zip(WORDS, range(10), strict=True))).fillna(0) * (0.3 * X.new - 0.1)
    score += rng.normal(size=400)[pd.factorize(shops)[0]] + (X["size"] == -999)
    if kind == "two":
        return AdditiveELMClassifier(threshold=0.3, random_state=0).fit(X, score > score.median())
    if kind == "three":
        labels = np.array(WORDS)[np.digitize(score, score.quantile([0.3, 0.7]))]
        return AdditiveELMClassifier(2, random_state=0).fit(X, labels)
    if kind == "auto":
        return AutoELMRegressor("fast", random_state=0).fit(X, X.age + rng.normal(size=2500))
    y = rng.poisson(X.years * np.exp(score / 3)) if kind == "counts" else score - 5
    return AdditiveELMRegressor(exposure="years" if kind == "counts" else None, random_state=0).fit(
        X, y
    )


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
@pytest.mark.parametrize("kind", ["amounts", "counts", "auto", "two", "three"])
@pytest.mark.slow
def test_a_query_gives_what_python_does(kind, dialect):
    model, new = fitted(kind), awkward(np.random.default_rng(1), 200)
    new.loc[3:9, ODD] = ["unseen", " new \t YORK ", "ÉVRY", "aA", "n/a", "", "o'brien"]
    new.loc[10:12, ["shop", "age", "size", "years"]] = "s99", 200, -500.0, 0.0
    days = ["2000-02-29", "2024-02-29", "2023-02-28", "2024-12-31", "2100-03-01", "1969-12-31"]
    new.loc[13:18, "when"] = pd.to_datetime(days)
    found, expected = run(model, new, dialect), model.predict(new)
    if kind in ("two", "three"):
        names = [f"probability_{each}" for each in model.classes_]
        assert_allclose(found[names], model.predict_proba(new), atol=1e-6)
        assert_array_equal(found.prediction, expected)
    else:
        assert_allclose(found.prediction, expected, atol=1e-6 * expected.std(), rtol=0)


def test_those_models_have_every_kind_of_term():
    names = set(fitted("amounts").tables())
    assert {"when (month)", "when (days to month end)", "when (hour)", "size (<=-999)"} <= names
    assert names & {"shop × item", "item × shop"}
    assert names & {"size × age", "age × size"}


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_so_does_one_of_many_levels(rng, dialect):
    X = pd.DataFrame({"shop": pd.Categorical(rng.integers(300, size=2000))})
    model = AdditiveELMRegressor(random_state=0).fit(X, X.shop.cat.codes % 7)
    new = pd.DataFrame({"shop": np.arange(-5.0, 310)})
    assert_allclose(run(model, new, dialect).prediction, model.predict(new), atol=1e-9)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark", "mysql", "trino"])
def test_other_dialects_are_one_select(dialect):
    model = AdditiveELMRegressor(0).fit(X := awkward(np.random.default_rng(0), 100), X.age)
    (query,) = sqlglot.parse(to_sql(model, "motor.new; --", dialect), dialect)
    assert query.find(sqlglot.exp.Table).name == "new; --"


def test_an_absent_column_is_an_error_and_a_bad_exposure_null():
    new = awkward(np.random.default_rng(1), 3)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run(fitted("counts"), new.drop(columns="age"), "sqlite")
    assert (
        run(fitted("counts"), new.assign(years=[-1, np.nan, 0]), "sqlite").prediction.count() == 1
    )


def test_what_sql_cannot_express_is_refused_with_the_remedy(rng):
    X = rng.uniform(-1, 1, (300, 3))
    notes = {"note": [f"a note of {k} and {k % 7}" for k in range(300)]}
    for model, message in (
        (ELMRegressor(5).fit(X, X[:, 0]), "AdditiveELMRegressor"),
        (AutoELMRegressor("fast", random_state=0).fit(X, X.prod(axis=1)), "kept kernels"),
        (AdditiveELMRegressor().fit(notes, X[:, 0]), "free text in 'note'"),
    ):
        with pytest.raises(ValueError, match=message):
            to_sql(model)
    with pytest.raises(ValueError, match="dialect"):
        to_sql(fitted("auto"), dialect="oracel")
