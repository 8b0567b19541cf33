from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid

import elmwood


@pytest.fixture
def plants(run, blobs):
    X, y = blobs
    table = pd.DataFrame(X.round(4), columns=list("abcd"))
    table["kind"] = np.array(["fern", "moss", "reed"])[y]
    table.to_csv("t.csv", index=False)
    table.assign(kind=table.kind.where(table.index % 3 == 0)).to_csv("few.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("line", "setting"),
    [
        ("t.csv --color kind", "unsupervised"),
        ("t.csv --color kind --method spectral", "unsupervised"),
        ("t.csv --color kind --method us-elm", "unsupervised"),
        ("t.csv --target kind --mapping kernel", "supervised"),
        ("few.csv --target kind", "semi-supervised"),
    ],
)
def test_each_setting_sets_the_classes_apart(run, plants, line, setting):
    result = run(f"embed {line} --components 2 --plot p.svg")
    assert f"embedding, {setting}" in result.err
    assert list(result.table) == ["component_1", "component_2"]
    assert NearestCentroid().fit(result.table, plants.kind).score(result.table, plants.kind) > 0.85
    assert "moss" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("", "neighbors"),
        ("--components 3", "neighbors"),
        ("--components 1", "spectral"),
        ("--components 4", "spectral"),
        ("--mapping linear", "spectral"),
        ("--target kind", "spectral"),
        ("--components 4 --method neighbors", "neighbors"),
    ],
)
def test_a_picture_without_labels_is_a_neighbour_layout(run, plants, flags, method):
    assert f"Model: {method}" in run(f"embed t.csv {flags}").err


def test_a_saved_map_places_rows_where_they_were(run, refusal, plants):
    run("embed t.csv --target kind --save map.elm -o points.csv")
    points = pd.read_csv("points.csv")
    plants[:5].drop(columns="kind").to_csv("new.csv", index=False)
    for line in ("embed new.csv --load map.elm", "predict map.elm new.csv"):
        np.testing.assert_allclose(run(line).table, points[:5], atol=1e-9)
    np.testing.assert_allclose(elmwood.load("map.elm").transform(plants), points, atol=1e-9)
    assert "embedding, supervised" in run("inspect map.elm").out
    assert "nothing to score" in refusal("evaluate map.elm t.csv")


def test_a_picture_weighs_a_file_as_python_weighs_its_frame(run, rng):
    table = pd.DataFrame({"a": rng.normal(size=200), "b": rng.lognormal(size=200)}).round(4)
    table["day"] = (
        np.datetime64("2024-01-01") + rng.integers(700, size=200).astype("m8[D]")
    ).astype(str)
    table.assign(town=rng.choice(list("pqrst"), 200)).to_csv("t.csv", index=False)
    expected = elmwood.NeighborEmbedding(random_state=0).fit_transform(pd.read_csv("t.csv"))
    np.testing.assert_allclose(run("embed t.csv").table, expected, atol=1e-3)


def test_embed_points_to_inspect_only_for_a_saved_map(run, rng):
    pd.DataFrame(rng.normal(size=(40, 60))).add_prefix("c").to_csv("t.csv", index=False)
    assert "inspect" not in run("embed t.csv").err
    assert "60 more, all numbers, which elmwood inspect" in run("embed t.csv --save map.elm").err


def test_a_map_holds_rows_only_if_asked_to_or_made_of_them(run, plants):
    for flags in ("--store-rows", "--mapping kernel"):
        assert "Holds training rows: yes" in run(f"embed t.csv {flags} --save map.elm").err
        assert "Holds training rows: yes" in run("inspect map.elm").out
    assert "Holds training rows: no." in run("embed t.csv --save map.elm").err
    assert "Holds training rows: no." in run("inspect map.elm").out


def test_embed_names_flags_in_its_refusals(refusal, plants):
    assert "leave out --target" in refusal("embed t.csv --target kind --components 3")
    assert "--color" in refusal("embed t.csv --target a")
    assert "--color" in refusal("embed t.csv --method neighbors --target kind")
    assert "--mapping" in refusal("embed t.csv --method neighbors --mapping elm")
    assert "--neighbors=90 is too many" in refusal("embed t.csv --neighbors 90")


def test_sample_writes_the_rows_that_the_library_picks(run, plants):
    result = run("sample t.csv -t kind --samples 30 --balance --seed 4 --plot p.png")
    sampler = elmwood.MarkovSampler(30, balance=True, random_state=4)
    picked = sampler.fit(plants[list("abcd")].to_numpy(), plants.kind).sample_indices_
    header, *lines = Path("t.csv").read_text().splitlines()
    assert result.out.splitlines() == [header, *(lines[k] for k in picked)]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_a_sample_is_spelled_like_its_table(run, plants):
    plants.to_csv("t.csv", index=False, header=False, sep=";", decimal=",")
    lines = run("sample t.csv -t 1 --drop 2 --samples 40 --distinct").out.splitlines()
    assert len(set(lines)) == 40
    assert set(lines) < set(Path("t.csv").read_text().splitlines())
