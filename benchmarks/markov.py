"""The default Markov classifier beside uniform sampling, and beside the full fit.

The paper's own experiments are ``elmwood reproduce``.
"""

import argparse
import warnings

import numpy as np
from harness import print_machine, print_table, timed
from joblib import Parallel, delayed
from speed import make_rows

from elmwood import ELMClassifier, MarkovELMClassifier
from elmwood.datasets import MARKOV_TASKS, load_markov_task


def noisy_errors(task, seed):
    """Return the test errors of a uniform sample, the default chain and the paper's."""
    warnings.simplefilter("ignore")  # of quotas that make rows recur
    rng = np.random.default_rng(seed)
    X, y = task.X_train, np.where(rng.random(len(task.y_train)) < 0.2, -1, 1) * task.y_train
    chains = [MarkovELMClassifier(balance=b, random_state=seed).fit(X, y) for b in (False, True)]
    rows = rng.choice(len(y), len(chains[0].sample_indices_), replace=False)
    uniform = ELMClassifier(random_state=seed).fit(X[rows], y[rows])
    return [100 * (1 - model.score(task.X_test, task.y_test)) for model in (uniform, *chains)]


def noise_row(name, repeats):
    task = load_markov_task(name)
    errors = Parallel(-1)(delayed(noisy_errors)(task, seed) for seed in range(repeats))
    return name, *(f"{mean:.2f}" for mean in np.mean(errors, axis=0))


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
    repeats = parser.parse_args().repeats
    print_machine()
    print_table(["5,000,000 × 20, 500 neurons", "fit (s)", "test error %"], speed_rows())
    header = ["20% of labels flipped, test error %", "uniform", "default chain", "balance=True"]
    print_table(header, (noise_row(name, repeats) for name in MARKOV_TASKS))
