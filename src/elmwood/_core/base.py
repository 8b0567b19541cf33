"""The base of every estimator: it validates, calls its method and stores a predictor."""

import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood._core.backends.dask import in_memory, is_dask
from elmwood._core.backends.workers import Workers, backend_for
from elmwood._core.fitting import is_bounded
from elmwood._core.folds import Folds, folds_for
from elmwood._core.linalg.penalty import Penalty, PenaltyPath, check_penalty
from elmwood._core.near_copies import MOST_COMPARED, near_copy_groups
from elmwood._core.predictor import Numbers, Predictor
from elmwood._core.problem import PRECISIONS, Fit, Problem
from elmwood._utils.inputs import check_rows, unit_of_weights
from elmwood._utils.options import check_choice, check_flag
from elmwood._utils.outliers import warn_of_gross_cells
from elmwood._utils.types import Array, Matrix, Table

Method = TypeVar("Method", bound=Callable[..., Any])


# The estimator that the user asked to learn. Any other is a part of it, and sees only some rows.
_outermost: ContextVar["Estimator"] = ContextVar("outermost")


def training(method: Method) -> Method:
    """Run a method that learns from rows in memory, as `undoable` does. Dask tables are loaded."""

    @wraps(method)
    def loading(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        if not any(map(is_dask, (*args, *kwargs.values()))):
            return method(self, *args, **kwargs)
        given = signature(method).bind(self, *args, **kwargs).arguments
        tables = {name: given[name] for name in given if name not in ("self", "classes")}
        return method(**given | in_memory(**tables))

    return cast(Method, undoable(loading))


def undoable(method: Method) -> Method:
    """Run a method that learns, within `n_jobs`; if it fails or is interrupted, undo it.

    Fitted parts are immutable, so putting the old attributes back restores the old model.
    """

    @wraps(method)
    def guarded(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        before, token = dict(vars(self)), _outermost.set(_outermost.get(self))
        try:
            if (device := getattr(self, "device", None)) is not None:
                backend_for(device)
            with self._workers().limited():
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise
        finally:
            _outermost.reset(token)

    return cast(Method, guarded)


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose fitted state is one `Predictor`."""

    _predictor: Predictor
    _most_compared = MOST_COMPARED  # rows, among which near-copies are looked for

    def _learn_rows(self, X: Table, sample_weight: Table = None) -> Matrix:
        """Learn the columns of the training rows, and return those rows as numbers."""
        return check_rows(self, X, reset=True)

    def _in_weight_unit(self, weights: Array | None, *, reset: bool) -> Array | None:
        """Divide weights whose sums could overflow or vanish by a power of two, and α with them.

        With `reset` these weights choose that unit, which a stream then keeps.
        """
        if reset:
            self.__dict__.pop("_weight_unit", None)
            if (unit := unit_of_weights(weights)) != 1:
                self._weight_unit = unit
        if weights is None or (unit := weight_unit(self)) == 1:
            return weights
        with np.errstate(over="ignore", under="ignore"):
            return weights / unit

    def _problem(self, X: Any, Y: Any, weights: Array | None, **changes: Any) -> Problem:
        return Problem(X, Y, weights, *self._ridge_settings(), self._workers(), **changes)

    def _ridge_settings(self) -> tuple[Penalty, bool, str]:
        penalty = check_penalty(getattr(self, "alpha", "auto"))
        if penalty is not None and (unit := weight_unit(self)) != 1:
            with np.errstate(over="ignore", under="ignore"):
                penalty = check_penalty(np.minimum(penalty / unit, 1e150).tolist())
        return (
            penalty,
            check_flag("fit_intercept", getattr(self, "fit_intercept", True)),
            check_choice("precision", getattr(self, "precision", "auto"), PRECISIONS),
        )

    def _validated(self, problem: Problem, y: Array, groups: Table) -> Problem:
        """Return the problem with the folds that `cv` or `groups` ask for, or near-copies need."""
        if not hasattr(self, "cv"):
            return problem
        folds = folds_for(self.cv, groups, problem.X, y, problem.classes is not None)
        if folds is None and problem.X.shape[0] <= self._most_compared:
            copies = near_copy_groups(
                problem.X, problem.Y, problem.classes is not None, problem.workers
            )
            folds = None if copies is None else Folds.of_groups(copies)
        return replace(problem, folds=folds and folds.checked(problem.weights))

    def _solve(self, problem: Problem) -> Fit:
        """Call the method."""
        raise NotImplementedError

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        self._predictor = Predictor(fit.model, output, None, fit.alpha, fit.path)

    def _fitted(self) -> Predictor:
        self._require_fit()
        return self._predictor

    def _to_save(self) -> Predictor:
        return self._fitted()

    def _rows(self, X: Table) -> Matrix:
        """Return new rows as the function takes them."""
        return check_rows(self, X, reset=False)

    def _outputs(self, X: Table) -> Array:
        return self._fitted().function.outputs(self._rows(X), self._workers())

    def _answer(self, X: Table, finish: Callable[[Any, Array], Array]) -> Array:
        """Return what a method of the predictor's output makes of these rows."""
        outputs = self._outputs(X)
        return finish(self._fitted().output, outputs)

    def _workers(self) -> Workers:
        backend = backend_for(None)
        try:
            if (device := getattr(self, "device", None)) is not None:
                backend = backend_for(device)
        except (ImportError, ValueError) as error:  # a fitted model must work on any machine
            warnings.warn(f"Running on NumPy's arrays instead. {error}", stacklevel=2)
        return Workers(
            getattr(self, "n_jobs", None), bool(getattr(self, "verbose", False)), backend
        )

    @property
    def _is_outermost(self) -> bool:
        return _outermost.get(self) is self

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class RidgeEstimator(Estimator):
    """An estimator that is one ridge solve, and shows its penalty and its weights."""

    @property
    def alpha_(self) -> float:
        """The penalty that was used."""
        return float(cast(float, self._fitted().alpha)) * weight_unit(self)

    @property
    def alphas_(self) -> Array:
        """The candidate penalties."""
        with np.errstate(over="ignore", under="ignore"):
            return self._path().alphas * weight_unit(self)

    @property
    def loo_errors_(self) -> Array:
        """The leave-one-out mean squared error of each of `alphas_`."""
        return self._path().errors

    @property
    def coef_(self) -> Array:
        """The weight of each neuron or kernel, not of each column, with a row for each output."""
        return self._shaped(self._fitted().function.readout.coef).T

    @property
    def intercept_(self) -> Any:
        """The constant added to each output."""
        return self._shaped(self._fitted().function.readout.intercept[None])[0]

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        is_exposed = isinstance(problem.X, np.ndarray) and not is_bounded(fit.model.features)
        if is_exposed and self._is_outermost:
            warn_of_gross_cells(problem.X, problem.weights)
        super()._keep(problem, fit, output)

    def _path(self) -> PenaltyPath:
        if (path := self._fitted().path) is None:
            raise AttributeError('Penalties are compared only where alpha is "auto" or a list.')
        return path

    def _shaped(self, columns: Array) -> Array:
        output = self._predictor.output
        return output.predict(columns) if isinstance(output, Numbers) else columns


def stores_rows(model: Any) -> bool:
    """Tell whether a model was asked to keep what single rows hold."""
    return check_flag("store_rows", getattr(model, "store_rows", False))


def weight_unit(model: Estimator) -> float:
    """Return what a model's weights and penalty are divided by: nearly always 1."""
    return getattr(model, "_weight_unit", 1.0)


def inner_estimator(model: Estimator) -> Any:
    """Return the fitted estimator inside this one."""
    return model._fitted().function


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
        if hasattr(step, "_predictor") and hasattr(inner := step._predictor.function, "fit"):
            yield from stages_of(inner)
