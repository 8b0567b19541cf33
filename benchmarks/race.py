"""The time that each package needs to reach a given test error. Needs ELMWOOD_DATA and the peers.

Every package gets standardised float32 rows and each layer size in turn. The others also get the
best of three penalties, picked with hindsight and at no charge; elmwood runs on its defaults.
"""

import contextlib
import io

import numpy as np
from harness import in_own_process, print_machine, print_table, timed
from suite import load

SIZES = (125, 250, 500, 1000, 2000, 4000)
PENALTIES = (0.01, 1, 100)
GOALS = {"letter": (10, 6), "usps": (8, 6), "magic": (14, 13.2)}  # test error in per cent


def elmwood(X, y, size, _):
    from elmwood import ELMClassifier

    return ELMClassifier(size, random_state=0).fit(X, y).predict


def hpelm(X, y, size, alpha):
    from hpelm import ELM

    model = ELM(X.shape[1], int(y.max()) + 1, precision="single", norm=alpha)
    model.add_neurons(size, "tanh")
    model.train(X, np.eye(y.max() + 1, dtype=np.float32)[y], "c")
    return lambda rows: model.predict(rows).argmax(axis=1)


def skelm(X, y, size, alpha):
    from skelm import ELMClassifier

    return (
        ELMClassifier(alpha=alpha, n_neurons=size, ufunc="tanh", random_state=0).fit(X, y).predict
    )


def race(fit, name):
    """Return, for each goal, the seconds of the quickest single fit that reaches it."""
    task, runs = load(name), []
    mean, spread = task.X.mean(axis=0), task.X.std(axis=0 if task.X.shape[1] < 100 else None)
    X, X_test = (((rows - mean) / spread).astype(np.float32) for rows in (task.X, task.X_test))
    with contextlib.redirect_stdout(io.StringIO()):
        fit(X[:1000], task.y[:1000], 20, 1)  # imports are not part of a fit
        for size in SIZES:
            for alpha in PENALTIES[: 1 if fit is elmwood else None]:
                predict, seconds = timed(fit, X, task.y, size, alpha)
                runs.append((seconds, task.error(predict(X_test))))
            if min(error for _, error in runs) <= min(GOALS[name]):
                break
    times = [[seconds for seconds, error in runs if error <= goal] for goal in GOALS[name]]
    return [f"{min(each):.2f}" if each else "not reached" for each in times]


def rows():
    for name, goals in GOALS.items():
        columns = [in_own_process(race, fit, name) for fit in (elmwood, hpelm, skelm)]
        yield from (
            (f"{name}, {goal}%", *cells) for goal, *cells in zip(goals, *columns, strict=True)
        )


if __name__ == "__main__":
    print_machine()
    print_table(["seconds to reach", "elmwood", "hpelm", "scikit-elm"], rows())
