"""Write a small model file of each kind, with its outputs, for later releases to keep loading.

Run it after adding a model. It writes only the files that the present format lacks.
"""

import json
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from io import BytesIO, TextIOWrapper
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood._io.model_files.container import FORMAT
from elmwood.cli import main as command

sys.path.insert(0, str(Path(__file__).parents[1]))

from catalogue import name_of, public_estimators, seeded, targets_for
from model_records import FIXTURES, numbers, observe


def raw_table():
    X, y = numbers(36)
    words = ["red", "old", "wide", "door", "roof", "lamp"]
    return pl.DataFrame(
        {
            "id": range(36),
            "size": [None, *X[1:, 0].tolist()],
            "member": y == 1,
            "town": np.array(["Ayr", "Ely", "Rye"])[y],
            "sold": [f"2024-{1 + k % 12:02}-{1 + k % 28:02}" for k in range(36)],
            "note": [f"{words[k % 6]} and {words[k // 6]} here" for k in range(36)],
        }
    )


def from_the_command(table, *lines, separator=","):
    """Run command lines on the table {data}, and return the {model} that they leave."""
    with tempfile.TemporaryDirectory() as folder:
        names = {name: f"{folder}/{name}" for name in ("data", "head", "model.elm", "other.elm")}
        table.head(30).write_csv(names["head"], separator=separator)
        table.write_csv(names["data"], separator=separator)
        for line in lines:
            words = [names.get(word, word) for word in line.split()]
            with suppress(SystemExit), redirect_stdout(TextIOWrapper(BytesIO())):
                command([*words, "--quiet"])  # a failure leaves no file to load
        return elmwood.load(names["model.elm"])


def command_cases():
    (X, y), table = numbers(36), raw_table()
    labels, new = np.array(["low", "mid", "high"])[y], table.head(6)
    kinds, prices = table.with_columns(kind=labels), table.with_columns(price=X[:, 1] + y)
    elm = "--model elm --neurons 8"
    for name, data, lines, later in [
        ("TableModel", kinds, [f"fit data -t kind {elm} -o model.elm"], None),
        ("command_auto_classifier", kinds, ["fit data -t kind -o model.elm"], None),
        ("command_auto_regressor", prices, ["fit data -t price -o model.elm"], None),
        ("command_auto_by_time", prices, ["fit data -t price --time sold -o model.elm"], None),
        ("command_kernel", prices, ["fit data -t price --model kernel -o model.elm"], None),
        (
            "command_markov",
            kinds,
            ["fit data -t kind --model markov --neurons 8 -o model.elm"],
            None,
        ),
        ("command_semi", kinds, ["fit data -t kind --model semi --neurons 8 -o model.elm"], None),
        ("command_map", table, ["embed data --method spectral --neurons 8 --save model.elm"], None),
        ("command_picture", table, ["embed data --neurons 8 --save model.elm"], None),
        (
            "command_map_of_classes",
            kinds,
            ["embed data -t kind --neurons 8 --save model.elm"],
            None,
        ),
        (
            "command_updated",
            kinds,
            [f"fit head -t kind {elm} -o model.elm", "fit data --update model.elm"],
            labels[:6],
        ),
        (
            "command_small",
            prices,
            [f"fit data -t price {elm} -o other.elm", "export other.elm -o model.elm"],
            None,
        ),
    ]:
        yield name, from_the_command(data, *lines), new, later

    spelled = pl.DataFrame(
        {
            "size": ["-200", *(f"{each}".replace(".", ",") for each in X[1:, 0])],
            "mass": [f"{k} kg" for k in range(36)],
            "zip": [f"0{k}100" for k in y],
            "sold": [f"{1 + k % 28}/{1 + k % 12}/2024" for k in range(36)],
            "opens": [f"{k % 24:02}:30" for k in range(36)],
            "weight": 1 + y,
            "price": 3 * y + np.arange(36),
        }
    )
    line = f"fit data -t price {elm} --weight weight --missing=-200 -o model.elm"
    model = from_the_command(spelled, line, separator=";")
    yield "command_spellings", model, spelled[[0, 1, 2, 20, 21, 22]], np.arange(6.0)


def stream_cases():
    (X, y), (new, new_y) = numbers(4300), numbers(6)
    layer = elmwood.HiddenLayer(8, random_state=0).fit(X)
    for kind, targets in ((elmwood.ELMClassifier, y), (elmwood.ELMRegressor, X[:, 0] * X[:, 1])):
        name = kind.__name__.removeprefix("ELM").lower()
        sites = [kind(hidden_layer=layer).fit(X[k:200:2], targets[k:200:2]) for k in (0, 1)]
        yield f"merged_{name}", elmwood.merge(sites), new, new_y
        long = kind(8, forgetting=0.99, random_state=0).partial_fit(X[:4297], targets[:4297])
        yield f"long_stream_{name}", long.partial_fit(X[4297:], targets[4297:]), new, new_y
        kept = clone(long).set_params(store_rows=True).partial_fit(X[:4297], targets[:4297])
        yield f"stored_stream_{name}", kept.partial_fit(X[4297:], targets[4297:]), new, new_y
    many, wide = numbers(500_000)[0], elmwood.ELMRegressor(101, alpha=1.0, random_state=0)
    yield "integer_sums", wide.fit(many, np.sin(many[:, 0])), new, new_y
    few = (
        elmwood.ELMRegressor(8, random_state=0).fit(X[:5], X[:5, 0]).partial_fit(X[5:7], X[5:7, 0])
    )
    yield "fewer_rows_than_neurons", few, new, new_y
    early = elmwood.ELMRegressor(8, store_rows=True, random_state=0).partial_fit(X[:300], y[:300])
    early.predict(new)
    yield "early_stream_between_predictions", early.partial_fit(X[300:303], y[300:303]), new, new_y


def option_cases():
    (X, y), (new, _) = numbers(30), numbers(6)
    elm = elmwood.ELMClassifier(8, random_state=0)
    yield "multilabel", clone(elm).fit(X, X > 1), new, new > 1
    mixed = {"activation": ("tanh", "multiquadric"), "precision": "float32", "alpha": [0.1, 1]}
    yield "single_output", elm.set_params(encoding="single", **mixed).fit(X, y), new, None
    yield (
        "raw_auto",
        seeded(elmwood.AutoELMClassifier()).fit(raw_table(), numbers(36)[1]),
        raw_table()[:6],
        None,
    )
    X, y = numbers(1300)
    fast = {"effort": "fast", "random_state": 0}
    yield "cells_classifier", elmwood.AutoELMClassifier(**fast).fit(X, y == 1), new, None
    yield "cells_regressor", elmwood.AutoELMRegressor(**fast).fit(X, np.sin(X[:, 0]) + y), new, None


def additive_cases():
    rng = np.random.default_rng(0)
    (a, b), x = rng.integers(20, size=(2, 900)), rng.normal(size=900).round(3)
    days = (np.datetime64("2020-01-01") + rng.integers(800, size=900)).astype(str)
    table = pl.DataFrame(
        {"a": [f"a{k}" for k in a], "b": [f"b{k}" for k in b], "x": x, "day": days}
    )
    score = rng.normal(size=(20, 20))[a, b] + x * (a % 2) + (a % 3)
    additive = elmwood.AdditiveELMRegressor(link="log", random_state=0)
    yield "additive_crosses", additive.fit(table, np.exp(score / 2)), table.head(6), None
    table = table.with_columns(kind=np.array(["low", "mid", "high"])[np.digitize(score, [0, 2])])
    line = "fit data -t kind --model additive -o model.elm"
    yield "command_additive", from_the_command(table, line), table.drop("kind").head(6), None
    X = rng.uniform(-1, 1, (400, 3)).round(3)[np.r_[:400, :20]]
    auto = elmwood.AutoELMClassifier("fast", random_state=0).fit(X, X.prod(axis=1) > 0)
    yield "two_stages", auto, X[:6] + np.array([0, 0.25] * 3)[:, None], None
    auto = elmwood.AutoELMRegressor("fast", store_rows=True, random_state=0)
    yield "stored_rows", auto.fit(X, X.prod(axis=1)), X[:6] + 0.1, None
    additive = elmwood.AdditiveELMClassifier(threshold=0.05, pos_label=False, random_state=0)
    yield "threshold", additive.fit(X, X[:, 0] + X.prod(axis=1) > 0), X[:40], None
    noise = np.exp(2 * X[:, 1]) * rng.normal(size=len(X))
    elm = elmwood.ELMRegressor(8, random_state=0)
    yield "shaped_intervals", elm.fit(X, X[:, 0] + noise), X[:6], X[:6, 0]


def dependent_cases():
    X, y = numbers(60)
    rows = [{"size": None if k == 3 else X[k, 0], "town": "abc"[y[k]]} for k in range(60)]
    stream = elmwood.ELMClassifier(4, forgetting="auto", random_state=0).partial_fit(rows, y)
    yield "filters", stream, pl.DataFrame(rows[:6]), y[:6]
    names = [{"name": f"n{k % 45}"} for k in range(60)]
    stream = elmwood.ELMRegressor(4, forgetting="auto", random_state=0).partial_fit(names, X[:, 0])
    yield "filters_of_many_levels", stream, pl.DataFrame(names[12:18]), X[:6, 0]
    yield "pooled_levels", elmwood.TableEncoder().fit(names), pl.DataFrame(names[:6]), None
    elm = elmwood.ELMRegressor(
        8, activation=("linear", "relu"), cv=TimeSeriesSplit(3), random_state=0
    )
    yield "linear_by_folds", elm.fit(X, X[:, 0] + y), X[:6], None
    days = (np.datetime64("2020-01-01") + np.arange(206)).astype(str)
    table = pl.DataFrame(
        {"day": days, "offer": np.resize(y, 206), "y": np.arange(206) / 9 + np.resize(y, 206)}
    )
    additive = elmwood.AdditiveELMRegressor(random_state=0).fit(table[:200, :2], table[:200, "y"])
    yield "date_trend", additive, table[200:, :2], None
    forecaster = elmwood.ELMForecaster(
        3, lags=4, time="day", known="offer", n_neurons=6, random_state=0
    )
    yield (
        "ELMForecaster",
        forecaster.fit(table[:200]),
        table[170:].with_columns(pl.when(pl.int_range(36) < 33).then("y")),
        None,
    )


def pricing_cases():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"kind": rng.choice(["AA", "Aa"], 150), "years": rng.uniform(0.5, 2, 150)})
    words = rng.integers(12, size=(150, 3))
    table = table.with_columns(
        note=pl.Series([" ".join(f"w{k}" for k in row) for row in words]),
        age=np.where(np.arange(150) % 9, rng.integers(20, 60, 150), -999),
    )
    rates = 1 + 3 * (table["kind"] == "AA").to_numpy() + 9 * (words == 0).any(axis=1)
    model = elmwood.AdditiveELMRegressor(0, exposure="years", random_state=0)
    yield "priced", model.fit(table, rng.poisson(table["years"] * rates)), table[:10], None
    # Its intervals have a highest prediction, and it has profiles.
    table, claims = table.drop("note"), rng.poisson(table["years"] * rates)
    yield "profiled", clone(model).fit(table, claims), table[:10], None


def forecast_cases():
    rng, days = np.random.default_rng(0), np.datetime64("2021-01-04") + np.arange(130)
    days = days[np.is_busday(days, "1111110")]
    table = pl.DataFrame({"day": days.astype(str)}).join(
        pl.DataFrame({"shop": ["a", "b"], "kind": ["big", "small"]}), how="cross"
    )
    rates = np.where(table["day"].str.ends_with("01"), 5, 1) * np.tile([2, 1], len(days))
    roles = {"time": "day", "series": "shop", "static": "kind", "holidays": "US"}
    for name, y in (("sales", rng.poisson(rates / 2)), ("amounts", rng.normal(90 + 9 * rates))):
        data = table.with_columns(y=y)
        model = elmwood.ELMForecaster(3, lags=4, n_neurons=6, random_state=0, **roles)
        yield f"forecast_of_{name}", model.fit(data), data[:170], None
    data = data.with_columns(pl.col("day").str.to_date().dt.strftime("%d/%m/%Y"))
    yield "forecast_day_first", clone(model).fit(data), data[:20], None


def cases():
    """Yield a name, a fitted model, rows to try it on, and targets for it to learn next."""
    (X, y), (new, new_y), table = numbers(30), numbers(6), raw_table()
    for model in public_estimators():
        sizes = {"n_neurons": 8, "max_neurons": 8}
        model.set_params(**{name: sizes[name] for name in sizes if name in model.get_params()})
        model.fit(X, targets_for(model, X, y))
        yield name_of(model), model, new, targets_for(model, new, new_y)

    labels = np.array(["low", "mid", "high"])[np.arange(36) % 3]
    elm = elmwood.ELMClassifier(8, class_weight={"low": 2}, random_state=np.random.RandomState(0))
    pipeline = make_pipeline(elmwood.TableEncoder(), elm).set_output(transform="polars")
    yield "Pipeline", pipeline.fit(table, labels), table.head(6), None

    layer = FrozenEstimator(elmwood.HiddenLayer(8, random_state=0).fit(X))
    shared = elmwood.ELMRegressor(hidden_layer=layer, random_state=np.random.default_rng(0))
    yield "shared_layer", shared.fit(X, X[:, :2] ** 2), new, new[:, :2] ** 2
    stream = elmwood.ELMClassifier(8, random_state=0)
    yield "opening_stream", clone(stream).partial_fit(X, y), new, new_y
    yield "running_stream", stream.fit(X, y).partial_fit(X[:2] + 1, y[:2]), new, new_y
    yield "precomputed", elmwood.KernelELMRegressor("precomputed").fit(X @ X.T, y), new @ X.T, None
    yield "linear_map", seeded(elmwood.SpectralRegression(mapping="linear")).fit(X), new, None
    yield from chain(command_cases(), stream_cases(), option_cases(), additive_cases())
    yield from chain(dependent_cases(), pricing_cases(), forecast_cases())


def main():
    folder = FIXTURES / f"format{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, X, y in cases():
        path = folder / f"{name}.elm"
        if not path.exists():
            elmwood.save(model, path)
            rows = X.to_dict(as_series=False) if isinstance(X, pl.DataFrame) else X.tolist()
            inputs = {"X": rows, "y": None if y is None else y.tolist()}
            outputs = observe(model, **inputs)
            if "resumed" in outputs:  # a stream's file fixes its layer, and has no sample
                outputs["resumed"] = observe(elmwood.load(path), **inputs)["resumed"]
            record = {"inputs": inputs, "outputs": outputs}
            path.with_suffix(".json").write_text(json.dumps(record) + "\n")
            print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
