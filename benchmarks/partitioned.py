"""The additive model and AutoELM on a table too large to hold, beside LightGBM on the same cluster.

It needs the bench group of dependencies, Linux or macOS, and 5 GB in the temporary folder.
"""

import argparse
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from command import elmwood as run_command
from harness import in_own_process, peak_memory, print_machine, print_table, timed

PART_ROWS, LEVELS, TEST_ROWS = 250_000, 20_000, 200_000
CATEGORIES = ["shop", "region", "channel"]


def make_rows(n_rows, seed):
    """Return 14 numbers, three categories, and a target with curves, pairs and noise of size 1."""
    import pandas as pd

    rng, fixed = np.random.default_rng(seed), np.random.default_rng(10**9)
    X = rng.normal(size=(n_rows, 14)).round(4)
    shop = (LEVELS * rng.random(n_rows) ** 2).astype(int)
    region, channel = rng.integers(12, size=n_rows), rng.integers(4, size=n_rows)
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * np.tanh(X[:, 2]) + 0.3 * abs(X[:, 3])
    y += 0.1 * X[:, 4:10].sum(axis=1) + 0.3 * X[:, 10] * (channel == 1)
    y += fixed.normal(0, 0.7, LEVELS)[shop] + fixed.normal(0, 0.3, 12)[region]
    table = pd.DataFrame(X, columns=[f"x{k}" for k in range(14)])
    for name, codes, size in zip(CATEGORIES, (shop, region, channel), (LEVELS, 12, 4), strict=True):
        table[name] = pd.Categorical.from_codes(codes, [f"{name}{k}" for k in range(size)])
    return table.assign(y=(y + rng.normal(size=n_rows)).round(4))


def write_parts(folder, n_rows):
    for k in range(n_rows // PART_ROWS):
        make_rows(PART_ROWS, k).to_parquet(folder / f"{k:04}.parquet")


def write_sorted(folder, path):
    import polars as pl

    pl.read_parquet(folder / "*.parquet").sort("y").write_csv(path)


def rmse(model):
    X = make_rows(TEST_ROWS, 10**6)
    y = X.pop("y")
    with warnings.catch_warnings(action="ignore"):
        return float(np.sqrt(np.mean(np.square(np.asarray(model.predict(X)) - y))))


@contextmanager
def cluster():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as own, Client(own):
        yield


def model_named(name):
    import elmwood

    if name == "LightGBM":
        from lightgbm import DaskLGBMRegressor

        return DaskLGBMRegressor(verbose=-1)
    return getattr(elmwood, f"{name}Regressor")(random_state=0)


def fit_to(model, frame, hold):
    # LightGBM holds every partition on the workers, and needs those of X and y to match.
    frame = frame.persist() if hold else frame
    model.fit(frame.drop(columns="y"), frame["y"])


def fit(name, folder, n_rows, on_cluster):
    """Return the seconds, the client's peak memory and the test error."""
    import dask.dataframe as dd

    frame = dd.read_parquet(sorted(map(str, folder.iterdir()))[: n_rows // PART_ROWS])
    known = make_rows(1, 0).dtypes[CATEGORIES].to_dict()  # LightGBM must be told the categories
    frame = frame.astype(known) if name == "LightGBM" else frame
    model = model_named(name)
    with cluster():
        frame = frame if on_cluster else frame.compute()
        before = psutil.Process().memory_info().rss / 1e6
        with peak_memory() as peak:
            seconds = timed(fit_to, model, frame, hold=name == "LightGBM")[1]
    return seconds, before + peak["MB"], rmse(model.to_local() if name == "LightGBM" else model)


def error_of_file(path):
    import elmwood

    return rmse(elmwood.load(path))


def rows(folder, n_rows, parts):
    (files := folder / "parts").mkdir()
    in_own_process(write_parts, files, n_rows)
    jobs = [(name, n_rows, True) for name in ("LightGBM", "AdditiveELM", "AutoELM")] * (
        "cluster" in parts
    )
    smaller = [
        (n_rows // 2, True),
        (n_rows // 5, True),
        (n_rows // 5, False),
        (n_rows // 10, False),
    ]
    for name, count, on_cluster in jobs + [("AdditiveELM", *each) for each in smaller] * (
        "smaller" in parts
    ):
        found = in_own_process(fit, name, files, count, on_cluster)
        yield f"{name}, {'on two workers' if on_cluster else 'in memory'}", count, *found
    if "command" in parts:
        in_own_process(write_sorted, files, table := folder / "sorted.csv")
        _, *costs = run_command("fit", table, "--target", "y", "-o", folder / "model.elm")
        error = in_own_process(error_of_file, folder / "model.elm")
        yield "`elmwood fit`, from a CSV sorted by the target", n_rows, *costs, error


if __name__ == "__main__":
    choices = ["cluster", "smaller", "command"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", nargs="+", choices=choices, default=choices)
    arguments = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        found = rows(Path(name), arguments.rows, arguments.only)
        print_table(
            ["", "rows", "seconds", "peak MB in the client", "test RMSE"],
            ((way, f"{n:,}", f"{s:.0f}", f"{mb:,.0f}", f"{e:.4f}") for way, n, s, mb, e in found),
        )
