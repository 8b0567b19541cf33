"""AutoELM on tables of TabArena, beside the errors published there. Needs ELMWOOD_DATA."""

import warnings

import numpy as np
from harness import print_machine, print_table, timed
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from suite import raw_tables

import elmwood


def error_of(model, X, y):
    """Return TabArena's measure: the RMSE, 1 − AUC for two classes, or the log loss for more."""
    if not hasattr(model, "classes_"):
        return root_mean_squared_error(y, model.predict(X))
    found = model.predict_proba(X)
    if len(model.classes_) == 2:
        return 1 - roc_auc_score(y, found[:, 1])
    return log_loss(y, found, labels=model.classes_)


def cross_validated(facts, X, y, seed=0, **options):
    """Return the mean error over three shuffled folds."""
    classes = facts["task"] == "classification"
    kind = elmwood.AutoELMClassifier if classes else elmwood.AutoELMRegressor
    folds = (StratifiedKFold if classes else KFold)(3, shuffle=True, random_state=seed)
    errors = []
    for train, test in folds.split(X, y):
        model = kind(random_state=0, **options).fit(X.iloc[train], y[train])
        errors.append(error_of(model, X.iloc[test], y[test]))
    return np.mean(errors)


def rows(ratios):
    for name, facts, X, y in raw_tables("arena"):
        peer, rival = (facts["published"][each] for each in ("catboost", "lightgbm"))
        results = [timed(cross_validated, facts, X, y, store_rows=each) for each in (False, True)]
        ratios.append([rival / peer, *(error / peer for error, _ in results)])
        ours = (f"{error / peer:.3f} ({seconds:.1f})" for error, seconds in results)
        yield name, peer, f"{rival / peer:.3f}", *ours
    yield "geometric mean", "", *(f"{each:.3f}" for each in gmean(ratios))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*not seen in training")
    print_machine()
    header = ["CatBoost's error", "LightGBM's over it", "AutoELM's (seconds)", "store_rows=True"]
    print_table(["", *header], rows([]))
