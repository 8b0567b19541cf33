"""Finding the estimators inside pipelines, and inside one another."""

from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator

from elmwood._core.estimator.base import Estimator


def inner_estimator(model: Estimator) -> Any:
    """Return the fitted estimator inside this one."""
    return model._fitted().inner


def steps_of(model: Any) -> Iterator[Any]:
    """Yield the estimators that a model applies in turn, unwrapping pipelines and frozen ones."""
    if isinstance(model, FrozenEstimator):
        yield from steps_of(model.estimator)
    elif hasattr(model, "steps"):
        for _, step in model.steps:
            yield from steps_of(step)
    elif model not in (None, "passthrough"):
        yield model


def stages_of(model: Any) -> Iterator[Any]:
    """Do as `steps_of`, and follow each estimator with any that does its work for it."""
    for step in steps_of(model):
        yield step
        if hasattr(step, "_predictor") and step._predictor.inner is not None:
            yield from stages_of(step._predictor.inner)
