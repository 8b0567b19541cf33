import shlex
from pathlib import Path

import numpy as np
import pytest

import elmwood


def test_class_scores_match_a_count_by_hand(run, grader, homes):
    test, model = homes[1], elmwood.load("grade.elm")
    truth, chance = (test.grade == "dear").to_numpy(), model.predict_proba(test)[:, 1]
    for flags, level in (("", 0.5), ("--threshold 0.05 --positive dear", 0.05)):
        said, report = chance >= level, run(f"evaluate grade.elm test.csv --json {flags}").json
        assert report["accuracy"] == pytest.approx(np.mean(said == truth))
        assert report["classes"]["dear"]["precision"] == pytest.approx(truth[said].mean())
        assert report["classes"]["dear"]["recall"] == pytest.approx(said[truth].mean())
        assert report["confusion"][0] == [np.sum(~truth & ~said), np.sum(~truth & said)]
    assert report["auc"] == pytest.approx(np.mean(chance[truth][:, None] > chance[~truth]))
    assert report["baseline"] == {
        "prediction": "cheap",
        "accuracy": pytest.approx(1 - truth.mean()),
    }


def test_regression_scores_match_and_the_baseline_is_the_training_mean(run, pricer, homes):
    train, test = homes
    test.loc[:9, "price"] = np.nan
    test.rename(columns={"price": "paid"}).to_csv("t.csv", index=False)
    report = run("evaluate price.elm t.csv --target paid --json").json
    errors = elmwood.load("price.elm").predict(test) - test.price
    assert (report["rows"], report["rows_without_target"]) == (290, 10)
    assert report["rmse"] == pytest.approx((errors**2).mean() ** 0.5)
    assert report["r2"] == pytest.approx(1 - (errors**2).mean() / test.price.var(ddof=0))
    assert report["baseline"]["mae"] == pytest.approx(
        (test.price - train.price.mean()).abs().mean()
    )


def test_mismatched_labels_get_a_remedy_that_works(run, refusal, homes):
    names = {"cheap": "<=50K", "dear": ">50K"}
    train, test = (table.assign(grade=table.grade.map(names)) for table in homes)
    train.to_csv("train.csv", index=False)
    test.to_csv("clean.csv", index=False)
    test.assign(grade=test.grade + ".").to_csv("dotted.csv", index=False)
    run("fit train.csv -t grade --model elm")
    remedy = refusal("evaluate model.elm dotted.csv").rpartition(" use ")[2]
    assert shlex.split(remedy) == ["--relabel", "<=50K.=<=50K", "--relabel", ">50K.=>50K"]
    assert (
        run(f"evaluate model.elm dotted.csv {remedy}").out
        == run("evaluate model.elm clean.csv").out
    )


def test_a_few_unknown_labels_count_as_errors(run, grader, homes):
    test = homes[1].assign(grade=elmwood.load("grade.elm").predict(homes[1]))
    test.loc[:29, "grade"] = "free"
    test.to_csv("t.csv", index=False)
    result = run("evaluate grade.elm t.csv --json")
    assert result.json["accuracy"] == pytest.approx(0.9)
    assert "30 of 300 rows have labels that the model does not know: 'free'" in result.err


def test_names_are_printed_and_plotted_as_they_are(run, homes):
    name, labels = r"[red]cost $\x$", {"cheap": "$1_$", "dear": "[/b]"}
    table = homes[0].assign(grade=homes[0].grade.map(labels)).rename(columns={"grade": name})
    table.to_csv("t.csv", index=False)
    assert name in run("fit t.csv -t last --model elm").out
    assert "[/b]" in run("evaluate model.elm t.csv --plot p.svg").out
    assert "$1_$" in Path("p.svg").read_text()


def test_a_regression_is_plotted(run, refusal, pricer):
    run("evaluate price.elm test.csv --plot p.png")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert ".png, .svg or .pdf" in refusal("evaluate price.elm test.csv --plot p.txt")
