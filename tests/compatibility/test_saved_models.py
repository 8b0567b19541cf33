"""Files written by earlier releases still load, and give the outputs recorded with them."""

import json

import numpy as np
import pytest
from catalogue import name_of, public_estimators
from model_records import FIXTURES, observe
from numpy.testing import assert_allclose

import elmwood
from elmwood._io.model_files import files as model_files
from elmwood._io.model_files import migrations, registry
from elmwood._io.model_files.container import read_contents, write_contents

FILES = sorted(FIXTURES.glob("*/*.elm"))


def contents_of(path):
    with path.open("rb") as file:
        return read_contents(file, migrations.FORMAT)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_committed_file_gives_its_recorded_outputs(path):
    record = json.loads(path.with_suffix(".json").read_text())
    seen = observe(elmwood.load(path), **record["inputs"])
    assert record["outputs"]
    for name, expected in record["outputs"].items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(seen[name], expected, rtol=1e-5, atol=1e-5, err_msg=name)
        else:
            assert seen[name] == expected


def test_every_public_estimator_and_every_part_has_a_file():
    remedy = "Add it to storage/registry.py, and run tests/compatibility/make_files.py."
    assert set(map(name_of, public_estimators())) <= {path.stem for path in FILES}, remedy
    tags = {record["type"] for path in FILES for record in contents_of(path).objects}
    assert {*registry.ESTIMATORS, *registry.PARTS} - tags == set(), remedy


def test_every_earlier_format_has_a_step():
    assert set(migrations.STEPS) == set(range(1, migrations.FORMAT))


def test_steps_are_applied_in_order_from_the_files_own_format(tmp_path, monkeypatch):
    def rename(old, new):
        def step(contents):
            for record in contents.objects:
                if record["type"] == "readout":
                    record["fields"][new] = record["fields"].pop(old)

        return step

    now = migrations.FORMAT
    path = FIXTURES / f"format{now}" / "ELMRegressor.elm"
    expected, old = elmwood.load(path).coef_, contents_of(path)
    rename("coef", "beta")(old)
    with (tmp_path / "old.elm").open("wb") as file:
        write_contents(old, file)
    steps = {now - 1: None, now: rename("beta", "weights"), now + 1: rename("weights", "coef")}
    monkeypatch.setattr(migrations, "STEPS", steps)
    for module in (migrations, model_files):
        monkeypatch.setattr(module, "FORMAT", now + 2)
    assert (elmwood.load(tmp_path / "old.elm").coef_ == expected).all()
