"""Intervals, constraints, explanations, serving and export on the business tables.

It needs ELMWOOD_DATA, and the bench group of dependencies.
"""

import argparse
import tempfile
import timeit
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from business import contenders, measure
from harness import print_machine, print_table, timed
from scipy.stats import gmean
from suite import SUITE, business_tables, load

import elmwood

SERVED = ["telco_churn", "king_county", "hotel_cancellations"]


@cache
def tasks():
    return dict(business_tables())


def unfitted(task, **options):
    kind = elmwood.AutoELMClassifier if task.classification else elmwood.AutoELMRegressor
    return kind(random_state=0, **options)


@cache
def default(name):
    model = unfitted(task := tasks()[name])
    return model, measure(model, task)["error"]


def megabytes(model):
    with tempfile.TemporaryDirectory() as folder:
        elmwood.save(model, path := Path(folder, "model.elm"))
        return path.stat().st_size / 1e6


def intervals():
    def row(name, task):
        model = default(name)[0]
        low, high = model.predict_interval(task.X_test, 0.9).T
        inside = (low <= task.y_test) & (task.y_test <= high)
        fifths = np.array_split(inside[model.predict(task.X_test).argsort()], 5)
        errors = abs(task.y[model.loo_indices_] - model.loo_predictions_)
        width = np.mean(high - low) / (2 * np.quantile(errors, 0.9))
        by_fifth = " ".join(f"{100 * each.mean():.0f}" for each in fifths)
        return name, f"{inside.mean():.1%}", by_fifth, f"{width:.2f}", f"{low.min():.3g}"

    header = ["90% intervals", "coverage", "by fifth, %", "width over one for all", "lowest end"]
    print_table(header, (row(*pair) for pair in tasks().items() if not pair[1].classification))


def with_rows():
    def compare(name, task, measure):
        models = [unfitted(task, store_rows=each) for each in (False, True)]
        ours, stored = (measure(model, task) for model in models)
        ratios.append(ours["error"] / stored["error"])
        seconds = f"{ours['seconds']:.1f} / {stored['seconds']:.1f}"
        return name, f"{ratios[-1]:.3f}", seconds, " / ".join(f"{megabytes(m):.2f}" for m in models)

    def fit_and_score(model, task):
        predicted, seconds = timed(lambda: model.fit(task.X, task.y).predict(task.X_test))
        return {"error": task.error(predicted), "seconds": seconds}

    smooth = ((name, load(name)) for name in SUITE)
    for tables, how in ((tasks().items(), measure), (smooth, fit_and_score)):
        ratios, header = [], ["default / store_rows=True", "error ratio", "seconds", "MB"]
        print_table(header, (compare(*pair, how) for pair in tables))
        print(f"\nGeometric mean: {gmean(ratios):.3f}")


def monotone():
    task, column = tasks()["king_county"], "sqft_living"
    model = unfitted(task, monotonic_cst={column: 1})
    ratio = measure(model, task)["error"] / default("king_county")[1]
    areas = np.linspace(300, 9000, 30)

    def falls(model):
        prices = [model.predict(task.X_test.assign(**{column: each})) for each in areas]
        return f"{(np.diff(prices, axis=0) < 0).any(axis=0).mean():.1%}"

    rows = [("free", "1", falls(default("king_county")[0])), (column, f"{ratio:.3f}", falls(model))]
    print_table(["rising with", "error ratio", "rows whose price ever falls"], rows)


def milliseconds(method, rows):
    """Return the median time of a call on each of these rows in turn."""
    return 1e3 * np.median([timeit.timeit(lambda r=row: method(r), number=1) for row in rows])


def serving():
    def row(name):
        task, model = tasks()[name], default(name)[0]
        _, peer, coded = next(each for each in contenders(name, task) if each[0] == "CatBoost")
        peer.fit(coded.X, coded.y)
        method = "predict_proba" if task.classification else "predict"
        inputs = [
            (model, task.X_test[:300].to_dict("records")),
            (model, [task.X_test[k : k + 1] for k in range(300)]),
            (peer, coded.X_test[:300].astype(object).to_numpy().tolist()),
            (peer, [coded.X_test[k : k + 1] for k in range(300)]),
        ]
        times = (f"{milliseconds(getattr(m, method), rows):.2f}" for m, rows in inputs)
        return f"{name}, {task.X.shape[1]} columns", *times

    header = ["ms for one raw row", "dict", "frame", "CatBoost, list", "CatBoost, frame"]
    print_table(header, map(row, SERVED))


def batches():
    def row(name):
        task, rows = tasks()[name], np.arange(50_000) % len(tasks()[name].X_test)
        peer, typed = next(given for way, *given in contenders(name, task) if way == "LightGBM")
        jobs = (default(name)[0], task), (peer.fit(typed.X, typed.y), typed)
        ours, theirs = (
            min(timed(model.predict, own.X_test.iloc[rows])[1] for _ in range(3))
            for model, own in jobs
        )
        ratios.append(ours / theirs)
        return name, f"{ours:.2f}", f"{theirs:.2f}", f"{ratios[-1]:.2f}"

    ratios = []
    print_table(["seconds for 50,000 rows", "AutoELM", "LightGBM", "ratio"], map(row, tasks()))
    print(f"\nGeometric mean: {gmean(ratios):.2f}")


def onnx_input(column, kind):
    if kind == "tensor(string)":
        return column.astype("string").fillna("").to_numpy(object)
    if kind == "tensor(int64)":
        return column.to_numpy("datetime64[s]").astype(np.int64)
    return column.to_numpy(float, na_value=np.nan)


def explained_and_exported():
    from onnxruntime import InferenceSession

    def row(name, task):
        model, X = default(name)[0], pd.concat([task.X_test, task.X])[:1000]
        session = InferenceSession(elmwood.to_onnx(model).SerializeToString())
        feed = {i.name: onnx_input(X[i.name], i.type)[:, None] for i in session.get_inputs()}
        expected = model.predict_proba(X) if task.classification else model.predict(X)
        gap = abs(session.run(None, feed)[-1] - expected).max() / expected.std()
        return name, f"{timed(elmwood.explain, model, X)[1]:.2f}", f"{gap:.0e}"

    header = ["1,000 rows", "explain (s)", "ONNX's largest gap, over the outputs' deviation"]
    print_table(header, (row(*pair) for pair in tasks().items()))


if __name__ == "__main__":
    parts = [intervals, with_rows, monotone, serving, batches, explained_and_exported]
    names = [each.__name__ for each in parts]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    wanted = parser.parse_args().only
    warnings.filterwarnings("ignore", ".*not seen in training")
    print_machine()
    for part in parts:
        if part.__name__ in wanted:
            part()
