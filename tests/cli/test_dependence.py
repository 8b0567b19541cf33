"""Without being told, fit tries the dates and the groups that a table shows."""

import numpy as np
import pandas as pd
import pytest

import elmwood
from elmwood._core.calibration.thresholds import ThresholdRule

QUICK = "--model elm --neurons 100 --json"


def visits(rng, count=80):
    """Ten rows a patient, whose own effect no column explains."""
    who = np.arange(count).repeat(10)
    table = pd.DataFrame(
        rng.normal(size=(count, 3))[who] + rng.normal(0, 0.2, (len(who), 3)), columns=[*"abc"]
    )
    return table.assign(y=rng.normal(size=count)[who] + rng.normal(0, 0.1, len(who))), who


@pytest.mark.parametrize(
    ("name", "spelled", "flags"),
    [
        ("patient", "P{}", "--model additive --json"),
        ("code", "P{}", QUICK),
        ("code", "{}", QUICK),
        ("patient_id", "{}", f"--drop patient_id {QUICK}"),
        pytest.param("patient", "P{}", "--json", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_headline_and_the_intervals_are_for_new_groups(run, rng, name, spelled, flags):
    table, who = visits(rng, 280)
    table[name] = [spelled.format(k) for k in rng.permutation(280)[who]]
    table[:600].sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    table[600:].to_csv("new.csv", index=False)
    result = run(f"fit t.csv -t y {flags}")
    real, claimed = (
        run("evaluate model.elm new.csv --interval 0.9 --json").json,
        result.json["estimate"],
    )
    assert (claimed["method"], claimed["stands_for"]) == ("group", "new groups")
    assert claimed["rmse"] == pytest.approx(real["rmse"], rel=0.3)
    assert claimed["standard_error"]["rmse"] > 0.05  # as 60 observations have, and not 600
    assert real["interval"]["coverage"] > 0.8
    assert result.json["random_estimate"]["rmse"] < 0.7 * claimed["rmse"]
    assert f"--group {name!r}" in result.err
    assert "Also scored for new rows like these" in run("inspect model.elm").out
    alike = run(f"fit t.csv -t y {flags} --independent").json
    assert (alike["estimate"], alike["group_estimate"]) == (result.json["random_estimate"], None)


def test_probabilities_and_the_threshold_are_for_new_groups_too(run, rng):
    table, who = visits(rng, 280)
    table = table.assign(y=np.where(table.y > 0, "yes", "no"), patient=[f"P{k}" for k in who])
    table[[*"abc"]] = rng.normal(size=(2800, 3))  # or near copies would leave together anyway
    table[:600].to_csv("t.csv", index=False)
    table[600:].to_csv("new.csv", index=False)
    claimed = run(f"fit t.csv -t y {QUICK} --choose-threshold f1").json["estimate"]
    assert claimed["method"] == "group"
    real = run("evaluate model.elm new.csv --json").json
    assert max(real["log_loss"], claimed["log_loss"]) < 0.72  # of log 2 at best
    assert real["classes"]["yes"]["f1"] > 0.6  # of 2/3, by calling all positive
    run(f"fit t.csv -t y {QUICK} --independent -o sure.elm")
    unsure, sure = (elmwood.load(f).predict_proba(table[:600]) for f in ("model.elm", "sure.elm"))
    assert np.array_equal(unsure.argmax(axis=1), sure.argmax(axis=1))
    assert np.ptp(unsure) < np.ptp(sure) / 2


def test_categories_measures_and_harmless_groups_and_dates_leave_the_headline_alone(run, rng):
    job, age = rng.zipf(1.3, 900) % 200, rng.integers(20, 70, 900)
    table = pd.DataFrame(
        {"job": [f"j{k}" for k in job], "town": rng.choice([*"abcdef"], 900), "age": age}
    )
    table["y"] = rng.normal(size=200)[job] + (table.town < "c") + age / 20 + rng.normal(0, 0.2, 900)
    table.to_csv("t.csv", index=False)
    assert run("fit t.csv -t y --model additive --json").json["group_estimate"] is None
    table.assign(customer=np.arange(900) % 90, day=pd.date_range("2020", periods=900)).to_csv(
        "t.csv", index=False
    )
    result = run("fit t.csv -t y --model additive --interactions 0 --json")
    assert "random_estimate" not in result.json
    assert "'customer'" in result.json["group_estimate"]["description"]
    assert result.json["latest_estimate"]["rows"] == 225
    assert "worse" not in result.err


def test_the_worst_of_several_dates_leads_even_if_it_is_dropped(run, rng):
    days = pd.date_range("2020", periods=300)
    table = pd.DataFrame(
        {"born": rng.permutation(days), "sold": days, "price": np.linspace(0, 5, 300)}
    )
    table.assign(y=table.price**3 + rng.normal(size=300)).sample(frac=1, random_state=0).to_csv(
        "t.csv", index=False
    )
    assert "'sold'" in run(f"fit t.csv -t y --drop sold {QUICK}").json["estimate"]["description"]


@pytest.mark.parametrize("flags", ["", "--time day"])
def test_a_quiet_latest_quarter_does_not_vouch_for_a_series_that_wanders(run, rng, flags):
    steps = rng.normal(size=600) * np.where(np.arange(600) < 450, 1, 0.1)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=600), "y": steps.cumsum()})
    table.to_csv("t.csv", index=False)
    found = run(f"fit t.csv -t y --model additive {flags} --json").json["estimate"]
    assert found["rows"] == 300
    assert found["rmse"] > 2 * np.sqrt(np.mean(np.square(steps[450:].cumsum())))


def test_a_thresholds_scores_are_from_rows_that_did_not_choose_it(run, monkeypatch, homes):
    sizes, fitted = [], ThresholdRule.fitted
    monkeypatch.setattr(
        ThresholdRule, "fitted", lambda *given: sizes.append(len(given[1])) or fitted(*given)
    )
    run(f"fit train.csv -t grade --drop price --costs 1:3 --positive dear {QUICK}")
    assert sizes == [200, *[160] * 5]


def test_an_update_renews_the_intervals(run, rng):
    x = rng.normal(size=5000)
    table = pd.DataFrame({"x": x, "y": rng.normal(x, np.where(np.arange(5000) < 500, 0.1, 1))})
    for name, rows in {"t": table[:500], "more": table[500:3000], "new": table[3000:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    run(f"fit t.csv -t y {QUICK}")
    run("fit more.csv --update model.elm")
    held = run("evaluate model.elm new.csv --interval 0.9 --json").json["interval"]["coverage"]
    assert held == pytest.approx(0.9, abs=0.03)


def test_independent_is_refused_beside_its_opposites(refusal, homes):
    assert "only one" in refusal("fit train.csv -t price --group town --independent")
