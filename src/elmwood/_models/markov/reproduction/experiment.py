"""Running the Markov paper's comparison, one repeat at a time."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.frozen import FrozenEstimator

from elmwood._models.elm.estimators import ELMClassifier
from elmwood._models.elm.hidden_layer import HiddenLayer
from elmwood._models.markov.quotas import equal_quotas
from elmwood._models.markov.sampler import MarkovSampler
from elmwood._utils.options import draw_seed
from elmwood._utils.progress import track
from elmwood._utils.types import Array
from elmwood.datasets import Task

TABLE_SIZES = (1000, 1500)
CURVE_SIZES = (125, 250, 500, 2000)
FLIP_RATES = (0.1, 0.2, 0.3)

# "markov" is the paper's chain, with its class quota. The last two are our controls.
TITLES = {
    "iid": "i.i.d.",
    "markov": "Markov",
    "balanced": "balanced i.i.d.",
    "markov_no_quota": "Markov, no quota",
}
SAMPLINGS = tuple(TITLES)

# Tables 3 and 4 of the paper: mean and standard deviation for i.i.d. rows, then for the chain.
PUBLISHED = {
    ("waveform", 1000): ((0.1410, 0.0076), (0.1364, 0.0062)),
    ("abalone", 1000): ((0.2068, 0.0041), (0.2087, 0.0030)),
    ("magic", 1000): ((0.1956, 0.0069), (0.1946, 0.0053)),
    ("letter", 1000): ((0.1791, 0.0078), (0.1779, 0.0072)),
    ("shuttle", 1000): ((0.0141, 0.0193), (0.0114, 0.0028)),
    ("waveform", 1500): ((0.1184, 0.0042), (0.1164, 0.0029)),
    ("abalone", 1500): ((0.2016, 0.0038), (0.2057, 0.0029)),
    ("magic", 1500): ((0.1842, 0.0282), (0.1782, 0.0048)),
    ("letter", 1500): ((0.1658, 0.0057), (0.1587, 0.0034)),
    ("shuttle", 1500): ((0.0096, 0.0037), (0.0082, 0.0018)),
}


@dataclass(frozen=True)
class Experiment:
    """What may be varied. A `lam` of None is chosen by leave-one-out error on each sample."""

    repeats: int = 50
    sizes: tuple[int, ...] = TABLE_SIZES
    n_neurons: int = 300
    lam: float | None = None
    seed: int = 0

    @property
    def all_sizes(self) -> list[int]:
        return sorted({*self.sizes, *CURVE_SIZES})


class Result(NamedTuple):
    """The test scores of one model."""

    dataset: str
    m: int
    flipped: float
    sampling: str
    repeat: int
    error: float
    squared_loss: float


def run(tasks: dict[str, Task], settings: Experiment, verbose: bool) -> list[Result]:
    """Run every repeat on every task, on all cores."""
    for name, task in tasks.items():
        if max(settings.sizes) > len(task.y_train):
            raise ValueError(
                f"m={max(settings.sizes):,} is more than the {len(task.y_train):,} training rows "
                f"of {name}. Lower it."
            )
    jobs = [
        joblib.delayed(_one_repeat)(name, task, repeat, settings)
        for name, task in tasks.items()
        for repeat in range(settings.repeats)
    ]
    finished = joblib.Parallel(-1, return_as="generator")(jobs)
    return [each for batch in track(finished, "Repeats", len(jobs), verbose) for each in batch]


def _one_repeat(name: str, task: Task, repeat: int, settings: Experiment) -> list[Result]:
    cases = [
        (m, 0.0, SAMPLINGS if m in settings.sizes else SAMPLINGS[:2]) for m in settings.all_sizes
    ]
    cases += [(settings.sizes[0], rate, SAMPLINGS) for rate in FLIP_RATES]
    results = []
    for m, rate, samplings in cases:
        rng = np.random.default_rng([settings.seed, repeat, m, round(100 * rate), *name.encode()])
        is_flipped = rng.permutation(len(task.y_train)) < rate * len(task.y_train)
        y = np.where(is_flipped, -1, 1) * task.y_train
        models = _fit_each(task.X_train, y, m, samplings, settings, rng)
        for sampling, model in models.items():
            outputs = model.decision_function(task.X_test)
            error = np.mean(np.where(outputs > 0, 1, -1) != task.y_test)
            loss = np.mean(np.square(outputs.clip(-1, 1) - task.y_test))
            results.append(Result(name, m, rate, sampling, repeat, float(error), float(loss)))
    return results


def _fit_each(
    X: Array,
    y: Array,
    m: int,
    samplings: tuple[str, ...],
    settings: Experiment,
    rng: np.random.Generator,
) -> dict[str, ELMClassifier]:
    """Fit a model for each way of sampling. All share one layer, which pairs them."""
    options: Any = {"activation": ("square", "gaussian"), "init": "uniform", "scaling": "minmax"}
    layer = HiddenLayer(settings.n_neurons, random_state=draw_seed(rng), **options).fit(X)
    alpha = "auto" if settings.lam is None else settings.lam * m

    def fit(rows: Array) -> ELMClassifier:
        return ELMClassifier(hidden_layer=layer, alpha=alpha, random_state=0).fit(X[rows], y[rows])

    models = {"iid": fit(rng.choice(len(y), m, replace=False))}
    for sampling in samplings[1:]:
        if sampling == "balanced":
            members = [rng.permutation(np.flatnonzero(y == label)) for label in (-1, 1)]
            rows = np.concatenate(list(map(np.resize, members, equal_quotas(m, 2))))
        else:
            pilot, quota = FrozenEstimator(models["iid"]), sampling == "markov"
            sampler = MarkovSampler(m, estimator=pilot, balance=quota, random_state=draw_seed(rng))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*so they recur")  # as the paper's quota demands
                rows = sampler.fit(X, y).sample_indices_
        models[sampling] = fit(rows)
    return models
