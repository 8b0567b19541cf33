"""The script that builds the benchmarks' data folder. Every download here is a local file."""

import gzip
import importlib
import io
import re
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from elmwood.datasets.markov_paper import _SOURCES

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    fetch_data, recipes, suite = map(importlib.import_module, ["fetch_data", "recipes", "suite"])

ABALONE, MAGIC = "uci/abalone.data", "uci/magic04.data"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Give an empty data folder, and take away every recipe that has an address."""
    offline = {file: recipe for file, recipe in recipes.RECIPES.items() if not recipe.addresses}
    monkeypatch.setattr(fetch_data, "RECIPES", offline)
    monkeypatch.setenv("ELMWOOD_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def serve(folder, tmp_path):
    """Put a real recipe back, with local sources and their shape. None is a missing source."""

    def add(file, shape, *contents):
        assert len(contents) == len(recipes.RECIPES[file].addresses)
        paths = [tmp_path / f"{Path(file).name}-{i}" for i in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if content is not None:
                path.write_bytes(content)
        addresses = [path.as_uri() for path in paths]
        fetch_data.RECIPES[file] = replace(recipes.RECIPES[file], addresses=addresses, shape=shape)

    return add


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def zip_of(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def tar_of(name, content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo(name)).size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def test_the_recipes_are_the_files_that_the_benchmarks_read():
    code = (BENCHMARKS / "series.py").read_text("utf-8")
    series = re.findall(r'read\("(\w+)"\)', code)
    series += re.findall(r'\("(\w+)", (?:"\w+"|None), \w+, ', code)  # the single series' jobs
    series += re.findall(r"\w+", re.search(r"map\(cells, \[(.*)\]\)", code)[1])
    read = {
        *(file for file, *_ in (suite.CLASSIFICATION | suite.REGRESSION).values()),
        *(f"arrays/{name}.npz" for name in suite.ARRAYS.values()),
        *(f"uci/{source.file}" for source in _SOURCES.values()),
        *(f"business/{name}.csv.gz" for name in recipes.BUSINESS),
        *(f"series/{name}.csv.gz" for name in series),
        "business/index.json",
        "tables/titanic.csv",
    }
    assert read == set(recipes.RECIPES)


def test_a_file_is_built_once(folder, serve, capsys):
    serve(ABALONE, (2, 3), b"M,1,2\nF,3,4\n")
    assert fetch_data.main([]) == 0
    serve(ABALONE, (2, 3), b"I,5,6\nI,7,8\n")
    assert fetch_data.main([]) == 0
    assert (folder / ABALONE).read_bytes() == b"M,1,2\nF,3,4\n"
    assert f"{ABALONE}: already there" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "could not reach"),
        (b"M,1,2\n", "its shape is (1, 3), not (2, 3)"),
        (b"<html>\nMoved</html>\n", "the source has changed"),
        (b"", "EmptyDataError"),
    ],
)
def test_a_bad_source_is_named_and_the_rest_is_built(folder, serve, capsys, content, message):
    serve(ABALONE, (2, 3), content)
    serve(MAGIC, (1, 2), b"1,g\n")
    assert fetch_data.main(["uci"]) == 1
    assert files_in(folder) == {MAGIC}
    report = capsys.readouterr().err
    assert all(part in report for part in (ABALONE, message, "file://"))
    assert MAGIC not in report


def test_an_interrupted_write_leaves_nothing(folder, serve, monkeypatch):
    def interrupted(path, content):
        path.touch()
        raise KeyboardInterrupt

    serve(ABALONE, (1, 2), b"M,1\n")
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch_data.main(["abalone"])
    assert files_in(folder) == set()


@pytest.mark.parametrize("name", ["abalone", "abalone.data", ABALONE])
def test_names_select_files(folder, serve, name):
    serve(ABALONE, (1, 2), b"M,1\n")
    serve(MAGIC, (1, 2), b"1,g\n")
    assert fetch_data.main([name]) == 0
    assert files_in(folder) == {ABALONE}


def test_an_unknown_name_is_refused(folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        fetch_data.main(["index", "iris"])
    assert "no recipe for iris" in capsys.readouterr().err
    assert files_in(folder) == set()


def test_the_benchmarks_read_images_with_their_split(serve):
    def idx(header, values):
        return gzip.compress(bytes(header) + bytes(values))

    parts = idx(16, [1] * 784 + [2] * 784), idx(8, [0, 1]), idx(16, [255] * 784), idx(8, [1])
    serve("arrays/mnist.npz", (3, 784), *parts)
    serve("arrays/usps.npz", (3, 1), *map(gzip.compress, [b"0.0 -1 \n1.0 .5 \n", b"1 .25\n"]))
    assert fetch_data.main(["arrays"]) == 0
    for name, expected in {"mnist": [1, 2, 255], "usps": [-1, 0.5, 0.25]}.items():
        task = suite.load(name)
        assert [*task.X[:, 0], *task.X_test[:, -1]] == expected
        assert (task.y.tolist(), task.y_test.tolist()) == ([0, 1], [1])


def test_labels_must_match_rows(folder, serve, capsys):
    savemat(buffer := io.BytesIO(), {"X": np.ones((3, 2)), "Y": [[1], [2]]})
    serve("arrays/orl.npz", (3, 2), buffer.getvalue())
    assert fetch_data.main(["orl"]) == 1
    assert "3 rows have 2 labels" in capsys.readouterr().err


def test_the_benchmarks_read_a_business_table(serve, monkeypatch):
    monkeypatch.setattr(recipes, "BUSINESS", {"king_county": recipes.BUSINESS["king_county"]})
    raw = b"id,date,price,zipcode,note\n" + b"7,20141013T000000,1.5E+06,98178,old \n" * 4
    serve("business/king_county.csv.gz", (4, 4), raw)
    assert fetch_data.main(["business"]) == 0
    ((_, task),) = suite.business_tables()
    assert task.X.iloc[0].to_dict() == {
        "date": pd.Timestamp("2014-10-13"),
        "zipcode": 98178,
        "note": "old",
    }
    assert task.X.zipcode.dtype == "category"
    assert task.y.tolist() == [1_500_000] * 3


@pytest.mark.parametrize("pack", [zip_of, tar_of])
def test_a_file_is_found_in_any_folder_of_an_archive(pack):
    assert recipes.member("train.csv", pack("some/train.csv", b"a\n1\n")) == b"a\n1\n"


def test_a_sample_is_refused_from_a_table_of_another_length():
    with pytest.raises(ValueError, match="has changed"):
        recipes.BUSINESS["diamonds"].convert(b"rownames,price\n" + b"1,326\n" * 50_001)


def test_the_time_of_m4_runs_on_from_each_series_end():
    train = b"V1,V2,V3\nH1,1,\nH2,2,3\n"
    test = pd.DataFrame(np.full((2, 48), 9), ["H1", "H2"]).to_csv().encode()
    assert recipes.m4(train).to_numpy().tolist() == [["H1", 0, 1], ["H2", 0, 2], ["H2", 1, 3]]
    later = recipes.m4(train, test)
    assert later.t.tolist() == [*range(1, 49), *range(2, 50)]
    assert set(later.y) == {9}


def test_the_load_is_sorted_with_one_value_an_hour():
    rows = ["2014-08-01 02:00:00,6", "2014-08-01 00:00:00,1", "2014-08-01 00:00:00,3"]
    raw = "\n".join(["Datetime,PJME_MW", *rows, "2018-08-01 00:00:00,9"]).encode()
    assert recipes.pjm(raw).PJME_MW.tolist() == [2, 4, 6]
