"""Files written by earlier releases still load, and give the outputs recorded with them."""

import json
import re

import numpy as np
import pytest
from catalogue import name_of, public_estimators
from model_records import FIXTURES, numbers, observe
from numpy.testing import assert_allclose

import elmwood
from elmwood._io.disclosure import rows_held
from elmwood._io.model_files.container import FORMAT

# Such a stream holds rows and no weights, so it is refitted.
REFITTED = FIXTURES / "format1" / "early_stream_between_predictions.elm"
FILES = sorted(set(FIXTURES.glob("*/*.elm")) - {REFITTED})


def assert_as_recorded(model, path):
    record = json.loads(path.with_suffix(".json").read_text())
    seen = observe(model, **record["inputs"])
    assert record["outputs"]
    for name, expected in record["outputs"].items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(seen[name], expected, rtol=1e-5, atol=1e-5, err_msg=name)
        else:
            assert seen[name] == expected


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_committed_file_gives_its_recorded_outputs_and_does_so_once_saved_again(path, tmp_path):
    model = elmwood.load(path)
    assert_as_recorded(model, path)
    elmwood.save(model, tmp_path / "again.elm")
    assert_as_recorded(elmwood.load(tmp_path / "again.elm"), path)


def test_a_format_1_stream_in_its_first_rows_keeps_them_all():
    X, y = numbers(4300)
    expected = (
        elmwood.ELMRegressor(8, store_rows=True, random_state=0).fit(X[:303], y[:303]).predict(X)
    )
    assert_allclose(elmwood.load(REFITTED).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("format1/AutoELMRegressor", "for its kernels"),
        ("format2/ELMClassifier", "in its neurons"),
        ("format2/NeighborEmbedding", "in its neurons"),
        ("format2/AdditiveELMRegressor", "an error"),
        ("format2/centroid_layer", "an error"),
        ("format2/shaped_intervals", "fingerprints"),
    ],
)
def test_an_old_file_is_said_to_hold_what_it_does(name, held):
    assert held in rows_held(elmwood.load(FIXTURES / f"{name}.elm"), as_read=True)


def test_every_public_estimator_has_a_file_of_the_present_format():
    names = {path.stem for path in (FIXTURES / f"format{FORMAT}").glob("*.elm")}
    assert set(map(name_of, public_estimators())) <= names, "Run make_files.py."


def records_in(value):
    if isinstance(value, dict) and "type" in value:
        yield value
    for each in value.values() if isinstance(value, dict) else value:
        if isinstance(each, dict | list):
            yield from records_in(each)


def test_the_manual_lists_the_records_that_files_hold_and_no_private_name_is_among_them():
    paths = (path for path in FILES if path.parent.name != "format1")
    records = list(records_in([json.loads(path.read_bytes().split(b"\n")[2]) for path in paths]))
    page = (FIXTURES.parents[2] / "docs" / "file-format.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", page[page.index("## Records") :], re.M))
    assert {each["type"] for each in records} | {"type"} == rows.keys()
    for each in records:
        assert [name for name in each.keys() - {"type"} if name not in rows[each["type"]]] == []
        assert [name for name in each.get("attributes", ()) if name.startswith("_")] == []
