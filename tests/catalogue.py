"""A small instance of every public estimator, for the tests that all of them must pass."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_regressor

import elmwood


def public_estimators():
    members = (getattr(elmwood, name) for name in elmwood.__all__)
    classes = [
        each for each in members if isinstance(each, type) and issubclass(each, BaseEstimator)
    ]
    return [seeded(each()) for each in classes if each is not elmwood.ELMForecaster]  # it has no y


def seeded(estimator):
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator


def numeric_models():
    """Those that take numbers, and give a result for each new row."""
    return [
        each
        for each in public_estimators()
        if (hasattr(each, "predict") or hasattr(each, "transform"))
        and type(each).__name__ != "TableEncoder"
    ]


def name_of(estimator):
    return type(estimator).__name__


def targets_for(estimator, X, labels):
    return labels + np.sin(np.asarray(X)[:, 0]) if is_regressor(estimator) else labels


def outputs(estimator, X):
    """Return the estimator's finest numeric output."""
    for method in ("predict_proba", "decision_function", "predict", "transform"):
        if hasattr(estimator, method):
            return np.asarray(getattr(estimator, method)(X))
    raise AssertionError(f"{estimator} gives no output")


def cases(models):
    """Return models as a test's parameters. AutoELM fits six times on a small table, so is slow."""
    slow = {True: pytest.mark.slow, False: ()}
    return [pytest.param(m, id=name_of(m), marks=slow["Auto" in name_of(m)]) for m in models]
