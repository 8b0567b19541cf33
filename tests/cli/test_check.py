from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import elmwood


@pytest.mark.parametrize("name", ["additive", "elm", "markov"])
def test_the_exit_status_tells_a_scheduler_of_drift(run, homes, name):
    run(f"fit train.csv -t price --drop grade --model {name}")
    assert run("check model.elm test.csv --json").json["drifted"] == []
    homes[1].assign(area=10.76 * homes[1]["area"]).to_csv("feet.csv", index=False)
    found = run("check model.elm feet.csv --json", 3).json
    assert (found["drifted"], found["rows"]) == (["area"], 300)
    assert name == "markov" or found["predictions"]["drifted"]  # which profiles its columns alone
    assert found == elmwood.check(elmwood.load("model.elm"), pd.read_csv("feet.csv")).report


def test_it_says_what_moved_and_writes_a_page(run, homes, grader):
    homes[1].replace({"Ely": "Ely\x1b[2J"}).to_csv("new.csv", index=False)
    said = run("check grade.elm new.csv --report drift.html", 3).out
    assert "town" in said
    assert "\x1b" not in said
    assert "new levels" in Path("drift.html").read_text("utf-8")


def test_words_among_numbers_are_drift_but_an_absent_column_is_an_error(
    run, refusal, homes, pricer
):
    homes[1].assign(area="large").to_csv("words.csv", index=False)
    assert run("check price.elm words.csv --json", 3).json["drifted"] == ["area"]
    homes[1].drop(columns="area").to_csv("less.csv", index=False)
    assert "area" in refusal("check price.elm less.csv")


def test_an_update_joins_the_profile(run, homes, pricer):
    rows = homes[1].assign(noise=homes[1]["noise"].mask(lambda c: c.index % 3 > 0))
    rows.to_csv("gaps.csv", index=False)
    run("fit --update price.elm gaps.csv")
    columns = run("check price.elm gaps.csv --json", 3).json["columns"]
    assert columns[0]["missing_before"] == pytest.approx(200 / 500)


def test_a_one_class_model_needs_no_target(run, refusal, homes):
    fit = run("fit train.csv --model one-class --drop grade --json").json
    assert (fit["task"], fit["training_rows_held"]) == ("novelty", None)
    rows = homes[1].assign(price=homes[1]["price"] + 1500 * (np.arange(300) < 10))
    rows.to_csv("new.csv", index=False)
    found = run("predict model.elm new.csv --keep id").table
    assert list(found) == ["id", "prediction", "score"]
    assert (found["prediction"][:10] == -1).all()
    assert (found["prediction"][10:] == -1).mean() < 0.12
    assert ((found["score"] < 0) == (found["prediction"] < 0)).all()
    assert elmwood.load("model.elm").predict(rows).tolist() == found["prediction"].tolist()

    assert run("fit --update model.elm test.csv --json").json["rows"] == 500
    assert "already learnt" in refusal("fit --update model.elm test.csv")
    assert "target" in refusal("fit train.csv --model one-class -t price")
    assert "target" in refusal("evaluate model.elm test.csv")
