import json

import numpy as np
import pandas as pd
import pytest

import elmwood
from elmwood._workflow.models import ModelChoice


@pytest.fixture
def churn(run, rng):
    """t.csv, in which a quarter of the 600 rows leave, and are hard to tell from the rest."""
    left = np.arange(600) % 4 == 0
    table = pd.DataFrame({"a": rng.normal(size=600) + left / 2, "b": rng.normal(size=600)})
    table = table.round(3).assign(churn=np.where(left, "yes", "no"))
    table.to_csv("t.csv", index=False)
    return table


def words(result):
    return [line.split() for line in result.err.splitlines()]


def test_the_shares_before_and_after_are_those_of_the_rows(run, churn):
    result = run("sample t.csv -t churn --samples 400 --no-keep-shares")
    assert (run("sample t.csv -t churn --samples 400").table.churn == "yes").mean() == 0.25
    after = (result.table.churn == "yes").mean()
    assert after < 0.2
    assert ["yes", "25.0%", f"{after:.1%}"] in words(result)
    assert ["no", "75.0%", f"{1 - after:.1%}"] in words(result)
    assert "leave out --no-keep-shares" in result.err
    assert run("sample t.csv -t churn --samples 40 --quiet").err == ""


def test_keep_shares_keeps_them_and_json_lines_stay_rows(run, churn):
    result = run("sample t.csv -t churn --samples 100 --keep-shares --distinct --json")
    labels = [json.loads(line)["churn"] for line in result.out.splitlines()]
    assert (len(labels), labels.count("yes")) == (100, 25)
    assert ["yes", "25.0%", "25.0%"] in words(result)
    assert (
        "--keep-shares" not in result.err + run("sample t.csv -t churn --samples 40 --balance").err
    )


@pytest.mark.parametrize(
    ("label", "shown"), [("007", "007"), ("[red]x", "[red]x"), ("\x1b[2Jx", r"\x1b[2Jx")]
)
def test_labels_stay_text(run, churn, label, shown):
    churn.replace({"yes": label, "no": "10"}).to_csv("t.csv", index=False)
    result = run("sample t.csv -t churn --samples 40 --keep-shares")
    assert [shown, "25.0%", "25.0%"] in words(result)


def test_rows_without_a_target_have_no_share(run, churn):
    churn.assign(churn=churn.churn.mask(churn.index % 4 == 1)).to_csv("t.csv", index=False)
    assert ["yes", "33.3%", "33.3%"] in words(
        run("sample t.csv -t churn --samples 60 --keep-shares")
    )


def test_of_many_classes_only_some_are_listed(run, churn):
    churn.assign(churn=[f"c{k % 30}" for k in range(600)]).to_csv("t.csv", index=False)
    result = run("sample t.csv -t churn --task classification --samples 60 --keep-shares")
    assert result.err.count("3.3%") == 40
    assert "and 10 more" in result.err


def test_a_regression_has_no_shares(run, refusal, churn):
    assert "class" not in run("sample t.csv -t a --samples 40").err
    assert "--keep-shares needs classes" in refusal("sample t.csv -t a --keep-shares")


def test_the_two_quotas_exclude_each_other(refusal, churn):
    assert "Give only one" in refusal("sample t.csv -t churn --balance --keep-shares")


def test_fit_takes_the_flag_too(run, churn):
    run("fit t.csv -t churn --model markov --samples 100 --keep-shares")
    assert elmwood.load("model.elm").model.balance == "proportional"


def test_only_the_markov_classifier_keeps_shares():
    choice = ModelChoice("markov", {"keep_shares": True})
    assert choice.build(np.array(["no", "yes"]), {"no": 3, "yes": 1}).balance == "proportional"
    with pytest.raises(ValueError, match="--keep-shares needs classes"):
        choice.build(None, None)
    with pytest.raises(ValueError, match="--keep-shares is not an option of --model elm"):
        ModelChoice("elm", {"keep_shares": True})
