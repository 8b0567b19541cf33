"""The speed of one fit, beside other packages and the machine's floor. Run with `make bench`."""

import argparse
import contextlib
import importlib.util
import io
import os
import statistics

import numpy as np
from harness import in_own_process, peak_memory, print_machine, print_table, timed
from suite import load

SHAPES = [(1_000_000, 20, 200), (200_000, 54, 1000), (60_000, 784, 2000), (50_000, 16, 4000)]
ALPHA = 1.0
TEST_ROWS = 50_000


def make_rows(n_rows, n_columns, seed):
    """Return float32 Gaussian rows, and a smooth target of three directions with noise 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    directions = np.random.default_rng(99).standard_normal((n_columns, 3), dtype=np.float32)
    a, b, c = (X @ (directions / np.linalg.norm(directions, axis=0))).T
    return X, np.sin(a) + 0.5 * np.tanh(b) * c + 0.1 * rng.standard_normal(n_rows, dtype=np.float32)


def elmwood(n_columns, n_neurons, **changes):
    from elmwood import ELMRegressor

    options = {"activation": "tanh", "alpha": ALPHA, "random_state": 0} | changes
    model = ELMRegressor(n_neurons, **options)
    return model.fit, model.predict


def hpelm(n_columns, n_neurons):
    from hpelm import ELM

    model = ELM(n_columns, 1, precision="single", norm=ALPHA)
    model.add_neurons(n_neurons, "tanh")
    return lambda X, y: model.train(X, y[:, None], "r"), model.predict


def skelm(n_columns, n_neurons):
    from skelm import ELMRegressor

    model = ELMRegressor(alpha=ALPHA, n_neurons=n_neurons, ufunc="tanh", random_state=0)
    return model.fit, model.predict


def sklearn(n_columns, n_neurons):
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    sampler = RBFSampler(gamma=0.5 / n_columns, n_components=n_neurons, random_state=0)
    model = make_pipeline(sampler, Ridge(ALPHA, copy_X=False))
    return model.fit, model.predict


NAMES = {elmwood: "elmwood", hpelm: "hpelm", skelm: "scikit-elm", sklearn: "RBFSampler + Ridge"}


def measure(library, shape, changes):
    """Return the seconds of one fit and of one prediction, the peak memory and the test error."""
    n_rows, n_columns, n_neurons = shape
    X, y = make_rows(n_rows, n_columns, 0)
    X_test, y_test = make_rows(TEST_ROWS, n_columns, 1)
    with contextlib.redirect_stdout(io.StringIO()):
        library(n_columns, 20, **changes)[0](X[:500], y[:500])  # imports are not part of a fit
        with peak_memory() as peak:
            fit, predict = library(n_columns, n_neurons, **changes)
            fitting = timed(fit, X, y)[1]
        predicted, predicting = timed(predict, X_test)
    rmse = float(np.sqrt(np.mean((np.ravel(predicted) - y_test) ** 2)))
    return {"fit": fitting, "predict": predicting, "MB": peak["MB"], "rmse": rmse}


def on_numpy(*job):
    os.environ["ELMWOOD_BACKEND"] = "numpy"  # each job has a process of its own
    return measure(*job)


def best_of(jobs, repeats):
    """Return each job's least figures. They take turns, so a machine that drifts favours none."""
    rounds = [[in_own_process(*job) for job in jobs] for _ in range(repeats)]
    return [
        {key: min(run[key] for run in runs) for key in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]


def floor_of(shape):
    """Return the seconds that a fit's operations take at the rate of a 3,000² float32 product."""
    n, d, size = shape
    matrix = np.random.default_rng(0).standard_normal((3000, 3000), dtype=np.float32)
    rate = 2 * 3000**3 / min(timed(np.matmul, matrix, matrix)[1] for _ in range(5))
    return {"fit": (2 * n * d * size + n * size**2 + 2 * size**3 / 3) / rate}


def compare_with_peers(shapes, repeats):
    libraries = [each for each in NAMES if importlib.util.find_spec(each.__name__)]
    fits = {library: [] for library in libraries}

    def rows():
        for n, d, size in shapes:
            jobs = [(measure, library, (n, d, size), {}) for library in libraries]
            floor, *results = best_of([(floor_of, (n, d, size)), *jobs], repeats)
            for library, best in zip(libraries, results, strict=True):
                fits[library].append(best["fit"])
                yield (
                    f"{n:,} × {d}, {size:,}",
                    NAMES[library],
                    f"{best['fit']:.2f}",
                    f"{floor['fit'] / best['fit']:.0%}",
                    f"{best['predict']:.3f}",
                    f"{best['MB']:,.0f}",
                    f"{best['rmse']:.4f}",
                )

    header = ["rows × columns, neurons", "library", "fit (s)", "share of the floor"]
    print_table([*header, "predict (s)", "peak MB", "test RMSE"], rows())
    rivals = {NAMES[sklearn]: fits[sklearn]}
    if packages := [fits[each] for each in (hpelm, skelm) if each in fits]:
        rivals["the faster ELM package"] = np.min(packages, axis=0)
    print()
    for name, seconds in rivals.items():
        ratios = np.divide(seconds, fits[elmwood])
        mean = statistics.geometric_mean(ratios)
        print(f"{mean:.2f} times as fast as {name} (geometric mean; least {ratios.min():.2f})")


def compare_backends(shapes, repeats):
    def rows():
        for n, d, size in shapes:
            job = elmwood, (n, d, size), {}
            native, plain = best_of([(measure, *job), (on_numpy, *job)], repeats)
            ratios = (f"{plain[key] / native[key]:.2f}" for key in ("fit", "predict"))
            yield f"{n:,} × {d}, {size:,}", *ratios, f"{native['rmse'] / plain['rmse']:.4f}"

    print_table(["times as fast as the NumPy backend", "fit", "predict", "ratio of RMSE"], rows())


def compare_links(shapes, repeats):
    def rows():
        for n, d, size in shapes:
            changes = [{}, {"activation": ("tanh", "linear")}]
            plain, linked = best_of([(measure, elmwood, (n, d, size), c) for c in changes], repeats)
            ratios = (f"{linked[key] / plain[key]:.2f}" for key in ("fit", "predict"))
            yield f"{n:,} × {d}, {size:,}", *ratios

    print_table(["time with direct links, over that without", "fit", "predict"], rows())


def classify(name, precision):
    from elmwood import ELMClassifier

    task = load(name)
    ELMClassifier(20).fit(task.X[:500], task.y[:500])
    model, seconds = timed(ELMClassifier(precision=precision, random_state=0).fit, task.X, task.y)
    return {"fit": seconds, "error": task.error(model.predict(task.X_test))}


def compare_precisions(repeats):
    def rows():
        for name in ("letter", "magic", "shuttle", "adult"):
            auto, exact = best_of([(classify, name, each) for each in ("auto", "float64")], repeats)
            cells = (f"{each['fit']:.2f} s, {each['error']:.2f}%" for each in (auto, exact))
            yield name, *cells, f"{exact['fit'] / auto['fit']:.2f}"

    print_table(["ELMClassifier", "default", 'precision="float64"', "times as fast"], rows())


def compare_options(shape, repeats):
    n_rows, n_columns, n_neurons = shape
    automatic = {"alpha": "auto", "activation": "gaussian"}
    cases = {
        "tanh, fixed α": (n_rows, {}),
        'alpha="auto"': (n_rows, {"alpha": "auto"}),
        "default layer": (n_rows, {"activation": "gaussian"}),
        'precision="float64"': (n_rows, {"precision": "float64"}),
        f"both defaults, {n_rows // 2:,} rows": (n_rows // 2, automatic),
        f"both defaults, {n_rows * 10:,} rows": (n_rows * 10, automatic),
    }
    jobs = [(measure, elmwood, (n, n_columns, n_neurons), changes) for n, changes in cases.values()]
    results = dict(zip(cases, best_of(jobs[:4], repeats) + best_of(jobs[4:], 1), strict=True))
    base = results["tanh, fixed α"]["fit"]
    print_table(
        [
            f"{n_rows:,} × {n_columns}, {n_neurons:,} neurons",
            "fit (s)",
            "ratio",
            "peak MB",
            "test RMSE",
        ],
        (
            (
                name,
                f"{r['fit']:.2f}",
                f"{r['fit'] / base:.2f}",
                f"{r['MB']:.0f}",
                f"{r['rmse']:.4f}",
            )
            for name, r in results.items()
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    parser.add_argument("--shrink", type=int, default=1, help="divide rows and neurons by this")
    tables = ["peers", "backends", "links", "options", "precisions"]
    parser.add_argument("--only", choices=tables, help="make only one of the tables")
    arguments = parser.parse_args()
    shapes = [(n // arguments.shrink, d, size // arguments.shrink) for n, d, size in SHAPES]
    print_machine()
    wanted = [arguments.only] if arguments.only else tables
    if "peers" in wanted:
        compare_with_peers(shapes, arguments.repeats)
    if "backends" in wanted:
        compare_backends(shapes, arguments.repeats)
    if "links" in wanted:
        compare_links(shapes, arguments.repeats)
    if "options" in wanted:
        compare_options(shapes[1], arguments.repeats)
    if "precisions" in wanted and "ELMWOOD_DATA" in os.environ:
        compare_precisions(arguments.repeats)
