"""ONNX graphs give what the models give, as run by onnxruntime."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from catalogue import name_of, numeric_models, targets_for
from model_records import FIXTURES, as_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmwood
from elmwood import (
    ELMClassifier,
    ELMRegressor,
    HiddenLayer,
    KernelELMRegressor,
    MarkovELMClassifier,
    MarkovELMRegressor,
    MarkovSampler,
    SpectralRegression,
    TableEncoder,
    to_onnx,
)
from elmwood._core.features.activations import IN_PLACE
from elmwood._core.features.kernels import KERNELS
from elmwood._io.onnx.plan import why_not_exportable
from elmwood._models.table.model import TableModel
from elmwood._tabular.encoding import learn_encoding
from elmwood._tabular.schema import ColumnType, Schema
from elmwood._tabular.table import read_frame


def run(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if isinstance(X, pl.DataFrame):
        feed = {each.name: as_input(X[each.name], each.type) for each in session.get_inputs()}
    else:
        feed = {"X": X}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def as_input(column, kind):
    if kind == "tensor(int64)":
        return column.dt.epoch("s").fill_null(np.iinfo(np.int64).min).to_numpy()[:, None]
    text = kind == "tensor(string)"
    values = column.cast(pl.String).fill_null("") if text else column.cast(pl.Float64)
    return values.to_numpy()[:, None]


def assert_agrees(model, X, atol=1e-6):
    assert why_not_exportable(model) is None
    given = list(run(to_onnx(model), X).values())
    if hasattr(model, "classes_"):
        assert_array_equal(given[0], model.predict(X))
        expected = model.predict_proba(X)
    elif hasattr(model, "score_samples"):
        assert_array_equal(given[0], model.predict(X))
        expected = model.decision_function(X)
    else:
        expected = model.predict(X) if hasattr(model, "predict") else model.transform(X)
    assert given[-1].shape == expected.shape
    assert_allclose(given[-1], expected, rtol=0, atol=atol)


@pytest.mark.parametrize("model", numeric_models(), ids=name_of)
def test_every_model_agrees_on_columns_of_any_offset_and_unit(model, blobs, rng):
    X, y = blobs
    units, offsets = [1e-12, 1, 1e9, 1e200], [0, 1.7e9, -1e12, 0]
    model = clone(model).fit(X * units + offsets, targets_for(model, X, y))
    assert_agrees(model, (X + rng.normal(size=X.shape)) * units + offsets)


@pytest.mark.parametrize("activation", [*IN_PLACE, ("tanh", "gaussian", "relu")], ids=str)
def test_every_activation(activation, wave):
    model = ELMRegressor(30, activation=activation, random_state=0).fit(*wave)
    assert_agrees(model, 2 * wave[0])


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel(kernel, wave):
    X = wave[0].clip(0)  # the χ² kernels need this, and its zeros give them 0 / 0
    X = X @ X[:80].T if kernel == "precomputed" else X
    model = KernelELMRegressor(kernel, scaling=None, alpha=0.1).fit(X[:80], wave[1][:80])
    assert_agrees(model, X)


def test_weights_that_cancel_keep_their_digits(rng):
    X = rng.uniform(size=(200, 1))
    model = ELMRegressor(60, activation="sigmoid", alpha=1e-11, random_state=0)
    model.fit(X, np.sin(20 * X[:, 0]))
    assert abs(model.coef_).max() > 1e3
    assert_agrees(model, X)


@pytest.mark.parametrize("model", [ELMRegressor(20), KernelELMRegressor()], ids=name_of)
def test_a_model_of_sparse_rows_and_several_targets(model, wave):
    X = np.pad(wave[0].clip(0), [(0, 0), (0, 3000)])  # narrow rows would be made dense
    assert_agrees(clone(model).fit(sparse.csr_array(X), np.column_stack([wave[1], X[:, 0]])), X)


@pytest.mark.parametrize("names", [[False, True], ["né", "b"], [-1, 7], [2.0, 5.0], list("cab")])
def test_labels_keep_their_values(names, blobs):
    X, y = blobs[0], np.array(names)[blobs[1] % len(names)]
    model = ELMClassifier(20, random_state=0).fit(X, y)
    assert_agrees(model, X)
    notes = {each.key: json.loads(each.value) for each in to_onnx(model).metadata_props}
    assert notes == {"classes": sorted(names)}


def test_multi_label_data(blobs):
    assert_agrees(ELMClassifier(20, random_state=0).fit(blobs[0], blobs[0] > 1), blobs[0])


@pytest.mark.parametrize(
    "model",
    [
        ELMClassifier(20, encoding="single"),
        MarkovELMClassifier(60, estimator=ELMClassifier(20, encoding="single")),
        MarkovELMRegressor(60, estimator=make_pipeline(HiddenLayer(9), KernelELMRegressor())),
        SpectralRegression(mapping="linear"),
        SpectralRegression(mapping="kernel"),
        make_pipeline(HiddenLayer(20), "passthrough", SpectralRegression(), ELMClassifier(20)),
    ],
    ids=name_of,
)
def test_parts_in_other_arrangements(model, blobs):
    seeds = {name: 0 for name in model.get_params() if name.endswith("random_state")}
    assert_agrees(FrozenEstimator(clone(model).set_params(**seeds).fit(*blobs)), blobs[0])


def test_float32_at_the_ends(wave):
    X = (wave[0] + 10_000).astype(np.float32)
    model = KernelELMRegressor().fit(X, wave[1])
    given = run(to_onnx(model, dtype="float32"), X)["prediction"]
    assert given.dtype == np.float32
    assert_allclose(given, model.predict(X), atol=1e-5)


@pytest.fixture
def table(rng):
    n = 600
    towns = ["New York", "ZÜRICH", "Évry", "McAllen", " Ely ", "Stow on  the Wold", None, "?"]
    return pl.DataFrame(
        {
            "id": np.arange(n),
            "age (years)": np.where(rng.random(n) < 0.1, np.nan, rng.normal(40, 9, n)),
            "stamp": 1.7e9 + rng.normal(size=n),
            "member": [[True, False, None][k] for k in rng.integers(3, size=n)],
            "town": [towns[k] for k in rng.integers(len(towns), size=n)],
            "label": rng.choice(["Yes", "No"], n),  # also the name of an output
            "shop": [f"S{k}" for k in rng.integers(100, size=n)],
            "floor": rng.integers(3, size=n),
        }
    )


@pytest.mark.filterwarnings("ignore:.*not seen in training")
def test_raw_columns_are_encoded_in_the_graph(table):
    encoder = TableEncoder(categorical=["floor"]).fit(table)
    assert [each.name for each in to_onnx(encoder).graph.input] == table.columns[1:]
    assert_agrees(encoder, table, atol=0)
    strange = table.head(6).with_columns(
        town=pl.Series(["new  YORK", "Zürich", "ÉVRY", "Rye", "N/A", "stow on the wold east end"]),
        label=pl.Series(["yes", "NO ", "maybe", None, "", " "]),
        floor=pl.Series([1.0, 2.0, 0.0, 7.0, None, 1.5]),
        stamp=pl.Series([np.nan] * 6),
    )
    assert_agrees(encoder, strange, atol=0)
    for row in range(6):  # a row alone may hold no word at all
        assert_agrees(encoder, strange[row : row + 1], atol=0)
    model = make_pipeline(encoder, ELMClassifier(30, random_state=0)).fit(table, table["label"])
    assert_agrees(model, table)


def test_a_table_model_keeps_its_own_missing_markers_and_codes(rng):
    columns = (
        ColumnType("level", "number", missing=("-200",)),
        ColumnType("post", "text", missing=("void",), digits=4),
    )
    reading = Schema(columns, ("level", "post"), None, True, ",")
    table = pl.DataFrame(
        {
            "level": rng.choice([-200, 1.5, 2.5, 4], 60),
            "post": rng.choice(["0012", "12", "0450", "7000", "Void"], 60),
        }
    )
    encoding = learn_encoding(values := read_frame(table, reading))
    inner = ELMRegressor(20, random_state=0).fit(encoding.apply(values), rng.normal(size=60))
    model = TableModel._around(inner, encoding, {})
    assert "level_missing" in encoding.feature_names
    assert_allclose(run(to_onnx(model), table)["prediction"], model.predict(table), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ELMRegressor(5, activation=np.tanh), "activation is a Python callable"),
        (KernelELMRegressor(lambda a, b: a @ b.T), "kernel is a Python callable"),
        (MarkovSampler(50), "MarkovSampler"),
        (MarkovELMRegressor(50, estimator=Ridge()), "Ridge is not one of"),
        (make_pipeline(StandardScaler(), ELMRegressor(5)), "StandardScaler is not one of"),
        (make_pipeline(HiddenLayer(5), TableEncoder()), "not the first step"),
    ],
)
def test_a_refusal_gives_the_reason_and_names_what_can_be_exported(model, reason, wave):
    model = clone(model).fit(*wave)
    assert reason in why_not_exportable(model)
    with pytest.raises(ValueError, match=f"{reason}.*kernel ELM, Markov, spectral"):
        to_onnx(model)


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize(
    "model",
    [
        elmwood.AutoELMRegressor("fast"),
        elmwood.AutoELMRegressor(store_rows=False),
        elmwood.AutoELMClassifier("fast", threshold=0.3),
        elmwood.AdditiveELMRegressor(link="log"),
        elmwood.AdditiveELMClassifier(),
    ],
    ids=name_of,
)
@pytest.mark.slow
def test_the_default_models_agree_on_raw_columns(model, table, rng):
    table = pl.concat([table] * 3).drop("id")
    a, b, c = rng.uniform(-1, 1, (3, n := len(table)))
    days = np.datetime64("2020-01-01") + rng.integers(900, size=n)
    table = table.with_columns(a=a, b=b, c=c, day=pl.Series(days).scatter(range(50), None))
    y = np.exp(4 * a * b * c + table["day"].dt.weekday().fill_null(0).to_numpy() / 7)
    y = (y > 1.8) * 1 if hasattr(model, "predict_proba") else y
    some = np.r_[:1600, :100]
    model = clone(model).set_params(random_state=0).fit(table[some], y[some])
    assert (
        "Additive" in name_of(model)
        or "stacked with" in model.summary()
        or "cells" in model.summary()
    )
    assert_agrees(model, table.with_columns(pl.col("shop").replace("S1", "new")), 1e-4 * y.std())


def test_a_stream_is_solved_for_export(blobs):
    model = ELMClassifier(10, random_state=0)
    for rows in (slice(30), slice(30, 90)):  # at first it has met one class
        assert_agrees(model.partial_fit(blobs[0][rows], blobs[1][rows]), blobs[0])


def test_dates_agree_across_leap_years_and_before_1970(rng):
    seconds = np.append(rng.integers(-3e9, 5e9, 3000), 951_782_400 + 43_200 * np.arange(-3, 4))
    table = pl.DataFrame({"at": (1000 * seconds).astype("datetime64[ms]")})
    table[0, "at"] = None
    assert_agrees(TableEncoder().fit(table), table, atol=1e-9)
    y = table["at"].dt.day().fill_null(0) + table["at"].dt.month().fill_null(0)
    assert_agrees(elmwood.AdditiveELMRegressor(random_state=0).fit(table, y), table)


def test_free_text_is_refused_by_name_with_the_remedy(rng):
    words = ["red", "old", "wide", "door", "roof", "lamp", "tall", "dark"]
    table = pl.DataFrame({"note": [" ".join(rng.choice(words, 6)) for _ in range(99)]})
    with pytest.raises(ValueError, match="free text in 'note'; drop"):
        to_onnx(TableEncoder().fit(table))


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(elmwood.ELMRegressor())


@pytest.mark.slow
def test_without_onnx_the_reason_is_known_and_the_remedy_named():
    script = """
import sys
sys.modules["onnx"] = None
import elmwood
from elmwood._io.onnx.plan import why_not_exportable
model = elmwood.HiddenLayer(2).fit([[0], [1]])
print(why_not_exportable(model))
elmwood.to_onnx(model)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "None"
    assert done.stderr.strip().endswith("pip install onnx")


def test_any_white_space_in_a_category_is_a_space():
    table = pl.DataFrame({"town": ["New York", "Rye", None], "size": ["a b c", "d", "e"]})
    encoder = TableEncoder().fit(table)
    spaces = [
        each
        for each in map(chr, range(0x3001))
        if each.isspace() and each not in "\x1c\x1d\x1e\x1f"
    ]
    towns = [form.format(each) for each in spaces for form in ("New{}York", "{0}rye {0}", "{}")]
    later = pl.DataFrame({"town": towns, "size": "a\tb\xa0 c\r\n"})
    assert_array_equal(run(to_onnx(encoder), later)["features"], encoder.transform(later))


def test_a_batch_of_no_rows_gives_no_rows():
    table = pl.DataFrame({"town": ["New York", "Rye"] * 10, "x": np.arange(20.0)})
    model = elmwood.AdditiveELMClassifier().fit(table, [0, 1] * 10)
    found = run(to_onnx(model), table[:0])
    assert (found["label"].shape, found["probabilities"].shape) == ((0,), (0, 2))


@pytest.mark.parametrize(
    "name",
    [
        *("format2/steps_and_recall", "format2/two_stages", "format2/centroid_layer"),
        *("format1/steps_and_recall", "format2/command_additive", "format3/stored_rows"),
    ],
)
def test_parts_that_only_earlier_files_hold_are_exported_too(name):
    X = as_table(json.loads((FIXTURES / f"{name}.json").read_text())["inputs"]["X"])
    model = elmwood.load(FIXTURES / f"{name}.elm")
    if isinstance(X, pl.DataFrame):
        X = pl.DataFrame(list(model._predictor.encoding.values(X)))
    assert_agrees(model, X, atol=1e-4)
