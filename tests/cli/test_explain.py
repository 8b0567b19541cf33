"""`explain`, the report page, and the flags that bind or bound a model."""

import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import elmwood

MARKUP = "<script>$\\x$</script>"


class Page(HTMLParser):
    """A page's tags, its text, and the text in its pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.drawn = set(), "", []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert "href" not in dict(attributes)
        if source := dict(attributes).get("src"):
            kind, content = source.split(",")
            assert kind == "data:image/svg+xml;base64"
            self.drawn.append(" ".join(ElementTree.fromstring(b64decode(content)).itertext()))

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.mark.parametrize("model", ["auto", "additive", "elm"])
def test_the_parts_add_up_to_what_predict_gives(run, homes, model):
    report = run(f"fit train.csv -t price --drop grade --model {model} --json").json
    parts = run("explain model.elm test.csv --keep id").table
    assert list(parts) == ["id", "area", "town", "noise", "base_value", "prediction"]
    assert_allclose(parts.iloc[:, 1:5].sum(axis=1), parts.prediction, rtol=1e-6)
    assert_allclose(parts.prediction, run("predict model.elm test.csv").table.prediction)
    assert np.polyfit(homes[1].area, parts.area, 1)[0] == pytest.approx(10, rel=0.05)
    squares = np.square(parts[["area", "town", "noise"]]).sum()
    assert report["importances"] == pytest.approx(dict(squares / squares.sum()), abs=0.05)


def test_either_class_can_be_explained(run, grader):
    probabilities = run("predict grade.elm test.csv --probabilities").table
    for flag, name in (("", "dear"), ("--positive cheap", "cheap")):
        parts = run(f"explain grade.elm test.csv {flag}").table
        assert set(parts.explained_class) == {name}
        assert_allclose(expit(parts.log_odds), probabilities[f"probability_{name}"], atol=1e-6)


@pytest.mark.parametrize("flags", ["", "--row 300", "--effect town", "--effect area,town"])
def test_pictures_are_drawn(run, pricer, flags):
    run(f"explain price.elm test.csv -o parts.csv --plot p.png {flags}")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--row 1", "with --plot"),
        ("--plot p.png --row 301", "300 rows"),
        ("--plot p.png --effect aera", "area"),
        ("--plot p.png --effect area,town,noise", "one column or two"),
        ("--positive dear", "regression"),
        ("--report test.csv", "test.csv"),
    ],
)
def test_misuse_is_named(refusal, pricer, flags, message):
    assert message in refusal(f"explain price.elm test.csv {flags}")
    assert not Path("p.png").exists()


def test_markup_stays_text_on_every_page(run, homes):
    table = pd.concat(homes).drop(columns="price").rename(columns={"area": f"a{MARKUP}"})
    table = table.replace({"Ely": f"c{MARKUP}", "dear": f"l{MARKUP}"})
    table.rename(columns={"grade": f"t{MARKUP}"}).to_csv("t.csv", index=False)
    run("fit t.csv -t last --model additive --report fit.html")
    run("evaluate model.elm t.csv --report evaluate.html")
    run("explain model.elm t.csv --report explain.html")
    for page in map(Page, ("fit.html", "evaluate.html", "explain.html")):
        assert "script" not in page.tags
        assert "baseline" in page.text
        assert all(f"{kind}{MARKUP}" in page.text for kind in "alt")
        assert all(f"{kind}<script>$\\x$" in "".join(page.drawn) for kind in "ac")
    assert "Calibration" in Page("evaluate.html").text


def test_evaluate_reports_coverage_and_relative_error(run, homes, pricer):
    price, found = homes[1].price, run("predict price.elm test.csv --interval 0.8").table
    report = run("evaluate price.elm test.csv --interval 0.8 --report p.html --json").json
    inside = price.between(found.lower, found.upper).mean()
    assert report["interval"]["coverage"] == pytest.approx(inside)
    assert report["mape"] == pytest.approx(abs(found.prediction / price - 1).mean())
    assert "Residuals" in Page("p.html").text


@pytest.mark.parametrize("model", ["auto", "additive", "elm"])
def test_a_chosen_threshold_is_kept_until_predict_overrides_it(run, rng, model):
    x = rng.normal(size=3000).round(3)
    table = pd.DataFrame({"x": x, "y": np.where(rng.random(3000) < expit(2 * x), "yes", "no")})
    table.to_csv("t.csv", index=False)
    run(f"fit t.csv -t y --costs 1:4 --model {model}")
    level = elmwood.load("model.elm").threshold_
    assert level == pytest.approx(0.2, abs=0.08)
    found = run("predict model.elm t.csv --probabilities").table
    assert_array_equal(found.prediction == "yes", found.probability_yes >= level)
    other = run("predict model.elm t.csv --threshold 0.7 --positive yes").table
    assert_array_equal(other.prediction == "yes", found.probability_yes >= 0.7)


def marks_in(path):
    """Count each picture's markers, and the corners of its longest line."""
    for content in re.findall(r'base64,([^"]+)"', Path(path).read_text("utf-8")):
        svg = b64decode(content).decode()
        assert "<image" not in svg  # as a dense scatter would be
        yield svg.count("<use "), max(each.count("L ") for each in re.findall(r' d="([^"]*)"', svg))


@pytest.mark.parametrize("target", ["pay", "rich"])
@pytest.mark.slow
def test_a_page_shows_bins_and_names_nobody(run, rng, target):
    who = rng.permutation(np.r_[np.arange(3).repeat(100), np.arange(100, 400)])
    table = pd.DataFrame({"email": [f"p{k}@x.org" for k in who], "age": rng.normal(size=600)})
    pay = table.age + 2 * (who == 0) + rng.normal(size=600)
    table.assign(**{target: pay if target == "pay" else pay > 0}).to_csv("t.csv", index=False)
    run(f"fit t.csv -t {target} --report fit.html")
    run("evaluate model.elm t.csv --report evaluate.html")
    for path in ("fit.html", "evaluate.html"):
        assert len(marks := list(marks_in(path))) == 5
        assert np.max(marks) <= 600 // 10 + 1
        assert set(re.findall(r"p(\d+)@", " ".join(Page(path).drawn))) == set("012")
    run("explain model.elm t.csv --report rows.html")
    assert f"p{who[0]}@" in " ".join(Page("rows.html").drawn)


def test_a_page_draws_no_effect_of_a_column_in_which_every_row_differs(run, rng):
    rich = rng.random(200) < 0.5
    notes = [f"{'big villa' if each else 'small flat'} for owner{k}" for k, each in enumerate(rich)]
    pd.DataFrame({"note": notes, "pay": rich + rng.normal(0, 0.1, 200)}).to_csv(
        "t.csv", index=False
    )
    run("fit t.csv -t pay --report fit.html")
    assert "note" in " ".join((page := Page("fit.html")).drawn)  # among the importances
    assert "The effect of note" not in page.text
    assert "owner" not in " ".join(page.drawn)


def test_a_constraint_is_on_the_positive_class(run, homes):
    run("fit train.csv -t grade --drop price --decreasing area --positive cheap")
    rows = [{"area": area, "town": "Ayr", "noise": 0} for area in range(300)]
    cheap = elmwood.load("model.elm").predict_proba(rows)[:, 0]
    assert np.diff(cheap).max() < 1e-12  # rounding
    assert cheap[0] - cheap[-1] > 0.9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t price --increasing town", "'town'"),
        ("-t price --increasing area --decreasing area", "both"),
        ("-t price --increasing area --model elm", "--increasing"),
        ("-t price --costs 1:5", "regression"),
        ("-t grade --choose-threshold f1", "--positive"),
        ("-t price --no-store-rows --model kernel", "--no-store-rows"),
    ],
)
def test_a_bond_that_cannot_hold_is_refused(refusal, homes, flags, message):
    assert message in refusal(f"fit train.csv {flags}")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "elm"])
def test_each_command_says_when_rows_are_held(run, rng, model):
    table = pd.DataFrame(rng.uniform(-1, 1, (500, 3)), columns=list("abc"))
    table.assign(y=table.prod(axis=1)).to_csv("t.csv", index=False)
    for flag in ("", "--no-store-rows", "--store-rows"):
        holds = flag == "--store-rows"
        for line in (
            f"fit t.csv -t y --model {model} {flag}",
            "inspect model.elm",
            "export model.elm -o model.onnx",
            "export model.elm -o small.elm",
        ):
            said = run(line)
            assert f"Holds training rows: {'yes' if holds else 'no.'}" in said.out + said.err
        assert bool(run("inspect model.elm --json").json["training_rows_held"]) == holds
