"""What each variant of the ELM gains, and what it costs.

Run ``python benchmarks/variants.py``, or name some of the tables. The comparison with hpelm needs
that package.
"""

import argparse
import contextlib
import importlib.util
import io

import numpy as np
import suite
from harness import in_own_process, peak_memory, print_machine, print_table, timed
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import elmwood
from elmwood._models.variants.concordance import concordance
from elmwood._models.variants.growth import doubling_sizes

CLASSES = ["letter", "magic", "waveform", "usps"]
NUMBERS = ["abalone", "concrete", "power plant", "airfoil", "white wine", "california"]
HPELM_NEURONS = 300
MOST_GROWN = 2000  # every size up to it is also fitted on its own


def model_for(task, family="", **parameters):
    kind = "Classifier" if task.classification else "Regressor"
    return getattr(elmwood, f"{family}ELM{kind}")(random_state=0, **parameters)


def measure(model, task, y=None):
    """Fit a model, and return its test error and the seconds of the fit."""
    y = task.y if y is None else y
    seconds = timed(model.fit, task.X, y)[1]
    if seconds < 0.5:  # one short run is mostly the machine's noise
        seconds = min(seconds, *(timed(model.fit, task.X, y)[1] for _ in range(2)))
    return task.error(model.predict(task.X_test)), seconds


def shown(task, error):
    return f"{error:.2f}%" if task.classification else f"{error:.3f}"


def pruned(names):
    def row(name):
        task = suite.load(name)
        model = model_for(task, "Pruned")
        error, seconds = measure(model, task)
        sizes = [model.n_neurons_, 2 * model.n_neurons_, "auto"]
        plain = [measure(model_for(task, n_neurons=size), task)[0] for size in sizes]
        errors = [shown(task, each) for each in (error, *plain)]
        return name, model.n_neurons_, *errors, f"{seconds:.1f}"

    header = ["data", "kept", "pruned", "plain, as many", "plain, twice as many", "plain, all"]
    print_table([*header, "fit (s)"], map(row, names or CLASSES + NUMBERS))


def hpelm_pruning(task):
    """Return the error, seconds and neurons of hpelm's OP-ELM, on standardised columns."""
    from hpelm import ELM

    np.random.seed(0)  # noqa: NPY002  (hpelm draws from the global generator)
    scaler = StandardScaler().fit(task.X)
    mean, deviation = task.y.mean(), task.y.std()
    if task.classification:
        targets = np.eye(task.y.max() + 1)[task.y]
    else:
        targets = (task.y[:, None] - mean) / deviation
    with contextlib.redirect_stdout(io.StringIO()):
        model = ELM(task.X.shape[1], targets.shape[1])
        model.add_neurons(HPELM_NEURONS, "tanh")
        kind = "c" if task.classification else "r"
        seconds = timed(model.train, scaler.transform(task.X), targets, "LOO", "OP", kind)[1]
    outputs = model.predict(scaler.transform(task.X_test))
    predicted = outputs.argmax(axis=1) if task.classification else outputs[:, 0] * deviation + mean
    return task.error(predicted), seconds, model.nnet.L


def hpelm(names):
    if not importlib.util.find_spec("hpelm"):
        print("\nhpelm is not installed, so it is not compared.")
        return

    def row(name):
        task = suite.load(name)
        error, their_seconds, kept = in_own_process(hpelm_pruning, task)
        cells = [name, f"{shown(task, error)} ({kept})"]
        for activation in ("gaussian", "tanh"):
            model = model_for(task, "Pruned", n_neurons=HPELM_NEURONS, activation=activation)
            error, seconds = measure(model, task)
            cells.append(f"{shown(task, error)} ({model.n_neurons_})")
        return *cells, f"{their_seconds:.2f}", f"{seconds:.2f}", f"{their_seconds / seconds:.0f}×"

    header = ["data", "hpelm, tanh", "elmwood, default", "elmwood, tanh"]
    rows = map(row, names or ["magic", "waveform", *NUMBERS])
    print_table([*header, "hpelm (s)", "elmwood, tanh (s)", "speed-up"], rows)


def growing(names):
    def row(name):
        task = suite.load(name)
        model = model_for(task, "Growing", max_neurons=MOST_GROWN)
        error, seconds = measure(model, task)
        sizes = doubling_sizes(min(MOST_GROWN, len(np.unique(task.X, axis=0)) - 1))
        plain = {size: measure(model_for(task, n_neurons=size), task) for size in sizes}
        best = min(plain, key=plain.get)
        stop = model.sizes_[-1]
        return (
            name,
            stop if stop == model.n_neurons_ else f"{stop} (keeps {model.n_neurons_})",
            shown(task, error),
            f"{shown(task, plain[best][0])} ({best})",
            f"{error / plain[best][0] - 1:.1%}",
            f"{seconds:.2f}",
            f"{seconds / plain[stop][1]:.2f}×",
        )

    header = ["data", "stops at", "error", "best size's error", "excess", "fit (s)"]
    print_table([*header, "against one fit"], map(row, names or CLASSES + NUMBERS))


def robust(names):
    def row(name):
        task, rng = suite.load(name), np.random.default_rng(0)
        spoilt = task.y.astype(float)
        wrong = rng.choice(len(spoilt), len(spoilt) // 10, replace=False)
        spoilt[wrong] = task.y.mean() + task.y.std() * rng.uniform(10, 20, len(wrong))
        cells = [name]
        for family in ("", "Robust"):
            clean, _ = measure(model_for(task, family), task)
            dirty, seconds = measure(model_for(task, family), task, spoilt)
            cells += [f"{clean:.3f}", f"{dirty:.3f} ({dirty / clean - 1:+.0%})", f"{seconds:.1f}"]
        return cells

    header = ["plain, clean", "plain, outliers", "(s)", "robust, clean", "robust, outliers", "(s)"]
    print_table(["data", *header], map(row, names or NUMBERS))


def sparse_row(name):
    task, model = suite.load(name), elmwood.SparseELMClassifier()
    with peak_memory() as peak:
        error, seconds = measure(model, task)
    scale, n_rows = model._fitted().function.features.scaler, len(task.y)
    svc = SVC(C=1 / model.alpha_, gamma=model.gamma_)
    their_seconds = timed(svc.fit, scale(task.X), task.y)[1]
    return (
        name,
        shown(task, error),
        shown(task, task.error(svc.predict(scale(task.X_test)))),
        *(f"{len(each.support_) / n_rows:.0%}" for each in (model, svc)),
        f"{seconds:.1f}",
        f"{their_seconds:.1f}",
        f"{peak['MB']:,.0f}",
        f"{8 * n_rows**2 / 1e6:,.0f}",
    )


def sparse(names):
    header = ["data", "error", "SVC's", "rows kept", "SVC's", "fit (s)", "SVC's", "peak MB"]
    rows = (in_own_process(sparse_row, name) for name in names or [*CLASSES, "shuttle", "adult"])
    print_table([*header, "n × n matrix, MB"], rows)


def ranker(_):
    def queries(n_rows, size, seed):
        X, merit = make_friedman1(n_rows, noise=1, random_state=seed)
        qid = np.arange(n_rows) // size
        # A query's level follows a column that its rows share, which misleads a plain regression.
        X[:, -1] = X[qid * size, -1]
        return X, merit + 100 * np.sin(20 * X[:, -1]), qid

    def row(n_rows, size):
        X, y, qid = queries(n_rows, size, 0)
        model = elmwood.ELMRanker(500, random_state=0)
        seconds = timed(model.fit, X, y, qid)[1]
        test = queries(20_000, 20, 1)
        plain = elmwood.ELMRegressor(500, random_state=0).fit(X, y)
        shares = model.score(*test), concordance(test[1], plain.predict(test[0]), test[2])
        pairs = f"{n_rows * (size - 1) // 2:,}"
        return f"{n_rows:,}", f"{size:,}", pairs, f"{seconds:.2f}", *(f"{s:.1%}" for s in shares)

    shapes = [(25_000, 20), (100_000, 20), (400_000, 20), (400_000, 4000)]
    header = ["rows", "in a query", "pairs", "fit (s)", "pairs in order", "by ELMRegressor"]
    print_table(header, (row(*shape) for shape in shapes))


def autoencoder(names):
    def row(task, depth, size):
        layers = [elmwood.ELMAutoencoder(random_state=seed) for seed in range(depth)]
        model = make_pipeline(*layers, elmwood.ELMClassifier(size, random_state=0))
        seconds = timed(model.fit, task.X.astype("float32"), task.y)[1]
        error = task.error(model.predict(task.X_test.astype("float32")))
        return depth, f"{size:,}", f"{seconds:.1f}", f"{error:.2f}%"

    shapes = [(0, 2000), (1, 2000), (0, 3000), (2, 2000), (0, 4000), (2, 4000), (0, 5000)]
    for name in names or ["mnist"]:
        task, header = suite.load(name), ["last layer's neurons", "fit (s)", "test error"]
        print_table([f"autoencoders, {name}", *header], (row(task, *each) for each in shapes))


TABLES = {
    each.__name__: each for each in (pruned, hpelm, growing, robust, sparse, ranker, autoencoder)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    parser.add_argument("--data", nargs="+", choices=suite.SUITE, help="only these data sets")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no table is named {unknown.pop()!r}")
    print_machine()
    for table in arguments.tables or TABLES:
        TABLES[table](arguments.data)
