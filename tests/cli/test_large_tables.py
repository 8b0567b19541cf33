from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import elmwood
from elmwood._utils import memory
from elmwood._workflow import fitting, rows, streaming

ELM = "--model elm --neurons 40"


@pytest.fixture
def small_memory(monkeypatch):
    """Make a few thousand rows count as a table too large to hold."""
    monkeypatch.setattr(fitting, "IN_MEMORY_CELLS", 1000)
    monkeypatch.setattr("elmwood._models.table.large._ENCODING_CELLS", 1000)
    monkeypatch.setattr(rows, "_BATCH_CELLS", 3000)
    monkeypatch.setattr(streaming, "GATHERED_CELLS", 3000)


def rings(rng, n_rows):
    x, z = rng.normal(size=(2, n_rows)).round(4)
    kind = np.array(["core", "mid", "rim"])[np.digitize(np.hypot(x, z), [0.9, 1.5])]
    return pl.DataFrame({"x": x, "z": z, "kind": kind})


def test_a_sorted_folder_is_as_good_as_a_shuffled_file(run, rng, small_memory):
    table = rings(rng, 9000)
    rings(rng, 2000).write_csv("test.csv")
    table.write_csv("shuffled.csv")
    Path("sorted").mkdir()
    for k, part in enumerate(table.sort("kind", "x").iter_slices(3000)):
        part.write_parquet(f"sorted/{k}.parquet")
    scores = []
    for source in ("shuffled.csv", "sorted"):
        report = run(f"fit {source} -t kind {ELM} --class-weight balanced --json").json
        assert (report["read_in_chunks"], report["rows"]) == (True, 9000)
        scores.append(run("evaluate model.elm test.csv --json").json["accuracy"])
        assert report["estimate"]["accuracy"] == pytest.approx(scores[-1], abs=0.04)
    assert min(scores) > 0.93
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize("split", ["", "--time z", "--group kind"])
def test_chunks_give_the_batch_fit_of_every_row(run, rng, small_memory, split):
    table = rings(rng, 6000).with_columns(y=pl.when(pl.col("x") < 2).then(pl.col("x").sin()))
    table.write_csv("t.csv")
    report = run(f"fit t.csv -t y --drop kind {ELM} --alpha 0.1 {split} --json").json
    known, model = table.drop_nulls(), elmwood.load("model.elm")
    assert report["rows_without_target"] == table["y"].null_count() > 0
    assert report["target_mean"] == pytest.approx(known["y"].mean())
    X = known["x", "z"].to_numpy()
    batch = elmwood.ELMRegressor(hidden_layer=model.model.hidden_layer_, alpha=0.1)
    np.testing.assert_allclose(model.predict(known), batch.fit(X, known["y"]).predict(X), atol=1e-4)


def test_a_class_that_the_sample_misses_is_kept(run, rng, small_memory):
    rare = pl.DataFrame({"x": [9.0] * 5, "z": [9.0] * 5, "kind": list("abcde")})
    pl.concat([rings(rng, 8000), rare]).write_csv("t.csv")
    run(f"fit t.csv -t kind {ELM}")
    assert set(elmwood.load("model.elm").classes_) == {*"abcde", "core", "mid", "rim"}


def test_a_table_too_large_for_auto_names_the_way_that_works(refusal, rng, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    rings(rng, 5000).write_csv("t.csv")
    message = refusal("fit t.csv -t kind")
    assert "too large for --model auto" in message
    assert "Use --model elm" in message


def shops(rng, n_rows):
    """Sorted by the target, which the row numbers would then give away."""
    shop, x = rng.integers(600, size=n_rows), rng.normal(size=n_rows)
    y = np.sin(x) + np.sin(shop) + rng.normal(size=n_rows)
    table = pl.DataFrame({"shop": [f"s{k}" for k in shop], "x": x, "y": y}).sort("y")
    return table.with_row_index("id")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["additive", "auto"])
def test_a_large_sorted_file_is_fitted_in_chunks_as_well_as_whole(
    run, rng, small_memory, small_samples, model
):
    table = shops(rng, 15_000)
    table.with_columns(y=pl.when(pl.col("id") % 100 > 0).then("y")).write_csv("t.csv")
    shops(rng, 10_000).write_csv("new.csv")
    facts = run(f"fit t.csv -t y --model {model} --json").json
    assert (facts["read_in_chunks"], facts["rows"], facts["rows_without_target"]) == (
        True,
        14_850,
        150,
    )
    assert facts["columns"]["shop"] == "600 categories"
    assert "numbers the rows" in facts["columns"]["id"]
    whole = run("fit t.csv -t y --model additive --holdout 0.2 -o whole.elm --json").json
    assert not whole["read_in_chunks"]
    ours, theirs = (
        run(f"evaluate {m}.elm new.csv --json").json["rmse"] for m in ("model", "whole")
    )
    assert ours < 1.01 * theirs
    assert facts["estimate"]["rmse"] == pytest.approx(ours, rel=0.04)


@pytest.mark.slow
def test_a_large_file_of_classes_takes_weights_a_threshold_and_a_report(
    run, rng, small_memory, small_samples
):
    table = shops(rng, 15_000).drop("id")
    kind = pl.when(pl.col("y") > 1.5).then(pl.lit("top")).otherwise(pl.lit("rest"))
    table.with_columns(y=kind, w=1 + pl.col("x").abs()).write_csv("t.csv")
    flags = "--weight w --class-weight balanced --costs 1:3 --positive top --increasing x"
    facts = run(f"fit t.csv -t y {flags} --effort fast --report r.html --json").json
    assert facts["read_in_chunks"]
    assert facts["estimate"]["auc"] == pytest.approx(
        run("evaluate model.elm t.csv --json").json["auc"], abs=0.04
    )


@pytest.mark.slow
def test_a_large_file_whose_later_rows_are_harder_says_so(run, rng, small_memory, small_samples):
    day = rng.integers(1000, size=15_000)
    y = np.cumsum(rng.normal(size=1000))[day] + rng.normal(size=len(day))
    dates = np.datetime64("2020-01-01") + day.astype("m8[D]")
    pl.DataFrame({"day": dates, "x": rng.normal(size=len(day)), "y": y}).write_csv("t.csv")
    estimate = run("fit t.csv -t y --model additive --json").json["estimate"]
    assert (estimate["method"], "in a sample of" in estimate["description"]) == ("time", True)


def test_a_bad_row_of_a_large_file_is_named_by_its_line(refusal, rng, small_memory, small_samples):
    y = np.where(np.arange(15_000) == 12_345, -1, rng.poisson(2, 15_000))
    pl.DataFrame({"x": rng.normal(size=15_000), "y": y}).write_csv("t.csv")
    assert "negative, which the poisson loss cannot give, in line 12,347" in refusal(
        "fit t.csv -t y --loss poisson"
    )


@pytest.mark.slow
def test_a_cluster_fits_a_folder_of_parquet_as_the_command_alone_does(
    run, refusal, rng, small_samples, monkeypatch
):
    from distributed import LocalCluster

    monkeypatch.setattr("elmwood._io.tables.records.PIECE_CELLS", 12_000)
    (table := shops(rng, 15_000)).write_csv("t.csv")
    table.with_columns(half=(pl.col("x") > 0).cast(int)).write_parquet("parts", partition_by="half")
    run("fit parts -t y --model additive -o here.elm")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        flag = f"--scheduler {cluster.scheduler_address}"
        assert run(f"fit parts -t y --model additive {flag} --json").json["rows"] == 15_000
        assert cluster.scheduler.n_tasks > 50
        assert "needs a Parquet file" in refusal(f"fit t.csv -t y {flag}")
    ours, theirs = (run(f"evaluate {m}.elm parts --json").json["rmse"] for m in ("model", "here"))
    assert ours == pytest.approx(theirs, rel=0.005)
    monkeypatch.setattr("elmwood._workflow.large_tables._CONNECTING_SECONDS", 0.2)
    assert "No Dask scheduler answers" in refusal(f"fit parts -t y {flag}")


def test_update_equals_a_fit_of_both_tables(run, homes):
    train, test = homes
    run(f"fit train.csv -t price --drop grade {ELM} --alpha 0.1")
    before = run("evaluate model.elm test.csv --json").json
    report = run("fit --update model.elm test.csv --json").json
    both, model = pd.concat([train, test]), elmwood.load("model.elm")
    assert (report["rows"], report["rows_added"]) == (500, 300)
    assert report["target_mean"] == pytest.approx(both.price.mean())
    assert report["estimate"]["rmse"] == pytest.approx(before["rmse"])
    X = model.features(both)
    batch = elmwood.ELMRegressor(hidden_layer=model.model.hidden_layer_, alpha=0.1)
    np.testing.assert_allclose(model.predict(both), batch.fit(X, both.price).predict(X), rtol=1e-6)


def test_update_reports_new_categories_and_learns_new_classes(run, grader, homes):
    more = homes[1].assign(town=homes[1].town.replace("Rye", "Wick"))
    more.loc[more.area < 60, "grade"] = "bargain"
    more.to_csv("more.csv", index=False)
    old = Path("grade.elm").read_bytes()
    err = run("fit --update grade.elm more.csv -o new.elm").err
    assert "Column 'town' holds categories that are new to the model: 'Wick'" in err
    assert "New classes were added: 'bargain'" in err
    assert Path("grade.elm").read_bytes() == old
    assert run("evaluate new.elm more.csv --json").json["classes"]["bargain"]["recall"] > 0.5


def test_update_spells_a_new_number_like_the_old_ones(run, refusal):
    Path("t.csv").write_text("x,y\n" + "1,0.0\n2,1.0\n" * 5)
    run("fit t.csv -t y --model elm")
    Path("t.csv").write_text("x,y\n2,1\n3,2\n")
    sizes = run("fit --update model.elm t.csv --json").json["class_rows"]
    assert sizes == {"0.0": 5, "1.0": 6, "2.0": 1}
    Path("t.csv").write_text("x,y\n2,1\n3,many\n")
    assert "classes are numbers" in refusal("fit --update model.elm t.csv")


def test_a_refused_or_interrupted_update_leaves_the_file(run, refusal, grader, homes, monkeypatch):
    old = Path("grade.elm").read_bytes()
    homes[1].assign(grade=homes[1].grade + ".").to_csv("dotted.csv", index=False)
    assert "--relabel cheap.=cheap" in refusal("fit --update grade.elm dotted.csv")
    assert "--neurons cannot go" in refusal("fit --update grade.elm test.csv --neurons 9")
    assert "--no-store-rows cannot go" in refusal("fit --update grade.elm test.csv --no-store-rows")

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(elmwood.ELMClassifier, "partial_fit", interrupt)
    assert not run("fit --update grade.elm test.csv", code=130).err.strip()
    assert Path("grade.elm").read_bytes() == old


def test_only_an_elm_can_be_updated(run, refusal, homes):
    assert not run("fit train.csv -t price --model kernel --json").json["updatable"]
    assert "--model elm" in refusal("fit --update model.elm test.csv")


def drifting(rng, n_rows):
    x, hour = rng.normal(size=n_rows).round(4), np.arange(n_rows)
    return pl.DataFrame({"hour": hour, "x": x, "y": np.where(hour < n_rows / 2, x, -x)})


@pytest.mark.parametrize("chunked", [False, True])
def test_forgetting_weighs_the_rows_by_their_age(run, rng, request, chunked):
    if chunked:
        request.getfixturevalue("small_memory")
    (table := drifting(rng, 4000)).write_csv("t.csv")
    flags = f"{ELM} --alpha 0.1 --time hour --drop hour --forgetting 0.998"
    report = run(f"fit t.csv -t y {flags} --json").json
    assert (report["settings"]["forgetting"], report["read_in_chunks"]) == (0.998, chunked)
    model = elmwood.load("model.elm")
    X, ages = model.features(table), np.arange(4000)[::-1]
    batch = elmwood.ELMRegressor(hidden_layer=model.model.hidden_layer_, alpha=0.1)
    expected = batch.fit(X, table["y"], 0.998**ages).predict(X)
    np.testing.assert_allclose(model.predict(table), expected, atol=1e-6)


def test_an_update_may_start_to_forget(run, rng):
    table = drifting(rng, 2000)
    table[:1000].write_csv("old.csv")
    table[1000:].write_csv("new.csv")
    run(f"fit old.csv -t y --drop hour {ELM}")
    run("fit --update model.elm new.csv -o remembers.elm")
    run("fit --update model.elm new.csv --forgetting 0.995")
    assert run("evaluate remembers.elm new.csv --json").json["r2"] < 0.2
    assert run("evaluate model.elm new.csv --json").json["r2"] > 0.95


def test_forgetting_needs_the_oldest_rows_first(refusal, rng):
    drifting(rng, 200).reverse().write_csv("t.csv")
    assert "--time" in refusal(f"fit t.csv -t y {ELM} --forgetting 0.99")
    assert "oldest first" in refusal(f"fit t.csv -t y {ELM} --forgetting 0.99 --time hour")
    assert "--model elm" in refusal("fit t.csv -t y --forgetting 0.99 --time hour")


def test_an_update_follows_a_column_that_has_left_its_range(run, rng):
    table = drifting(rng, 2000).with_columns(y=pl.col("hour") / 100 + pl.col("x"))
    table[:300].write_csv("old.csv")
    table[1000:1900].write_csv("new.csv")
    table[1900:].write_csv("next.csv")
    run(f"fit old.csv -t y {ELM}")
    assert run("fit --update model.elm new.csv").err == ""
    assert run("evaluate model.elm next.csv --json").json["rmse"] < 0.2


def test_an_exported_elm_file_is_small_and_predicts_alike(run, refusal, pricer):
    run("fit --update price.elm test.csv")
    run("export price.elm -o small.elm")
    assert Path("small.elm").stat().st_size < Path("price.elm").stat().st_size / 10
    assert run("predict small.elm test.csv").out == run("predict price.elm test.csv").out
    assert run("inspect small.elm --json").json["updatable"] is False
    assert "cannot take more rows" in refusal("fit --update small.elm test.csv")
