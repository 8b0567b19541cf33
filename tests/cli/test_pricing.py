"""A portfolio from its file to a tariff, a query and a graph."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import elmwood

ZONES = ["=SUM(A1)", "it's; here", "<r>x</r>"]
ZONE = "=zone/[1]: a name too long for any sheet"
FIT = "fit t.csv -t claims --exposure years --model additive"


@pytest.fixture
def policies(run, rng):
    table = pd.DataFrame({"age": rng.integers(18, 80, 900), ZONE: rng.choice(ZONES, 900)})
    table["years"] = rng.uniform(0.2, 1, 900).round(2)
    rates = np.exp(1 - table.age / 30 + (table[ZONE] == ZONES[0]))
    table["claims"] = rng.poisson(table.years * rates).clip(max=2)
    table.to_csv("t.csv", index=False)
    return table


def test_a_portfolio_is_priced_and_shipped(run, policies):
    report = run(f"{FIT} --loss poisson --json --report r.html").json
    assert (report["task"], report["loss"], report["exposure"]) == (
        "regression",
        "poisson",
        "years",
    )
    assert report["estimate"]["deviance"] < 0.9 * report["estimate"]["baseline"]["deviance"]
    assert "Lift" in Path("r.html").read_text("utf-8")
    found = run("predict model.elm t.csv --quantiles 0.5,0.9").table
    assert list(found) == ["prediction", "quantile_0.5", "quantile_0.9"]
    assert_allclose(found.prediction.sum(), policies.claims.sum())
    factors = run("explain model.elm t.csv --factors").table
    assert_allclose(factors.drop(columns="prediction").prod(axis=1), found.prediction)
    assert run("evaluate model.elm t.csv --json --plot p.png").json[
        "actual_over_expected"
    ] == pytest.approx(1)

    run("export model.elm -o score.sql --dialect sqlite --table policies")
    with closing(sqlite3.connect(":memory:")) as database:
        policies.to_sql("policies", database)
        rows = database.execute(Path("score.sql").read_text("utf-8")).fetchall()
    assert_allclose(np.ravel(rows), found.prediction, atol=1e-6)

    run("export model.elm --quantiles 0.5,0.9")
    feed = {
        name: policies[[name]].to_numpy(object if name == ZONE else float)
        for name in policies.columns[:3]
    }
    outputs = onnxruntime.InferenceSession("model.onnx").run(None, feed)
    assert_allclose(np.column_stack(outputs), found, atol=1e-6)

    model = elmwood.load("model.elm")
    assert_allclose(model.predict_quantiles(policies, [0.5, 0.9]), found.iloc[:, 1:])
    assert_allclose(
        model.fit(policies, policies.claims).predict(policies), found.prediction, rtol=0.1
    )


def test_a_tariff_has_a_sheet_a_term_and_no_formula(run, policies):
    run(FIT)
    run("export model.elm -o tariff.xlsx")
    book, tables = openpyxl.load_workbook("tariff.xlsx"), elmwood.load("model.elm").tables()
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)
    for sheet, table in zip(book.worksheets[1:], tables.values(), strict=True):
        header, *rows = sheet.values
        assert list(header) == table.columns
        assert [row[0] for row in rows] == pytest.approx(table.to_series().to_list())
        assert_allclose([row[header.index("factor")] for row in rows], table["factor"])


def test_a_table_can_be_written_as_a_workbook_and_read_again(run, policies):
    run(FIT)
    run(f"predict model.elm t.csv --keep '{ZONE},age,years' -o out.xlsx")
    assert pd.read_excel("out.xlsx")[ZONE].tolist() == policies[ZONE].tolist()
    assert run("predict model.elm out.xlsx").out == run("predict model.elm t.csv").out


@pytest.mark.parametrize(("column", "value"), [("claims", -1), ("years", -1), ("years", None)])
def test_a_bad_row_is_refused_by_its_line(run, policies, column, value):
    policies.loc[2, "claims"], policies.loc[7, column] = None, value
    policies.to_csv("t.csv", index=False)
    assert "in line 9." in run(f"{FIT} --loss poisson", 1).err


def test_flags_that_do_not_go_together_are_refused(run, refusal, policies):
    assert "--model auto, additive" in refusal("fit t.csv -t claims --model elm --loss poisson")
    assert "not for classes" in refusal(f"{FIT} --task classification")
    assert "--loss tweedie" in refusal(f"{FIT} --power 1.2")
    assert "no other role" in refusal(f"{FIT} --weight years")
    run("fit t.csv -t claims --model elm --neurons 5")
    assert "--model additive" in refusal("export model.elm -o a.sql")
    assert "--model additive" in refusal("export model.elm -o a.xlsx")
    assert "--dialect cannot" in refusal("export model.elm --dialect sqlite")
    assert "--factors needs" in refusal("explain model.elm t.csv --factors")
    assert "between 0 and 1" in refusal("predict model.elm t.csv --quantiles 10,90")
    assert not list(Path().glob("a.*"))


def test_costs_and_a_rare_class_have_their_own_scores(run, rng):
    x = rng.normal(size=1500)
    table = pd.DataFrame({"x": x, "fraud": 1 * (x + rng.normal(size=1500) > 2)})
    table.to_csv("t.csv", index=False)
    assert (
        "cost a row" in run("fit t.csv -t fraud --model additive --costs 1:8 --report r.html").out
    )
    assert "share of alarms" in Path("r.html").read_text("utf-8")
    said, scores = (
        run("predict model.elm t.csv").table.prediction,
        run("evaluate model.elm t.csv --json").json,
    )
    assert scores["cost"] == pytest.approx(np.mean((said > table.fraud) + 8 * (said < table.fraud)))
    assert scores["baseline"]["cost"] == pytest.approx(8 * table.fraud.mean())
    assert scores["average_precision"] > 3 * table.fraud.mean()


def test_the_cost_s_baseline_is_named(run, grader):
    said = run("fit train.csv -t grade --drop price --costs 1:9 --positive dear --model elm").out
    assert "A false alarm costs 1 and a miss 9. The baseline's cost is that of always" in said


def test_an_export_of_no_known_kind_is_refused(refusal, pricer):
    assert ".onnx, .sql, .xlsx or .elm" in refusal("export price.elm -o tariff.csv")


def test_a_column_that_gives_the_target_away_is_pointed_out(run, rng):
    table = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdef"))
    table.assign(y=table.a + table.b).to_csv("fair.csv", index=False)
    table.assign(y=2 * table.f).to_csv("leak.csv", index=False)
    assert "--drop it" not in run("fit fair.csv -t y --model elm").out
    assert "wholly on 'f'" in run("fit leak.csv -t y --model elm").out
