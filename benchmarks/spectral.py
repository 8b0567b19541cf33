"""Embeddings and semi-supervised learning, beside their peers.

Needs ELMWOOD_DATA. UMAP compiles for some minutes, which are not counted. `--only pictures` draws
the manual's pictures.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from harness import in_own_process, peak_memory, print_machine, print_table, timed
from scipy.linalg import orthogonal_procrustes
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import SpectralEmbedding, trustworthiness
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid, kneighbors_graph
from sklearn.semi_supervised import LabelSpreading
from suite import Task, load

import elmwood
from elmwood import SpectralRegression

SMALL = ["usps", "isolet", "coil20", "orl"]
GARMENTS = [
    "T-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
COSTS = ["fit (s)", "transform (s)", "peak MB"]


def umap():
    from umap import UMAP

    return UMAP()  # a seed would hold it to one thread


def open_tsne():
    from openTSNE.sklearn import TSNE

    return TSNE(n_jobs=-1, random_state=0)


MAPS = {
    "UMAP": umap,
    "openTSNE": open_tsne,
    "NeighborEmbedding": lambda: elmwood.NeighborEmbedding(random_state=0),
    "SpectralRegression": lambda: SpectralRegression(random_state=0),
}
MAP_ROWS = {"digits": 1300, "usps": None, "mnist": 10_000, "fashion_mnist": 10_000}
SUPERVISED = {
    "LDA": LinearDiscriminantAnalysis,
    "SR": lambda: SpectralRegression(mapping="linear"),
    "KSR": lambda: SpectralRegression(mapping="kernel"),
    "ESR": lambda: SpectralRegression(random_state=0),
    "ESR, 4,000 neurons": lambda: SpectralRegression(n_neurons=4000, random_state=0),
}
UNSUPERVISED = {
    "SpectralEmbedding, 6": lambda c: SpectralEmbedding(c, n_neighbors=6, random_state=0),
    "SpectralEmbedding, 10": lambda c: SpectralEmbedding(c, n_neighbors=10, random_state=0),
    "kernel PCA": lambda c: KernelPCA(c, kernel="rbf", eigen_solver="randomized", random_state=0),
    "ESR": lambda c: SpectralRegression(c, random_state=0),
    "US-ELM": lambda c: elmwood.UnsupervisedELM(c, random_state=0),
}


def training_rows(name, n_rows):
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        task = Task(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], True)
    else:
        task = load(name)
    scale = np.float32(255 if task.X.dtype == np.uint8 else 1)  # the peers do not scale
    return task, task.X[:n_rows] / scale, task.y[:n_rows], task.X_test / scale


def supervised(name, n_rows, method):
    task, X, y, X_test = training_rows(name, n_rows)
    with peak_memory() as peak:
        model, fit = timed(SUPERVISED[method]().fit, X, y)
        points, transform = timed(model.transform, X_test)
    error = task.error(NearestCentroid().fit(model.transform(X), y).predict(points))
    return f"{error:.2f}", f"{fit:.1f}", f"{transform:.2f}", f"{peak['MB']:,.0f}"


def nmi(points, y):
    """Return the NMI of k-means with the classes, as a mean over five seeds."""
    runs = (KMeans(y.max() + 1, n_init=3, random_state=seed) for seed in range(5))
    return f"{np.mean([normalized_mutual_info_score(y, k.fit_predict(points)) for k in runs]):.3f}"


def unsupervised(name, n_rows, method):
    warnings.simplefilter("ignore")  # of graphs in pieces
    task, X, y, X_test = training_rows(name, n_rows)
    model = UNSUPERVISED[method](int(y.max()) + 1)
    with peak_memory() as peak:
        points, fit = timed(model.fit_transform, X)
    new, transform = "", ""
    if hasattr(model, "transform"):
        placed, seconds = timed(model.transform, X_test)
        new, transform = nmi(placed, task.y_test), f"{seconds:.2f}"
    return nmi(points, y), new, f"{fit:.1f}", transform, f"{peak['MB']:,.0f}"


def compare(measure, header, cases):
    rows = (
        (name, f"{n:,}" if n else "all", way, *in_own_process(measure, name, n, way))
        for name, n, way in cases
    )
    print_table(["data", "rows", "method", *header, *COSTS], rows)


def report_supervised():
    cases = [*product(SMALL, [None], ["LDA", "SR", "KSR", "ESR"])]
    cases += product(["mnist"], [20_000], ["LDA", "KSR", "ESR, 4,000 neurons"])
    compare(supervised, ["test error %"], cases)


def report_unsupervised():
    methods = ["SpectralEmbedding, 6", "kernel PCA", "ESR", "US-ELM"]
    cases = [*product(SMALL, [None], methods)]
    cases += [
        ("mnist", 30_000, "SpectralEmbedding, 10"),
        ("mnist", 30_000, "ESR"),
        ("mnist", None, "ESR"),
    ]
    compare(unsupervised, ["NMI, fitted rows", "NMI, new rows"], cases)


def maps_of(method):
    """Measure each data set twice, and keep the second, so that no compiling is counted."""
    warnings.simplefilter("ignore")
    rows = {}
    for name, n_rows in 2 * list(MAP_ROWS.items()):
        task, X, y, X_test = training_rows(name, n_rows)
        model = MAPS[method]()
        points, fit = timed(model.fit_transform, X)
        placed, transform = timed(model.transform, X_test)
        accuracy = KNeighborsClassifier(10).fit(points, y).score(placed, task.y_test)
        trust = trustworthiness(X, points, n_neighbors=10)
        rows[name] = method, f"{accuracy:.3f}", f"{trust:.3f}", f"{fit:.1f}", f"{transform:.3f}"
    return rows


def report_maps():
    found = [in_own_process(maps_of, method) for method in MAPS]
    header = ["data", "method", "accuracy, new rows", "trustworthiness", *COSTS[:2]]
    print_table(header, ((name, *each[name]) for name in MAP_ROWS for each in found))


def growth(method, n_rows):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 50))
    X += rng.standard_normal((20, 50))[rng.integers(20, size=n_rows)]
    with peak_memory() as peak:
        model, fit = timed(MAPS[method]().fit, X)
        transform = timed(model.transform, X)[1]
    return f"{n_rows:,}", method, f"{fit:.1f}", f"{transform:.1f}", f"{peak['MB']:,.0f}"


def report_growth():
    cases = product(list(MAPS)[2:], (100_000, 1_000_000))
    rows = (in_own_process(growth, *case) for case in cases)
    print_table(["rows of 50 columns", "method", *COSTS], rows)


def few_labels(name):
    warnings.simplefilter("ignore")  # of LabelSpreading's slow convergence
    _, X, y, _ = training_rows(name, None)
    draws = []
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(y))
        known = np.concatenate([order[y[order] == label][:5] for label in np.unique(y)])
        draws.append(np.where(np.isin(np.arange(len(y)), known), y, -1))

    def error(predict):
        return np.mean([100 * np.mean((predict(few) != y)[few < 0]) for few in draws])

    def spreading(graphs):
        """Return the error of the best setting, picked with hindsight."""
        models = (
            LabelSpreading(lambda *_, g=g: g, alpha=a, max_iter=200)
            for g in graphs
            for a in (0.5, 0.9, 0.99)
        )
        return min(error(lambda few, m=m: m.fit(X[:, :1], few).transduction_) for m in models)

    def ours(method):
        model = elmwood.SemiSupervisedELMClassifier(method, random_state=0)
        return error(lambda few: model.fit(X, few).transduction_)

    alone = elmwood.ELMClassifier(random_state=0)
    graphs = [kneighbors_graph(X, k, include_self=True) for k in (5, 7, 10)]  # as kernel="knn"
    spectral, seconds = timed(ours, "spectral")
    figures = (
        error(lambda few: alone.fit(X[few >= 0], few[few >= 0]).predict(X)),
        spreading(graphs),
        spreading([graph.maximum(graph.T) for graph in graphs]),
        spectral,
        ours("laplacian"),
        seconds / len(draws),
    )
    return name, *(f"{each:.1f}" for each in figures)


def report_semi():
    header = ["five labels a class, error %", "labelled rows alone", "LabelSpreading"]
    header += ["same, on a symmetric graph", "spectral", "laplacian", "spectral fit (s)"]
    print_table(header, map(few_labels, SMALL[:3]))


def draw_neighbours(folder):
    from matplotlib.figure import Figure

    figure = Figure((12, 5.2), layout="constrained")
    names = {"mnist": np.array(list("0123456789")), "fashion_mnist": np.array(GARMENTS)}
    for ax, (name, labels) in zip(figure.subplots(1, 2), names.items(), strict=True):
        task = load(name)
        points = elmwood.NeighborEmbedding(random_state=0).fit(task.X).transform(task.X_test)
        elmwood.plot.embedding(points, labels[task.y_test], ax=ax)
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
    figure.savefig(folder / "neighbors.png", dpi=80)


def draw_pictures():
    from matplotlib.figure import Figure

    folder, task = Path(__file__).parents[1] / "docs" / "images", load("usps")
    draw_neighbours(folder)
    X, y = task.X[:3000], task.y[:3000]
    figure = Figure((12, 4), layout="constrained")
    labels = {
        "unsupervised": None,
        "10% of rows labelled": np.where(np.arange(3000) < 300, y, -1),
        "supervised": y,
    }
    for ax, (title, given) in zip(figure.subplots(1, 3), labels.items(), strict=True):
        model = SpectralRegression(2, unlabeled=-1, random_state=0).fit(X, given)
        dots = ax.scatter(*model.transform(task.X_test).T, c=task.y_test, s=5, cmap="tab10")
        ax.set(title=title, xticks=[], yticks=[])
    figure.legend(*dots.legend_elements(), loc="outside right center", title="digit")
    figure.savefig(folder / "embeddings.png", dpi=80)

    sizes, gamma = 125 * 2 ** np.arange(8), 0.5 / X.shape[1]
    ksr = (
        SpectralRegression(mapping="kernel", gamma=gamma, alpha=0.1)
        .fit(X, y)
        .transform(task.X_test)
    )

    def gap(size):
        layer = elmwood.HiddenLayer(int(size), activation="fourier", random_state=0)
        esr = (
            SpectralRegression(hidden_layer=layer, alpha=0.1 * size / 2)
            .fit(X, y)
            .transform(task.X_test)
        )
        return np.linalg.norm(esr @ orthogonal_procrustes(esr, ksr)[0] - ksr) / np.linalg.norm(ksr)

    gaps = [gap(size) for size in sizes]
    ax = Figure((5, 3.6), layout="constrained").subplots()
    ax.loglog(sizes, gaps, "o-", label="measured on new rows")
    ax.loglog(sizes, gaps[-1] * (sizes / sizes[-1]) ** -0.5, "--", label="slope −1/2")
    ax.set(xlabel="Fourier neurons", ylabel="‖ESR − KSR‖ / ‖KSR‖")
    ax.legend()
    ax.figure.savefig(folder / "esr_to_ksr.png", dpi=100)


PARTS = {
    "maps": report_maps,
    "supervised": report_supervised,
    "unsupervised": report_unsupervised,
    "growth": report_growth,
    "semi": report_semi,
    "pictures": draw_pictures,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-1])
    print_machine()
    for part in parser.parse_args().only:
        PARTS[part]()
