"""Streams, single rows, memory-mapped files and Dask, each beside the fit that it stands in for."""

import argparse
import importlib.util
import pickle
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
from harness import in_own_process, peak_memory, print_machine, print_table, timed
from speed import make_rows

COLUMNS, NEURONS, BATCH = 20, 500, 100_000


def regressor(**options):
    from elmwood import ELMRegressor

    return ELMRegressor(NEURONS, random_state=0, **options)


def warmed_up():
    regressor().fit(*make_rows(2000, COLUMNS, 0))  # imports are not part of a fit
    return regressor()


def rmse(model):
    X, y = make_rows(50_000, COLUMNS, 10**6)
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def write_rows(folder, n_rows):
    """Write the same rows that the stream is made of."""
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (n_rows, COLUMNS))
    y = np.empty(n_rows, np.float32)
    for number, start in enumerate(range(0, n_rows, BATCH)):
        X[start : start + BATCH], y[start : start + BATCH] = make_rows(BATCH, COLUMNS, number)
    X.flush()
    np.save(folder / "y.npy", y)


def fit_mapped(folder):
    X, y = (np.load(folder / name, mmap_mode="r") for name in ("X.npy", "y.npy"))
    model = warmed_up()
    seconds = timed(model.fit, X, y)[1]
    return len(y), seconds, "", rmse(model)  # resident memory would count the file's own pages


def fit_stream(n_rows):
    """Time the batches and the one solve, but not the making of the rows."""
    model, seconds, before = warmed_up(), 0.0, psutil.Process().memory_info().rss / 1e6
    with peak_memory() as peak:
        for number in range(n_rows // BATCH):
            seconds += timed(model.partial_fit, *make_rows(BATCH, COLUMNS, number))[1]
        seconds += timed(getattr, model, "coef_")[1]
    return n_rows, seconds, f"{before + peak['MB']:.0f} in all", rmse(model)


def read_batch(path, block_info=None):
    start, stop = block_info[None]["array-location"][0]
    return np.array(np.load(path, mmap_mode="r")[start:stop])


def fit_cluster(folder, n_rows):
    import dask.array as da
    from distributed import Client, LocalCluster

    lengths = (BATCH,) * (n_rows // BATCH)
    X = da.map_blocks(read_batch, folder / "X.npy", chunks=(lengths, (COLUMNS,)), dtype="float32")
    y = da.map_blocks(read_batch, folder / "y.npy", chunks=(lengths,), dtype="float32")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        model = warmed_up().fit(X[: 4 * BATCH], y[: 4 * BATCH])  # the workers import too
        with peak_memory() as peak:
            seconds = timed(model.fit, X, y)[1]
    return n_rows, seconds, f"{peak['MB']:.0f} more in the client", rmse(model)


def compare_large_fits(n_rows, stream_rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_own_process(write_rows, folder, n_rows)
        results = {
            "fit, memory-mapped": in_own_process(fit_mapped, folder),
            "partial_fit": in_own_process(fit_stream, stream_rows),
        }
        if importlib.util.find_spec("distributed"):
            results["Dask, 2 workers"] = in_own_process(fit_cluster, folder, n_rows)
    base = n_rows / results["fit, memory-mapped"][1]
    header = [f"{COLUMNS} columns, {NEURONS} neurons", "rows", "seconds", "rows a second"]
    print_table(
        [*header, "of fit's rate", "peak MB", "test RMSE"],
        (
            (way, f"{n:,}", f"{s:.1f}", f"{n / s:,.0f}", f"{n / s / base:.0%}", memory, f"{e:.4f}")
            for way, (n, s, memory, e) in results.items()
        ),
    )
    from elmwood import merge

    sums = merge([regressor().fit(*make_rows(5000, COLUMNS, 0))])
    print(f"\nOne partition's sums: {len(pickle.dumps(sums)) / 1e6:.1f} MB")


def online_model(name):
    if name == "scikit-elm":
        from skelm import ELMRegressor

        return ELMRegressor(alpha=1.0, n_neurons=NEURONS, random_state=0)
    if name.startswith("pyoselm"):
        from pyoselm import OSELMRegressor

        return OSELMRegressor(NEURONS, use_woodbury="Woodbury" in name)
    return regressor()


def step_time(name, n_first, n_steps):
    """Return the mean milliseconds to predict a row and then learn it, and the error."""
    X, y = (part.astype(float) for part in make_rows(n_first + n_steps, COLUMNS, 0))
    with warnings.catch_warnings(action="ignore"):
        model = online_model(name)
        model.partial_fit(X[:n_first], y[:n_first])
        model.predict(X[:1])
        predicted, start = [], time.perf_counter()
        for k in range(n_first, n_first + n_steps):
            predicted.append(model.predict(X[k : k + 1]))
            model.partial_fit(X[k : k + 1], y[k : k + 1])
        seconds = time.perf_counter() - start
    return 1000 * seconds / n_steps, np.sqrt(np.mean((np.ravel(predicted) - y[n_first:]) ** 2))


def compare_single_rows(n_steps):
    peers = {"scikit-elm": "skelm", "pyoselm": "pyoselm", "pyoselm, Woodbury": "pyoselm"}
    # Enough of elmwood's steps to include its choosing α again; a peer's steps are all alike.
    cases = [("elmwood", 5000, n_steps), ("elmwood", 1000, n_steps)]
    cases += [(n, 5000, n_steps // 60) for n, m in peers.items() if importlib.util.find_spec(m)]
    results = [(*case[:2], *in_own_process(step_time, *case)) for case in cases]
    print_table(
        ["predict, then partial_fit, one row", "rows before", "ms a row", "ratio", "RMSE"],
        (
            (name, f"{first:,}", f"{ms:.2f}", f"{ms / results[0][2]:.1f}", f"{error:.3f}")
            for name, first, ms, error in results
        ),
    )


def compare_after_a_flip(half):
    from elmwood import ELMClassifier

    X, y = make_rows(2 * half + 20_000, COLUMNS, 0)
    y = (y > 0) ^ (np.arange(len(y)) >= half)

    def error(start, forgetting):
        model = ELMClassifier(NEURONS, forgetting=forgetting, random_state=0)
        for k in range(start, 2 * half, 1000):
            model.partial_fit(X[k : k + 1000], y[k : k + 1000])
        return f"{1 - model.score(X[2 * half :], y[2 * half :]):.1%}"

    print_table(
        [f"labels flip after {half:,} of {2 * half:,} rows", "test error"],
        [
            ("a fresh model of the second half", error(half, 1)),
            ("forgetting=0.9999", error(0, 0.9999)),
            ("no forgetting", error(0, 1)),
        ],
    )


if __name__ == "__main__":
    parts = ["large", "single", "flip"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--rows", type=int, default=10_000_000, help="for fit and for Dask")
    parser.add_argument("--stream-rows", type=int, default=50_000_000)
    arguments = parser.parse_args()
    print_machine()
    if "large" in arguments.only:
        compare_large_fits(arguments.rows // BATCH * BATCH, arguments.stream_rows // BATCH * BATCH)
    if "single" in arguments.only:
        compare_single_rows(3000)
    if "flip" in arguments.only:
        compare_after_a_flip(50_000)
