from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import TimeSeriesSplit

import elmwood
from elmwood._models.additive import training as additive
from elmwood._models.auto import rows as auto_rows
from elmwood._models.auto.effort import EFFORTS
from elmwood._workflow.models import MODELS
from elmwood.cli.fit import Effort, Model

ELM = "--model elm --neurons 20"


def test_fit_explains_itself_and_saves_a_model_of_raw_columns(run, homes):
    _, test = homes
    out = run("fit train.csv --target grade --drop price --effort fast").out
    for part in (
        "classification of 'grade' into 2 classes",
        "dropped: it is an identifier",
        "3 categories",
        "for new rows like these, by cross-validation",
        "standard error",
        "baseline (always 'cheap')",
        "AUC",
        "precision",
        "Can be exported to ONNX: yes",
    ):
        assert part in out
    assert out.partition("mattered most\n")[2].split()[0] == "area"
    model = elmwood.load("model.elm")
    labels = model.predict(test[["noise", "town", "area"]])
    assert np.mean(labels == test.grade) > 0.9
    assert (model.predict(pl.read_csv("test.csv")) == labels).all()


def test_the_flags_offer_what_the_library_has():
    assert list(Model) == list(MODELS)
    assert list(Effort) == list(EFFORTS)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("auto", "one-class")])
@pytest.mark.slow
def test_every_model_learns_each_task_that_it_has(run, refusal, homes, name):
    classifier, regressor, takes = MODELS[name]
    size = "--neurons 30" if "neurons" in takes else ""
    for kind, columns, score in (
        (classifier, "-t grade --drop price --task classification", "accuracy"),
        (regressor, "-t price --drop grade --task regression", "r2"),
    ):
        line = f"fit train.csv {columns} --model {name} {size} --holdout 0.3"
        if kind is None:
            assert "does only" in refusal(line)
            continue
        run(line)
        assert run("inspect model.elm --json").json["estimator"] == kind
        assert run("evaluate model.elm test.csv --json").json[score] > 0.9


def test_the_model_is_the_librarys_on_every_row(run, wave):
    X, y = wave
    pd.DataFrame(np.column_stack([y, X])).to_csv("t.csv", index=False, header=False)
    run(f"fit t.csv -t first {ELM} --seed 3 --holdout 0.5")
    expected = elmwood.ELMRegressor(20, random_state=3).fit(X, y).predict(X)
    np.testing.assert_allclose(run("predict model.elm t.csv").table.prediction, expected, atol=1e-6)


def test_the_estimate_is_honest_about_noise(run, homes, rng):
    homes[0].assign(price=rng.normal(size=200)).to_csv("t.csv", index=False)
    report = run("fit t.csv -t price --model kernel --alpha 1e-6 --json").json
    assert run("evaluate model.elm t.csv --json").json["r2"] > 0.5  # it has memorised
    assert report["estimate"]["method"] == "cross_validation"
    assert report["estimate"]["rows"] == 200
    assert report["estimate"]["r2"] < 0


def test_importances_follow_the_columns_that_matter(pricer):
    assert list(pricer["importances"]) == ["area", "town", "noise"]
    assert pricer["importances"]["noise"] < 0.01


def test_leave_one_out_counts_every_copy_of_a_row(run):
    rows = ["a,yes"] * 90 + ["a,no"] * 2 + ["b,no"] * 7 + ["b,yes"]
    Path("t.csv").write_text("\n".join(["x,y", *rows]))
    estimate = run("fit t.csv -t y --effort fast --json").json["estimate"]
    assert (estimate["rows"], estimate["baseline"]["accuracy"]) == (100, pytest.approx(0.91))


def test_a_class_that_no_trial_has_seen_counts_as_missed(run):
    Path("t.csv").write_text("x,y\n" + "".join(f"{k % 7},{'ab'[k == 9]}\n" for k in range(50)))
    estimate = run(f"fit t.csv -t y {ELM} --json").json["estimate"]
    assert (estimate["rows"], estimate["classes"]["b"]["recall"]) == (50, 0)


def test_groups_are_held_out_whole(run, rng):
    patient = np.repeat(np.arange(30), 6)
    x = rng.normal(size=(30, 3))[patient] + rng.normal(0, 0.01, (180, 3))
    table = pd.DataFrame(x, columns=list("abc")).assign(who=patient, y=rng.normal(size=30)[patient])
    table.to_csv("t.csv", index=False)  # near-copies leave together unasked
    assert run("fit t.csv -t y --model kernel --drop who --json").json["estimate"]["r2"] < 0.2
    table.assign(y=table.y + rng.normal(0, 0.05, 180)).to_csv("t.csv", index=False)
    report = run("fit t.csv -t y --model kernel --drop who --json").json
    assert report["random_estimate"]["r2"] > 0.9
    assert report["estimate"]["r2"] < 0.2  # dropping the column does not make the rows independent
    report = run("fit t.csv -t y --model kernel --group who --json").json
    assert report["estimate"]["r2"] < 0.2
    assert report["columns"]["who"] == "groups the rows"


def test_dates_in_any_order_get_a_score_on_the_latest_rows(run, rng):
    days = pd.date_range("2024-01-01", periods=200)
    table = pd.DataFrame({"day": days, "x": rng.normal(size=200), "y": (np.arange(200) / 50) ** 3})
    table.to_csv("t.csv", index=False)
    result = run(f"fit t.csv -t y {ELM} --alpha 0.01 --json")
    usual, latest = result.json["random_estimate"], result.json["latest_estimate"]
    assert result.json["estimate"] == latest
    assert "warning: The error is clearly worse on later rows by 'day'" in result.err
    assert latest["rows"] == 50
    assert latest["rmse"] > 2 * usual["rmse"]
    asked = run(f"fit t.csv -t y {ELM} --alpha 0.01 --time day --json").json["estimate"]
    assert (asked["description"], asked["baseline"]) == (latest["description"], latest["baseline"])
    assert asked["rmse"] > 2 * usual["rmse"]

    table.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    assert run(f"fit t.csv -t y {ELM} --alpha 0.01 --json").json["estimate"]["method"] == "time"
    assert run(f"fit t.csv -t y {ELM} --independent --json").json["latest_estimate"] is None
    assert run(f"fit t.csv -t y {ELM} --time day --json").json["estimate"]["rows"] == 50


def test_rows_with_no_target_are_skipped_or_used_unlabelled(run, homes):
    train, _ = homes
    train.loc[60:, "grade"] = ["", "?"] * 70
    train.drop(columns="price").to_csv("t.csv", index=False)
    assert "60 rows; 140 with no target were skipped" in run(f"fit t.csv -t grade {ELM}").out
    report = run("fit t.csv -t grade --model semi --neurons 20 --holdout 0.5 --json").json
    assert (report["rows"], report["estimate"]["rows"]) == (200, 30)


def test_a_few_whole_numbers_state_the_rule_and_the_other_task(run, homes):
    table = homes[0].assign(stars=homes[0].price // 500).astype({"stars": int})
    table.to_csv("t.csv", index=False)
    assert "use --task regression" in run(f"fit t.csv -t stars {ELM}").out
    assert np.mean(elmwood.load("model.elm").predict(table) == table.stars) > 0.7
    assert run(f"fit t.csv -t stars {ELM} --task regression --json").json["estimate"]["r2"] > 0.8


def test_weights_of_rows_and_classes_pull_the_model(run, homes):
    train, test = homes
    wrong = train.assign(price=0.5, w=0)
    pd.concat([train.assign(w=2), wrong]).to_csv("t.csv", index=False)
    assert run(f"fit t.csv -t price --weight w {ELM} --json").json["estimate"]["r2"] > 0.9
    assert run("evaluate model.elm test.csv --json").json["r2"] > 0.9

    def share_of_dear(flags):
        run(f"fit train.csv -t grade --drop price,area {ELM} {flags}")
        return np.mean(elmwood.load("model.elm").predict(test) == "dear")

    shares = [share_of_dear(f) for f in ("", "--class-weight balanced", "--class-weight dear=50")]
    assert shares[0] < shares[1] < shares[2]


def test_categorical_overrides_numbers(run, homes):
    homes[0].assign(zone=np.arange(200) % 4).to_csv("t.csv", index=False)
    report = run(f"fit t.csv -t price --categorical zone {ELM} --json").json
    assert report["columns"]["zone"] == "4 categories"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--target. The columns are 'id', 'area'"),
        ("-t prize", "Did you mean 'price'?"),
        ("-t id", "identifier"),
        ("-t town --task regression", "needs numbers"),
        ("-t price --drop price", "is the target"),
        ("-t price --drop id,area,town,noise,grade", "no column left"),
        ("-t price --weight noise", "negative at line"),
        ("-t price --weight town", "needs a column of numbers"),
        ("-t price --time area --group town", "only one"),
        ("-t price --neurons 5", "not an option of --model auto"),
        ("-t price --class-weight balanced", "needs classes"),
        ("-t grade --class-weight deer=2", "the classes are 'cheap', 'dear'"),
        ("-t grade --model markov --samples 900", "--samples"),
        ("-t price -o train.csv", "would be overwritten"),
        ("-t price -o absent/model.elm", "no folder absent"),
    ],
)
def test_mistakes_get_one_line_and_leave_the_old_model(refusal, homes, flags, message):
    Path("model.elm").write_text("old")
    assert message in refusal(f"fit train.csv {flags}")
    assert Path("model.elm").read_text() == "old"


def test_too_many_classes_are_refused(refusal):
    Path("t.csv").write_text("x,y\n" + "".join(f"{k},c{k % 1001}\n" for k in range(3003)))
    assert "more than 1,000 classes" in refusal("fit t.csv -t y")


@pytest.mark.parametrize("model", ["auto", "elm"])
def test_a_tiny_table_still_gives_a_model(run, model):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n")
    run(f"fit t.csv -t y --model {model}")
    assert len(run("predict model.elm t.csv").table) == 2


def test_a_rare_class_that_is_missed_gets_a_remedy(run, rng):
    x = rng.normal(size=600).round(3)
    sold = np.where(x + rng.normal(size=600) > 1.8, "yes", "no")
    pl.DataFrame({"x": x, "sold": sold}).write_csv("t.csv")
    assert "'yes' is rare" in run("fit t.csv -t sold --effort fast").err
    assert "rare" not in run("fit t.csv -t sold --effort fast --class-weight balanced").err


@pytest.mark.parametrize("model", ["additive", "auto"])
def test_large_categories_and_dates_reach_the_additive_model(run, rng, model):
    shop, days = rng.integers(300, size=4000), pd.date_range("2010-01-01", periods=4000)
    sales = rng.normal(size=300)[shop] + 2 * days.is_month_end + rng.normal(0, 0.1, 4000)
    table = pd.DataFrame({"shop": [f"s{k}" for k in shop], "day": days, "sales": sales})
    table = table.sample(frac=1, random_state=0)
    table[:3500].to_csv("train.csv", index=False)
    table[3500:].to_csv("test.csv", index=False)
    report = run(f"fit train.csv -t sales --model {model} --independent --json").json
    assert report["estimate"]["rmse"] < 0.2
    assert list(report["importances"]) == ["shop", "day"]
    assert run("evaluate model.elm test.csv --json").json["rmse"] < 0.15
    refitted = elmwood.load("model.elm").fit(table[:3500], table.sales[:3500])
    assert refitted.score(table[3500:], table.sales[3500:]) > 0.98


def test_the_additive_model_can_be_held_to_main_effects(run, homes):
    run("fit train.csv -t price --drop grade --model additive --interactions 0")
    assert elmwood.load("model.elm").model.n_interactions == 0


def test_a_stream_needs_no_time_column_and_is_scored_before_it_learns(run, rng):
    x = rng.normal(size=1200)
    table = pd.DataFrame({"x": x, "up": np.where((x > 0) ^ (np.arange(1200) > 400), "yes", "no")})
    table[:1000].to_csv("t.csv", index=False)
    table[1000:].to_csv("new.csv", index=False)
    estimate = run("fit t.csv -t up --model elm --forgetting auto --json").json["estimate"]
    assert (estimate["method"], estimate["rows"]) == ("test_then_train", 500)
    assert 0.85 < estimate["accuracy"] < 1
    assert "forgetting auto" in run("fit new.csv --update model.elm").out
    assert run("evaluate model.elm new.csv --json").json["accuracy"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "elm"])
def test_intervals_hold_on_the_later_rows_of_a_wandering_series(run, rng, model):
    days = pd.date_range("2020-01-01", periods=1500)
    y = (
        5 * np.sin(np.arange(1500) / 9)
        + 3 * np.sin(np.arange(1500) / 23)
        + rng.normal(0, 0.1, 1500)
    )
    table = pd.DataFrame({"day": days, "y": y})
    table[:1200].to_csv("t.csv", index=False)
    table[1200:].to_csv("new.csv", index=False)
    line = "evaluate model.elm new.csv --interval 0.9 --json"
    unasked = run(f"fit t.csv -t y --model {model} --json").json
    assert unasked["estimate"]["method"] == "time"
    assert run(line).json["interval"]["mean_width"] > 2 * unasked["estimate"]["rmse"]
    run(f"fit t.csv -t y --model {model} --time day")
    assert run(line).json["interval"]["coverage"] > 0.75


@pytest.mark.parametrize(
    ("flag", "kind"),
    [("auto", elmwood.AutoELMRegressor), ("additive", elmwood.AdditiveELMRegressor)],
)
def test_time_fits_what_python_fits_with_cv_and_no_more(run, homes, monkeypatch, flag, kind):
    table = homes[0][["area", "town", "price"]].assign(day=pd.date_range("2024", periods=200))
    table.to_csv("t.csv", index=False)
    fits, fit = [], additive._fit
    monkeypatch.setattr(additive, "_fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    estimate = run(f"fit t.csv -t price --time day --model {flag} --json").json["estimate"]
    by_command, X = len(fits), table.drop(columns="price")
    twin = kind(cv=TimeSeriesSplit(2, test_size=50), random_state=0).fit(X, table.price)
    assert len(fits) == 2 * by_command
    model = elmwood.load("model.elm")
    np.testing.assert_allclose(model.predict_interval(X), twin.predict_interval(X))
    np.testing.assert_allclose(model.model.predict(model.features(X)), twin.predict(X))
    if flag == "auto":
        errors = (twin.loo_predictions_ - table.price[twin.loo_indices_]).loc[150:]
        assert estimate["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    document = Path("model.elm").read_bytes().split(b"\n")[2]
    assert (document.count(b'"encoders"'), document.count(b'"coverages"')) == (1, 1)


def test_a_plain_elms_estimate_by_time_has_to_extrapolate_as_the_model_will(run, rng):
    days, a = np.arange(500), rng.standard_normal(500)
    y = a + 0.05 * days + rng.normal(0, 0.3, 500)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=500), "a": a, "y": y})
    table[:400].to_csv("t.csv", index=False)
    table[400:].to_csv("later.csv", index=False)
    claimed = run("fit t.csv -t y --model elm --time day --json").json["estimate"]["rmse"]
    assert claimed > 0.6 * run("evaluate model.elm later.csv --json").json["rmse"]


@pytest.mark.parametrize("flag", ["--time t", "--group shop"])
@pytest.mark.parametrize("model", [ELM, "--model additive"])
def test_the_share_that_is_scored_does_not_change_the_model(run, homes, flag, model):
    table = homes[0][["area", "town", "grade"]].assign(t=np.arange(200), shop=np.arange(200) % 20)
    table.to_csv("t.csv", index=False)
    run(f"fit t.csv -t grade {model} {flag} -o usual.elm")
    estimate = run(f"fit t.csv -t grade {model} {flag} --holdout 0.05 --json").json["estimate"]
    assert estimate["rows"] == 10
    ours, usual = (elmwood.load(name).predict_proba(table) for name in ("model.elm", "usual.elm"))
    np.testing.assert_array_equal(ours, usual)


def test_an_estimate_from_a_sample_of_its_rows_says_so(run, rng, monkeypatch):
    monkeypatch.setattr(auto_rows, "_STACKING_ROWS", 300)
    X = rng.uniform(-1, 1, (1200, 3))
    pd.DataFrame(X, columns=[*"abc"]).assign(y=X.prod(axis=1)).to_csv("t.csv", index=False)
    for flags, is_sampled in {"--effort fast": True, "--model additive": False}.items():
        found = run(f"fit t.csv -t y {flags} --json").json["estimate"]
        assert ("sample" in found["description"]) == (found["rows"] < 1200) == is_sampled


@pytest.mark.parametrize("model", [ELM, "--model additive"])
def test_a_grouped_estimate_counts_rows_by_their_own_weights_and_not_their_classs(
    run, homes, model
):
    table = homes[0].assign(shop=np.arange(200) % 20, w=np.arange(200) % 3 + 1)
    table.to_csv("t.csv", index=False)
    flags = "--drop price --group shop --weight w --class-weight dear=9 --json"
    estimate = run(f"fit t.csv -t grade {model} {flags}").json["estimate"]
    cheap = np.average(table.grade == "cheap", weights=table.w)
    assert (estimate["rows"], estimate["baseline"]["accuracy"]) == (200, pytest.approx(cheap))
