"""A file that is not what `save` wrote is refused in one line, and nothing in it is run."""

import hashlib
import io
import json
import os
import pickle
import random
import re
import subprocess
import sys
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from model_records import FIXTURES, METHODS, as_table, observe

import elmwood
from elmwood._io.model_files import container
from elmwood._io.model_files.container import FORMAT
from elmwood._io.model_files.estimators import write_model
from elmwood._tabular.names import TableError

FOLDER = FIXTURES / f"format{FORMAT}"
GOOD = (FOLDER / "ELMClassifier.elm").read_bytes()
CENTRES = "predictor.function.terms.0.second.0.rows"
OLD = (FIXTURES / "format1" / "ELMClassifier.elm").read_bytes()


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        (tmp_path / "bad.elm").write_bytes(data)
        return elmwood.load(tmp_path / "bad.elm")

    return load_bytes


def refused(cause):
    return pytest.raises(ValueError, match=rf"\ACannot load [^\n]*bad\.elm: .*({cause}).*\.\Z")


def rewritten(change, data=GOOD, **header_changes):
    """Edit a file's JSON and give it a valid checksum, following only the documented format."""
    signature, header, document, rest = data.split(b"\n", 3)
    change(document := json.loads(document))
    text = json.dumps(document).encode() + b"\n"
    header = json.loads(header) | {"json_bytes": len(text)} | header_changes
    body = b"\n".join([signature, json.dumps(header).encode(), text + rest[:-32]])
    return body + hashlib.sha256(body).digest()


def fields_of(document, tag):
    return next(each["fields"] for each in document["objects"] if each["type"] == tag)


def test_the_documented_format_is_the_real_one(load):
    assert load(rewritten(lambda document: None)).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an elmwood model"),
        (pickle.dumps(elmwood.ELMRegressor()), "not an elmwood model"),
        (GOOD + b"\n", "altered"),
        (container.SIGNATURE + b"[" * 5000, "malformed"),
        (rewritten(lambda document: None, array_bytes=2**60), "cut short"),
        (rewritten(lambda document: None, format=0), "never a format 0"),
    ],
    ids=["empty", "table", "pickle", "longer", "endless header", "huge", "format 0"],
)
def test_other_files(data, cause, load):
    with refused(cause):
        load(data)


def test_a_newer_file_names_both_versions(load):
    header = json.dumps({"format": FORMAT + 1, "elmwood": "9.1"}).encode()
    with refused(f"format {FORMAT + 1}, from elmwood 9.1.*{elmwood.__version__}.*format {FORMAT}"):
        load(container.SIGNATURE + header + b"\nanything at all")


def test_any_cut_and_any_changed_bit_is_noticed(load):
    rng = random.Random(0)
    for place in [*range(1, 100), *rng.sample(range(len(GOOD)), 100), len(GOOD) - 1]:
        with refused("cut short"):
            load(GOOD[:place])
        changed = bytearray(GOOD)
        changed[place] ^= 1 << rng.randrange(8)
        with refused("checksum" if place >= 100 else ""):
            load(changed)


def test_too_much_json_is_neither_read_nor_written(load, monkeypatch, tmp_path):
    model = load(GOOD)
    monkeypatch.setattr(container, "MAX_JSON_BYTES", 100)
    with refused("the limit is 100"):
        load(GOOD)
    with pytest.raises(ValueError, match="the limit is 100"):
        elmwood.save(model, tmp_path / "bad.elm")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [GOOD]


def test_a_tag_is_never_imported(load):
    with refused("'tabnanny:check', which this release does not know"):
        load(rewritten(lambda document: document["objects"][0].update(type="tabnanny:check"), OLD))
    with refused("'tabnanny:check', which this release does not know"):
        load(rewritten(lambda document: document["model"].update(name="tabnanny:check")))
    assert "tabnanny" not in sys.modules


def doubling(document):
    document["objects"] = [{"type": "HiddenLayer", "parameters": {}, "attributes": {}}] + [
        {"type": "HiddenLayer", "parameters": {"width": [{"object": k}] * 2}, "attributes": {}}
        for k in range(60)
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["arrays"][0].update(dtype="|O"), "the type '.O'"),
        (lambda d: d["arrays"][0].update(shape=[10**6, 10**6]), "larger than the file"),
        (lambda d: d["arrays"][0].update(shape=[-1]), "not a count"),
        (lambda d: d["objects"][-1]["attributes"].update(predict=1), "predict, which is not data"),
        (lambda d: d["objects"][-1]["attributes"].update(__class__=1), "not data"),
        (lambda d: fields_of(d, "layer").update(scaler={"object": 10**4}), "missing"),
        (lambda d: fields_of(d, "layer").update(counts=[3]), "do not fit together"),
        (lambda d: d["objects"].insert(len(d["objects"]), d["objects"][0]), "no estimator"),
        (doubling, "more values than it holds"),
    ],
)
def test_malformed_format_1_behind_a_valid_checksum(change, cause, load):
    with refused(cause):
        load(rewritten(change, OLD))


def part(document, path):
    return reduce(
        getitem, (int(k) if k.isdigit() else k for k in path.split(".")), document["model"]
    )


@pytest.mark.parametrize(
    ("path", "changes", "cause"),
    [
        ("attributes", {"predict": 1}, "predict, which is not data"),
        ("attributes", {"_predictor": 1}, "not data"),
        ("attributes", {"_weight_unit": 0}, "_weight_unit: must be"),
        ("attributes", {"_column_labels": 3}, "_column_labels: must list"),
        ("parameters", {"n_jobs": "all"}, "n_jobs must be"),
        ("predictor", {"function": None}, "predictor: is not"),
        (
            "predictor",
            {"output": {"type": "numbers", "flat": False, "intervals": None}},
            "no classes",
        ),
        ("predictor.output", {"coding": "binary"}, "predictor.output: has a length of 1 where 3"),
        ("predictor.function", {"coef": {"array": 0}}, "function.coef: must have 2 dimensions"),
        ("predictor.function", {"precision": "half"}, "precision: must be one of float32, float64"),
        ("predictor.function.features", {"counts": [3]}, "features: has parts that do not fit"),
        ("predictor.function.features", {"type": "tree"}, "'tree', which this release does not"),
        ("predictor.function.features.scaler", {"factor": {"array": 99}}, "factor: .*missing"),
    ],
)
def test_a_record_that_breaks_the_schema_is_named(path, changes, cause, load):
    with refused(cause):
        load(rewritten(lambda document: part(document, path).update(changes)))


def test_weights_that_are_not_finite_are_refused(load):
    weight = load(GOOD).intercept_[0].tobytes()
    with refused("intercept: is not finite"):
        load(rewritten(lambda _: None, GOOD.replace(weight, np.float64("nan").tobytes())))


def test_indices_that_compiled_code_would_trust_are_checked(load):
    def narrow(document):
        fields_of(document, "sparse")["shape"]["tuple"][1] = 1

    def overrun(document):
        state = dict(fields_of(document, "random_state")["state"]["dict"])["state"]
        state["dict"].append(["pos", 10**6])

    def cache(document):
        document["objects"][-1]["parameters"]["memory"] = "pickles"

    for change, name, cause in [
        (narrow, "UnsupervisedELM", "malformed"),
        (overrun, "Pipeline", "outside its buffer"),
        (cache, "Pipeline", "Pipeline.memory"),
    ]:
        with refused(cause):
            load(rewritten(change, (FIXTURES / "format1" / f"{name}.elm").read_bytes()))


def slots_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots_in(value[key])


JUNK = [None, True, -1, 0, 3, 2**70, 0.5, "", "a\nb", "<U9", "layer", [], [[]], {}]
JUNK += [{tag: each} for tag in ("array", "object", "scalar", "dict", "date") for each in JUNK]


def spoil(document, rng):
    """Remove a value, or put junk or another of the file's own values in its place."""
    slots = list(slots_in(document))
    (holder, key), (other, other_key), action = rng.choice(slots), rng.choice(slots), rng.random()
    namesakes = [each[key] for each, name in slots if name == key]
    if action < 0.2:
        del holder[key]
    else:
        values = JUNK if action < 0.6 else namesakes if action < 0.85 else [other[other_key]]
        holder[key] = deepcopy(rng.choice(values))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_fuzzed_file_is_refused_in_one_line_or_else_predicts(load, version):
    rng, files = random.Random(0), sorted((FIXTURES / f"format{version}").glob("*.elm"))
    messages, n_answered = [], 0
    for _ in range(1000):
        path = rng.choice(files)
        try:
            model = load(data := rewritten(partial(spoil, rng=rng), path.read_bytes()))
        except container.ModelFileError as error:
            messages.append(str(error))
            continue
        if data.count(b"n_features_in_") < path.read_bytes().count(b"n_features_in_"):
            continue  # it is now the sound file of an estimator that was never fitted
        X = as_table(json.loads(path.with_suffix(".json").read_text())["inputs"]["X"])
        n_rows = len(X)
        if hasattr(model, "backtest"):
            n_series = X["shop"].n_unique() if model._state.layout.series == "shop" else 1
            n_rows = n_series * model._state.blend.design.horizon
        for method in (name for name in METHODS if hasattr(model, name)):
            with suppress(TableError):  # a sound model of other columns says so
                assert len(getattr(model, method)(X)) == n_rows
                n_answered += 1
    assert len(messages) > 500
    assert n_answered > 100
    assert all(message.isprintable() for message in messages)


def test_a_decimal_too_large_to_convert_is_refused_at_once(load):
    def inflate(document):
        fields_of(document, "sparse")["shape"] = {"tuple": [30, {"decimal": "1e999999999"}]}

    with refused("out of range"):
        load(rewritten(inflate, (FIXTURES / "format1" / "linear_map.elm").read_bytes()))


def with_array(name, path, change):
    """Return a committed file in which one array, at a path within the model, is changed."""
    with (FOLDER / f"{name}.elm").open("rb") as file:
        contents = container.read_contents(file)
    place = part(contents.document, path)["array"]
    contents.arrays[place] = change(contents.arrays[place])
    return as_bytes(contents)


def as_bytes(contents):
    container.write_contents(contents, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "path", "change", "cause"),
    [
        ("ELMRegressor", "predictor.function.coef", np.float16, "cannot be of float16"),
        ("ELMRegressor", "predictor.path.errors", lambda each: each * np.nan, "path: has parts"),
        ("ELMForecaster", "predictor.function.panel.last", lambda each: each + 2**62, "not fit"),
        ("two_stages", f"{CENTRES}.codes", lambda each: each | 255, "a code with no value"),
        ("two_stages", f"{CENTRES}.counts", lambda each: each - (each > 2), "a code with no value"),
        ("two_stages", f"{CENTRES}.values", lambda each: each * np.inf, "is not finite"),
        ("ELMRegressor", "predictor.output.intervals.coverages", np.flip, "intervals: has parts"),
        ("AutoELMRegressor", "attributes.feature_importances_", np.diff, "importances_: has a"),
        (
            "ELMClassifier",
            "predictor.output.classes",
            lambda each: (each + 0x110000).astype("<u4").view("<U1"),
            "not Unicode",
        ),
    ],
)
def test_an_array_that_would_fail_later_is_refused(name, path, change, cause, load):
    with refused(cause):
        load(with_array(name, path, change))


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("ELMForecaster", "zone", "Mars/Tharsis", "zone: must be a time zone"),
        ("ELMForecaster", "step", 2**61, "do not fit together"),
        ("NeighborEmbedding", "spacing", 1e200, "spacing: must be"),
        ("command_map", "digits", 10**5, "digits: must be"),
        ("ELMClassifier", "coding", "multilabel", "resume: has other classes"),
        ("running_stream", "count", 5e-324, "count: must be"),
        (
            "early_stream_between_predictions",
            "n_neurons",
            10**9,
            "resume: has another layer's size",
        ),
        ("early_stream_between_predictions", "n_neurons", 0, "resume.layer: has parts"),
    ],
)
def test_a_value_that_would_fail_later_is_refused(name, key, value, cause, load):
    def change(document):
        [holder for holder, each in slots_in(document) if each == key][-1][key] = value

    with refused(cause):
        load(rewritten(change, (FOLDER / f"{name}.elm").read_bytes()))


@cache
def later_models():
    """Return small files that have the records new in format 3, each with what reads them."""
    rng = np.random.default_rng(0)
    numbers, shop = rng.normal(size=(300, 2)), rng.integers(3, size=300)
    day = np.datetime64("2024-10-01") + (np.arange(300) // 3).astype("m8[D]")
    X = pl.DataFrame({"x": numbers[:, 0], "shop": np.array(list("abc"))[shop], "day": day})
    y = rng.poisson(np.exp(numbers[:, 0] / 2 + shop))
    notes = pl.DataFrame({"note": [f"a {'big' if k else 'wee'} one, {n}" for n, k in enumerate(y)]})
    X, sales = X.with_columns(years=1 + shop), X[:, 2:].with_columns(shop=np.arange(300) % 3, y=y)
    sales = sales.with_columns(brand=pl.format("b{}", pl.col("shop") % 2)).filter(y > 0)

    def tariff(rows, model):
        assert np.isfinite(model.predict(rows)).all()
        assert not np.isnan(model.predict_quantiles(rows, [0.1, 0.9])).any()
        model.tables(), model.summary(), elmwood.explain(model, rows[:2])
        elmwood.check(model, rows).summary(), elmwood.evaluate(model, rows, y).summary()
        return rows is notes or elmwood.to_sql(model)

    def forecast(model):
        assert model.predict_quantiles(quantiles=[0.1, 0.9])[:, -1].is_not_nan().all()
        return model.predict_interval(), model.summary(), model.predict(sales)

    additive = partial(elmwood.AdditiveELMRegressor, 0, random_state=0)
    names = {"time": "day", "series": "shop", "static": ["brand"], "holidays": "US"}
    models = {
        "exposure": (additive(exposure="years").fit(X, y), partial(tariff, X)),
        "words": (additive().fit(notes, y), partial(tariff, notes)),
        "one class": (
            elmwood.OneClassELM(8, random_state=0).fit(X),
            lambda model: (elmwood.check(model, X).summary(), model.partial_fit(X).predict(X)),
        ),
        "autoencoder": (
            elmwood.ELMAutoencoder(4, random_state=0).fit(numbers),
            lambda model: model.inverse_transform(model.transform(numbers)),
        ),
        "given weights": (
            elmwood.HiddenLayer(activation="relu", init=(np.eye(2), [0, 1])).fit(numbers),
            lambda model: (model.transform(numbers), model.weights_, model.biases_, model.scale_),
        ),
        "sales": (
            elmwood.ELMForecaster(2, absent="zero", random_state=0, **names).fit(sales),
            forecast,
        ),
    }
    return {name: (as_bytes(write_model(m, True)), use) for name, (m, use) in models.items()}


LACKING = "has no (intervals|profile|Gram)|too far out|too short to give|over twice the greatest"
ARRAY_DAMAGE = [
    *(lambda a: a[:-1], lambda a: a[..., :-1], lambda a: a[:0], lambda a: a[None], np.flip),
    *(np.zeros_like, np.negative, lambda a: a * np.nan),
]


def damaged(data, rng):
    """Spoil an array, or anything in the JSON but the parameters, which only `fit` checks."""
    contents = container.read_contents(io.BytesIO(data))
    if rng.random() < 0.5:
        place = rng.randrange(len(contents.arrays))
        contents.arrays[place] = np.array(rng.choice(ARRAY_DAMAGE)(contents.arrays[place]))
    else:
        spoil(
            [*contents.document["model"]["predictor"].values(), contents.document.get("resume")],
            rng,
        )
    return as_bytes(contents)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_files", [10, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", ["exposure", "words", "one class", "autoencoder", "given weights", "sales"]
)
def test_a_fuzzed_later_record_is_refused_in_one_line_or_else_serves(name, n_files, load):
    (data, use), rng = later_models()[name], random.Random(0)
    use(load(data))
    for _ in range(n_files):
        try:
            model = load(damaged(data, rng))
        except container.ModelFileError as error:
            assert str(error).isprintable()  # noqa: PT017
            continue
        try:
            use(model)
        except ValueError as error:  # a sound model of other columns, or with less in it, says so
            assert isinstance(error, TableError) or re.search(LACKING, str(error))  # noqa: PT017


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("exposure", "output.intervals.floor"),
        ("exposure", "output.intervals.reaches.0.ends"),
        ("exposure", "output.intervals.reaches.0.quantiles.table"),
        ("sales", "function.blend.law.table"),
    ],
)
def test_intervals_and_quantiles_that_are_not_numbers_are_refused(name, path, load):
    contents = container.read_contents(io.BytesIO(later_models()[name][0]))
    contents.arrays[part(contents.document, f"predictor.{path}")["array"]] *= np.nan
    with refused(path.rpartition(".")[2]):
        load(as_bytes(contents))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["loss_", "estimated_for_"])
def test_a_file_that_lacks_an_attribute_is_refused_or_has_a_summary(name, load):
    data = later_models()["exposure"][0]
    with suppress(container.ModelFileError):
        load(rewritten(lambda document: part(document, "attributes").pop(name), data)).summary()


EXTREMES = [-1, 0, 257, 10**4, 10**6, 10**9, 2**31, 2**40, 2**62, 2**63 - 1]


def with_an_extreme(path, rng):
    """Return a file with an extreme count in its JSON, an extreme index, or very deep JSON."""
    with path.open("rb") as file:
        contents = container.read_contents(file)
    indices = [each for each in contents.arrays if each.dtype.kind in "iu" and each.size]
    if (action := rng.random()) < 0.4 and indices:
        array = rng.choice(indices)
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(EXTREMES)).astype(array.dtype)
        return as_bytes(contents)

    def change(document):
        counts = [(h, k) for h, k in slots_in(document) if type(h[k]) is int and k != "array"]
        holder, key = rng.choice(counts)
        nested = reduce(lambda inner, _: [inner], range(600), 0)
        holder[key] = rng.choice(EXTREMES) if action < 0.95 else nested

    return rewritten(change, path.read_bytes())


def fuzz_under_caps(scratch):
    """Load and use extreme files. The process dies if one takes much memory or time."""
    import resource
    import signal

    rng, files, n_answered = random.Random(0), sorted(FOLDER.glob("*.elm")), 0
    for name in elmwood.__all__:  # so that the cap need not allow for libraries
        getattr(elmwood, name)
    cap = psutil.Process().memory_info().vms + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for _ in range(300):
        scratch.write_bytes(with_an_extreme(path := rng.choice(files), rng))
        signal.setitimer(signal.ITIMER_PROF, 10)  # seconds of the processor's time
        try:
            model = elmwood.load(scratch)
        except container.ModelFileError as error:
            assert str(error).isprintable()  # noqa: PT017
            continue
        inputs = json.loads(path.with_suffix(".json").read_text())["inputs"]
        with suppress(ValueError):  # as for other columns, or a parameter that is nonsense
            observe(model, **inputs)
            n_answered += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    assert n_answered > 50


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_extreme_counts_and_indices_take_little_memory_and_time(tmp_path):
    # Each thread reserves address space, which the cap counts.
    threads = {f"{name}_THREADS": "1" for name in ("OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX")}
    result = subprocess.run(
        [sys.executable, __file__, tmp_path / "bad.elm"],
        env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    fuzz_under_caps(Path(sys.argv[1]))
