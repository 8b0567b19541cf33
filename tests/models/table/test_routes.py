"""One rule reads a cell, whether it comes in a file, a frame, a dict, a stream or a graph."""

import multiprocessing
import sys

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmwood
from elmwood import AdditiveELMRegressor, ELMForecaster, ELMRegressor, TableEncoder
from elmwood.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")

WORDS = [
    ["AA", "Aa", "aa"],
    ["EU", "NA", None],
    ["İzmir", "m²", "ｶﾀｶﾅ", "Ростов-на-Дону", "CO₂"],
    ["New York", "Ayr", None, "a,b", 'say "x"'],
    ["É", "é", "1", "1Fam", "=1+1"],
]


def awkward_table(rng, n_rows=300):
    table = {f"word{k}": rng.choice(WORDS[k], n_rows) for k in rng.permutation(len(WORDS))[:3]}
    slips = rng.choice(
        ["red", "blue", " Red", "BLUE ", "n/a"], n_rows, p=[0.45, 0.45, 0.03, 0.03, 0.04]
    )
    size = rng.normal(20, 5, n_rows).round(2)
    size[rng.random(n_rows) < 0.1], size[rng.random(n_rows) < 0.1] = (
        rng.choice([-999, 9999]),
        np.nan,
    )
    days = np.datetime64("2021-01-01") + rng.integers(0, 500, n_rows).astype("m8[D]")
    days[rng.integers(n_rows, size=2)] = rng.choice(["1900-01-01", "1970-01-01"])
    frame = pd.DataFrame(table | {"colour": slips, "size": size, "day": days.astype("M8[us]")})
    codes = sum(pd.factorize(frame[name])[0] for name in table)
    return frame, codes + np.nan_to_num(size).clip(0, 40) / 5 + rng.normal(0, 0.1, n_rows)


def by_graph(model, frame):
    session = onnxruntime.InferenceSession(elmwood.to_onnx(model).SerializeToString())
    cells = {name: frame[name].fillna("").to_numpy(object) for name in frame.columns[:-2]}
    cells |= {"size": frame["size"].to_numpy(), "day": frame.day.to_numpy("M8[s]").view("i8")}
    feed = {each.name: cells[each.name][:, None] for each in session.get_inputs()}
    return session.run(None, feed)[0]


def command(*words):
    with pytest.raises(SystemExit) as ended:
        main([*map(str, words), "--quiet"])
    assert ended.value.code == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("learnt_from", ["frame", "file", "stream"])
@pytest.mark.slow
def test_every_route_gives_the_same_outputs(seed, learnt_from, tmp_path):
    frame, y = awkward_table(np.random.default_rng(seed))
    file, saved, out = tmp_path / "t.csv", tmp_path / "m.elm", tmp_path / "out.csv"
    frame.assign(y=y).to_csv(file, index=False)
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if learnt_from == "file":
        command("fit", file, "-t", "y", "--model", "additive", "--independent", "-o", saved)
    elif learnt_from == "frame":
        elmwood.save(AdditiveELMRegressor(random_state=0).fit(frame, y), saved)
    else:
        elmwood.save(ELMRegressor(forgetting="auto", random_state=0).fit(records, y), saved)
    model = elmwood.load(saved)
    expected = model.predict(frame)
    command("predict", saved, file, "-o", out)
    for found in (
        pl.read_csv(out).to_series(-1).to_numpy(),
        model.predict(pl.read_csv(file, infer_schema=False)),
        model.predict(records),
        np.concatenate([model.predict(row) for row in records]),
        by_graph(model, frame),
    ):
        assert_allclose(found, expected, atol=1e-5)
    if learnt_from != "stream":
        assert model.score(frame, y) > 0.97
        encoding = model._predictor.encoding
        other = AdditiveELMRegressor(0, random_state=0).fit(records, y)._predictor.encoding
        assert_array_equal(other.apply(frame), encoding.apply(frame))


def test_spellings_are_apart_if_declared_or_each_common_and_else_are_one():
    def names(cells):
        return set(TableEncoder().fit(pd.DataFrame({"g": cells})).get_feature_names_out())

    assert names(["AA", "Aa", "aa"] * 20) == {"g=AA", "g=Aa", "g=aa"}
    assert names(pd.Categorical(["AA", "Aa", "NA"])) == {"g=AA", "g=Aa", "g=NA"}
    assert names(["a", "b", "c"] * 30 + ["A", "NA"]) == {"g=a", "g=b", "g=c", "g_missing"}


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_graph_fails_on_a_number_that_python_refuses(wave, bad):
    graph = elmwood.to_onnx(ELMRegressor(10).fit(*wave)).SerializeToString()
    with pytest.raises(Exception, match="input_is_NaN_or_infinite"):
        onnxruntime.InferenceSession(graph).run(None, {"X": np.array([[0, bad, 0, 0]])})


def in_worker(model, frame, results):
    results.put(model.predict(frame))
    for job in (lambda: model.predict(frame.assign(size="x")), lambda: ELMForecaster().fit(frame)):
        try:
            job()
        except (ValueError, RuntimeError) as error:
            results.put(str(error))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_predicts(rng):
    frame, y = awkward_table(rng)
    model, context = AdditiveELMRegressor().fit(frame, y), multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=in_worker, args=(model, frame, results), daemon=True).start()
    assert_allclose(results.get(timeout=60), model.predict(frame))
    assert "held numbers in training" in results.get(timeout=60)
    assert "spawn" in results.get(timeout=60)
