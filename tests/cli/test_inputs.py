"""Files, labels and flags that could be taken the wrong way."""

import errno
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import elmwood
from elmwood._workflow import fitting, updating
from elmwood.cli import main


def test_a_parquet_file_is_encoded_as_its_frame_is(run, rng):
    pytest.importorskip("pyarrow")
    steps = rng.permutation(60)
    X = pd.DataFrame(
        {
            "shop": pd.Categorical(steps % 4 * 10),
            "open": steps % 2 == 0,
            "month": pd.period_range("2020-01", periods=60, freq="M"),
            "quarter": pd.period_range("2020Q1", periods=3, freq="Q")[steps % 3],
            "band": pd.interval_range(0, 3)[steps % 3],
            "wait": pd.to_timedelta(steps, "h"),
            "when": pd.date_range("2020", periods=60, freq="5h", tz="Asia/Tokyo"),
        },
        index=steps,
    )
    X.assign(y=rng.normal(size=60)).to_parquet("t.parquet")
    assert run("fit t.parquet -t last --model elm --json").json["target"] == "y"
    assert_allclose(elmwood.load("model.elm").features(X), elmwood.TableEncoder().fit_transform(X))


def test_a_stored_index_is_used_only_when_it_is_named(run, homes):
    pytest.importorskip("pyarrow")
    table = homes[0].assign(day=pd.date_range("2024", periods=200)).set_index(["id", "day"])
    table.to_parquet("t.parquet")
    fit = "fit t.parquet -t price --model elm --json"
    assert not {"id", "day"} & run(fit).json["columns"].keys()
    assert run("predict model.elm t.parquet --keep id").table["id"].equals(homes[0]["id"])
    assert "date" in run(f"{fit} --time day --drop id").json["columns"]["day"]
    assert len(run("predict model.elm t.parquet").table) == 200


def test_a_categorical_column_of_digits_stays_one_in_parquet(run, rng):
    codes = pl.Series(rng.integers(20, size=99)).cast(pl.String).cast(pl.Categorical)
    pl.DataFrame({"shop": codes, "y": rng.normal(size=99)}).write_parquet("t.parquet")
    assert "categories" in run("fit t.parquet -t y --model elm --json").json["columns"]["shop"]
    assert run("fit t.parquet -t shop --model elm --json").json["task"] == "classification"


@pytest.mark.parametrize("form", ["parquet", "ndjson"])
def test_a_file_of_lists_is_refused_until_they_are_dropped(run, refusal, rng, form):
    x = rng.normal(size=(30, 2))
    getattr(pl.DataFrame({"v": x.tolist(), "x": x[:, 0], "y": x[:, 1]}), f"write_{form}")("t")
    assert "'v' holds lists" in refusal("fit t -t y --model elm")
    run("fit t -t y --model elm --drop v")


@pytest.mark.parametrize(
    ("names", "others", "classes"),
    [
        (["ash", "oak"], ["-1"], ["ash", "oak"]),
        (["ash", "oak"], ["-1.0", ""], ["ash", "oak"]),
        (["0", "1"], ["-1"], ["0", "1"]),
        (["-1", "1"], [""], ["-1", "1"]),
        (["0", "1"], ["-1", ""], ["-1", "0", "1"]),
    ],
)
def test_minus_one_is_no_label_unless_it_is_plainly_a_class(run, rng, names, others, classes):
    labels = np.where(np.arange(60) < 20, names * 30, np.resize(others, 60))
    pd.DataFrame({"x": rng.normal(size=60), "y": labels}).to_csv("t.csv", index=False)
    result = run("fit t.csv -t y --model semi --neurons 20 --json")
    assert list(result.json["class_rows"]) == classes
    assert ("--relabel=-1" in result.err) == ("-1" not in names)


def test_minus_one_that_pandas_read_as_text_is_no_label(rng):
    y = pd.Series(["ash", "oak", "-1"] * 10)
    model = elmwood.SemiSupervisedELMClassifier().fit(rng.normal(size=(30, 2)), y)
    assert model.classes_.tolist() == ["ash", "oak"]


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("fit train.csv --target area --target price", "--target"),
        ("fit train.csv -t area --target=price", "--target"),
        ("fit train.csv -t area --group town --group id", "--group"),
        ("forecast train.csv --horizon 1 --series a --series b", "--series"),
        ("fit train.csv -t price --model elm --neurons 5 --neurons 7", "--neurons"),
        ("fit train.csv -t price --no-header --header", "--header"),
    ],
)
def test_a_flag_with_two_values_is_refused(refusal, line, flag):
    message = refusal(line, 2)
    assert flag in message
    assert "one value" in message


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("model", ["elm", "robust", "markov"])
def test_a_wild_target_is_named_once_by_its_line(run, homes, model):
    table = homes[0].copy()
    table.loc[:4, "price"], table.loc[117, "price"] = None, 9_999_999
    table.to_csv("t.csv", index=False)
    said = [
        line
        for line in run(f"fit t.csv -t price --model {model}").err.splitlines()
        if "The target" in line
    ]
    assert len(said) == (model == "elm")
    assert all("in line 119 " in line and "use --model robust" in line for line in said)


def test_a_wild_target_is_set_aside_before_the_error_is_estimated(run, homes):
    table = homes[0].copy()
    table.drop(index=117).to_csv("clean.csv", index=False)
    table.loc[117, "price"] = 9_999_999
    table.to_csv("t.csv", index=False)
    clean, wild = (
        run(f"fit {name}.csv -t price --model additive --json") for name in ("clean", "t")
    )
    assert "in line 119. If that is real, use --keep-outliers" in wild.err
    assert wild.json["rows"] == len(table) - 1
    assert wild.json["estimate"]["rmse"] == pytest.approx(clean.json["estimate"]["rmse"], rel=0.05)
    kept = run("fit t.csv -t price --model additive --keep-outliers --json")
    assert kept.json["estimate"]["rmse"] > 100_000


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize(
    "command",
    [
        "fit t.csv -t price --model elm --activation relu",
        "fit t.csv -t grade --model kernel --kernel linear",
        "embed t.csv --mapping linear",
        "embed t.csv --mapping linear -t grade",
    ],
)
def test_a_wild_input_is_named_once_by_its_line_and_column(run, homes, command):
    table = homes[0].copy()
    table.loc[:4, ["price", "grade"]], table.loc[117, "noise"] = None, 9999
    table.to_csv("t.csv", index=False)
    (said,) = (line for line in run(command).err.splitlines() if "without bound" in line)
    assert "Column 'noise' holds 9999 in line 119," in said


def test_a_flag_may_repeat_itself(run, homes):
    run("fit train.csv -t price -t price -q -q --drop id --drop grade --model elm")


def test_a_sample_reads_back_as_it_was(run, homes):
    table = homes[0].replace({"dear": "+ve", "cheap": "-ve", "Ayr": "=Ayr"})
    table.rename(columns={"grade": "+/-ve"}).to_csv("t.csv", index=False)
    run("sample t.csv -t +/-ve --samples 80 -o s.csv")
    assert ",'+ve\n" in Path("s.csv").read_text()
    assert set(run("fit s.csv -t +/-ve --model elm --json").json["class_rows"]) == {"+ve", "-ve"}
    assert "new to the model: '=Ayr'" not in run("evaluate model.elm t.csv").err


@pytest.mark.parametrize("in_chunks", [False, True])
def test_rows_that_are_added_again_are_refused(run, homes, monkeypatch, in_chunks):
    if in_chunks:
        monkeypatch.setattr(fitting, "IN_MEMORY_CELLS", 10)
    run("fit train.csv -t grade --model elm --neurons 20")
    homes[1][::-1].to_json("again.jsonl", orient="records", lines=True)
    homes[1].assign(grade=homes[1]["grade"].to_numpy()[::-1]).to_csv("other.csv", index=False)
    for name, twice in {"test.csv": 0, "again.jsonl": 1, "train.csv": 1, "other.csv": 0}.items():
        before = elmwood.load("model.elm").report["rows"]
        assert ("already learnt" in run(f"fit --update model.elm {name}", twice).err) == twice
        assert (elmwood.load("model.elm").report["rows"] == before) == twice


def test_an_update_waits_for_another_and_both_are_added(run, pricer, monkeypatch):
    waiting, update = threading.Event(), updating.update
    pd.read_csv("train.csv").assign(price=lambda t: t.price + 1).to_csv("more.csv", index=False)

    def second():
        with pytest.raises(SystemExit):
            main(["fit", "--update", "./price.elm", "more.csv"])
        waiting.set()

    def overtaken(*arguments):
        monkeypatch.setattr(updating, "update", update)
        other.start()
        waiting.wait()  # until the other has either finished or been held up
        return update(*arguments)

    other = threading.Thread(target=second)
    monkeypatch.setattr("elmwood.cli.console.Console.say", lambda *_: waiting.set())
    monkeypatch.setattr(updating, "update", overtaken)
    run("fit --update price.elm test.csv")
    other.join()
    assert elmwood.load("price.elm").report["rows"] == 200 + 300 + 200


@pytest.mark.filterwarnings("always:flock not supported")  # filelock's, which the command shows
def test_an_update_finishes_on_a_file_system_without_flock(run, pricer, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    done = run("fit --update price.elm test.csv --json")
    assert done.json["rows"] == 500
    assert "warning: flock not supported" in done.err
