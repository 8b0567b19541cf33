"""The Markov classifier beside a uniform sample of the same size, and beside the full fit.

The paper's own experiments are ``elmwood reproduce``.
"""

import argparse
import warnings

import numpy as np
from harness import print_machine, print_table, timed
from joblib import Parallel, delayed
from sklearn.metrics import log_loss, roc_auc_score
from speed import make_rows
from suite import Task, business_tables

from elmwood import ELMClassifier, MarkovELMClassifier, TableEncoder
from elmwood.datasets import MARKOV_TASKS, load_markov_task

BALANCES = {"chain": False, "kept shares": "proportional", "balanced": True}
SAMPLINGS = ["uniform", *BALANCES]
NOISE = 0.2
DIGITS = (2, 3, 3)  # of the error, the AUC and the log loss


def business_tasks():
    for name, task in business_tables():
        if task.classification:
            encoder = TableEncoder().fit(task.X)
            X, X_test = (np.asarray(encoder.transform(each)) for each in (task.X, task.X_test))
            yield name, Task(X, task.y, X_test, task.y_test, True)


def paper_tasks():
    for name in MARKOV_TASKS:
        task = load_markov_task(name)
        y, y_test = ((each > 0).astype(int) for each in (task.y_train, task.y_test))
        yield name, Task(task.X_train, y, task.X_test, y_test, True)


def scores_of(model, task):
    """Return the test error in per cent, the AUC (each class against the rest) and the log loss."""
    probabilities = model.predict_proba(task.X_test)
    auc = roc_auc_score(task.y_test[:, None] == model.classes_, probabilities)
    return task.error(model.predict(task.X_test)), auc, log_loss(task.y_test, probabilities)


def one_repeat(task, noise, seed):
    """Score each sampling, after giving a share of the training rows another class at random."""
    warnings.simplefilter("ignore")  # of quotas that make rows recur
    # Not the models' own stream, or the rows that they draw could follow those that were flipped.
    rng, count = np.random.default_rng([seed, 1]), task.y.max() + 1
    wrong = (task.y + rng.integers(1, count, len(task.y))) % count
    X, y = task.X, np.where(rng.random(len(task.y)) < noise, wrong, task.y)
    chains = [
        MarkovELMClassifier(balance=balance, random_state=seed).fit(X, y)
        for balance in BALANCES.values()
    ]
    rows = rng.choice(len(y), len(chains[0].sample_indices_), replace=False)
    uniform = ELMClassifier(random_state=seed).fit(X[rows], y[rows])
    return [scores_of(model, task) for model in (uniform, *chains)]


def accuracy_rows(tasks, noise, repeats):
    """Yield each task's mean scores, their mean, and the standard error of its gap to uniform."""

    def cells(scores):
        return (" / ".join(map("{:.{}f}".format, each, DIGITS)) for each in scores)

    results = []  # tasks × repeats × samplings × scores
    for name, task in tasks:
        jobs = (delayed(one_repeat)(task, noise, seed) for seed in range(repeats))
        results.append(Parallel(-1)(jobs))
        yield name, *cells(np.mean(results[-1], axis=0))
    means = np.mean(results, axis=0)
    yield "**mean**", *cells(means.mean(axis=0))
    if repeats > 1:
        gaps = means[:, 1:] - means[:, :1]
        yield "standard error of its gap", "", *cells(gaps.std(axis=0, ddof=1) / np.sqrt(repeats))


def speed_rows():
    (X, y), (X_test, y_test) = make_rows(5_000_000, 20, 0), make_rows(50_000, 20, 1)
    elm = ELMClassifier(500, random_state=0)
    chain = MarkovELMClassifier(2000, estimator=elm, random_state=0)
    cases = {
        "every row": (elm, None),
        "2,000 by the chain": (chain, None),
        "2,000 uniform": (elm, 2000),
    }
    for name, (model, n_rows) in cases.items():
        seconds = timed(model.fit, X[:n_rows], y[:n_rows] > 0)[1]
        yield name, f"{seconds:.2f}", f"{100 * (1 - model.score(X_test, y_test > 0)):.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parts = ["business", "paper", "speed"]
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    print_machine()
    for part, tasks in {"business": business_tasks, "paper": paper_tasks}.items():
        for noise in (0, NOISE) if part in options.only else ():
            labels = f"{noise:.0%} flipped" if noise else "clean"
            header = [f"{labels}: error % / AUC / log loss", *SAMPLINGS]
            print_table(header, accuracy_rows(tasks(), noise, options.repeats))
    if "speed" in options.only:
        print_table(["5,000,000 × 20, 500 neurons", "fit (s)", "test error %"], speed_rows())
