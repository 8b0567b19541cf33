import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import elmwood
from elmwood._workflow import rows


def test_columns_are_matched_by_name_and_rows_keep_their_order(run, pricer, homes, monkeypatch):
    monkeypatch.setattr(rows, "_BATCH_CELLS", 200)
    test = homes[1][::-1]
    test[["town", "noise", "id", "area"]].assign(extra="?").to_csv("new.csv", index=False)
    result = run("predict price.elm new.csv --keep id")
    assert list(result.table) == ["id", "prediction"]
    assert list(result.table.id) == list(test.id)
    np.testing.assert_allclose(result.table.prediction, elmwood.load("price.elm").predict(test))
    assert not result.err


def test_a_headerless_file_needs_the_training_width_or_one_less(run, refusal, pricer, homes):
    expected, test = run("predict price.elm test.csv").out, homes[1]
    for table in (test, test.drop(columns="price")):
        table.to_csv("new.csv", index=False, header=False)
        assert run("predict price.elm new.csv").out == expected
    test[["area", "noise"]].to_csv("new.csv", index=False, header=False)
    assert "must have 6" in refusal("predict price.elm new.csv")


@pytest.mark.parametrize(
    "labels",
    [["NA", "nan", "EU"], ["-1", "+1"], ["+", "-"], ["007", "1.50", "2"], [">50K", "<=50K"]],
)
def test_labels_keep_their_spelling(run, labels):
    truth = [labels[k % len(labels)] for k in range(30)]
    Path("t.csv").write_text("x,y\n" + "".join(f"{labels.index(y)},{y}\n" for y in truth))
    run("fit t.csv -t y --model elm --task classification")
    assert run("predict model.elm t.csv").out.split() == ["prediction", *truth]
    assert run("evaluate model.elm t.csv --json").json["accuracy"] == 1


def test_formulas_stay_text_in_csv_and_unchanged_in_json(run):
    Path("t.csv").write_text("=name,x,y\n" + "@a,0,=1+1\n-2+3,1,-1\n" * 10)
    run("fit t.csv -t y --model elm")
    lines = run("predict model.elm t.csv --keep =name").out.splitlines()
    assert lines[:3] == ["'=name,prediction", "'@a,'=1+1", "'-2+3,-1"]
    assert run("predict model.elm t.csv --json").out.startswith('{"prediction":"=1+1"}\n')


def test_probabilities_and_the_threshold_agree(run, grader):
    table = run("predict grade.elm test.csv --probabilities --threshold 0.1 --positive dear").table
    np.testing.assert_allclose(table.probability_cheap + table.probability_dear, 1)
    assert ((table.prediction == "dear") == (table.probability_dear >= 0.1)).all()
    assert table.probability_dear.between(0.1, 0.5).any()


@pytest.mark.parametrize("model", ["auto --effort fast", "elm"])
def test_intervals_cover_as_asked(run, homes, model):
    run(f"fit train.csv -t price --drop grade --model {model}")
    table = run("predict model.elm test.csv --interval 0.8").table
    assert homes[1].price.between(table.lower, table.upper).mean() == pytest.approx(0.8, abs=0.1)
    ends = elmwood.load("model.elm").predict_interval(homes[1], coverage=0.8)
    np.testing.assert_allclose(table[["lower", "upper"]], ends)


def test_an_unseen_category_gets_one_warning(run, pricer, homes, monkeypatch):
    monkeypatch.setattr(rows, "_BATCH_CELLS", 200)
    homes[1].assign(town=["Wick", "Hull"] * 150).to_csv("new.csv", index=False)
    result = run("predict price.elm new.csv --quiet")
    assert len(result.table) == 300
    (warning,) = result.err.splitlines()
    assert all(word in warning for word in ("'town'", "'Wick'", "'Hull'"))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("p.csv.gz", pd.read_csv),
        ("p.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("p.jsonl", pl.read_ndjson),
        ("p.parquet", pl.read_parquet),
    ],
)
def test_the_name_chooses_the_format(run, pricer, monkeypatch, name, read):
    monkeypatch.setattr(rows, "_BATCH_CELLS", 200)
    expected = run("predict price.elm test.csv --keep id").table
    assert not run(f"predict price.elm test.csv --keep id -o {name}").out
    assert list(read(name)["id"]) == list(expected.id)
    np.testing.assert_allclose(read(name)["prediction"], expected.prediction)


def test_a_dash_is_a_pipe(run, pricer, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("test.csv").read_bytes())))
    assert run("predict price.elm - -o -").out == run("predict price.elm test.csv").out


def test_a_late_error_leaves_the_old_output(refusal, pricer):
    Path("new.csv").write_text("area,town,noise\n" + "50.5,Ayr,0.25\n" * 60_000 + "big,Ayr,0\n")
    Path("p.csv").write_text("old")
    before = sorted(Path().iterdir())
    assert "'big' at line 60,002" in refusal("predict price.elm new.csv -o p.csv")
    assert (Path("p.csv").read_text(), sorted(Path().iterdir())) == ("old", before)


def test_mistakes_get_one_line(refusal, pricer, grader, homes):
    homes[1].rename(columns={"area": "aera"}).to_csv("new.csv", index=False)
    Path("cut.elm").write_bytes(Path("price.elm").read_bytes()[:-50])
    Path("bare.csv").write_text("area,town,noise\n")
    for line, message in {
        "price.elm new.csv": "no column 'area'",
        "price.elm bare.csv": "no rows",
        "cut.elm test.csv": "Cannot load cut.elm",
        "price.elm test.csv --probabilities": "is for classification",
        "price.elm test.csv --interval 0.9999": "at most 0.995",
        "price.elm test.csv -o p.xls": "Name an .xlsx",
        "grade.elm test.csv --interval 0.9": "is for regression",
        "grade.elm test.csv --threshold 0.3": "--positive",
    }.items():
        assert message in refusal(f"predict {line}")


def test_a_column_of_nothing_but_missing_values_is_pointed_out(run, pricer, homes):
    assert "missing values" not in run("predict price.elm test.csv").err
    homes[1].assign(area=None).to_csv("hollow.csv", index=False)
    assert "Every value is missing in 'area'" in run("predict price.elm hollow.csv").err
