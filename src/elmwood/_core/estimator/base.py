"""The base of every estimator: it validates, calls its method and stores a predictor."""

import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from elmwood._core.backends.dask import in_memory
from elmwood._core.backends.workers import Workers, backend_for
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.functions.function import Function
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.folds import Folds, folds_for
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.near_copies import MOST_COMPARED, near_copy_groups
from elmwood._core.validation.profile import Profile, rows_to_profile
from elmwood._utils.inputs import check_rows, unit_of_weights
from elmwood._utils.lazy import is_dask
from elmwood._utils.matrices import dense
from elmwood._utils.options import check_flag
from elmwood._utils.types import Array, Matrix, Table

Method = TypeVar("Method", bound=Callable[..., Any])
_OUTPUT_ROWS = 2000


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
            if self.device is not None:
                backend_for(self.device)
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

    # What holds for an estimator that does not make a parameter of it.
    store_rows: bool = False
    device: str | None = None
    n_jobs: int | None = None
    verbose: bool = False

    # A model file is refused if its predictor is not like this.
    _function_kind: ClassVar[type] = Model
    _may_encode: ClassVar = False

    _predictor: Predictor
    _weight_unit = 1.0  # what the weights and the penalty are divided by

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
        if weights is None or (unit := self._weight_unit) == 1:
            return weights
        with np.errstate(over="ignore", under="ignore"):
            return weights / unit

    def _problem(self, X: Any, Y: Any, weights: Array | None, **changes: Any) -> Problem:
        return Problem(X, Y, weights, workers=self._workers(), **changes)

    def _validated(self, problem: Problem, y: Array, groups: Table) -> Problem:
        """Return the problem with any folds by which its rows are to be held out."""
        return problem

    def _solve(self, problem: Problem) -> Fit:
        """Call the method."""
        raise NotImplementedError

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        self._predictor = Predictor(fit.model, output, None, fit.alpha, fit.path)

    def _keep_mean(self, outputs: Array, weights: Array | None) -> None:
        """Note the mean of some training rows' outputs."""
        shares = np.ones(len(outputs)) if weights is None else weights / weights.max()
        mean = (shares / shares.sum()) @ outputs
        self._predictor = replace(self._predictor, mean_output=mean)

    def _keep_profile(self, X: Matrix, weights: Array | None, held_out: HeldOut | None) -> None:
        """Note how the training columns and the outputs are spread, for `check`."""
        predictor, found = self._predictor, dict[str, Any]()
        if not self._is_outermost or (rows := rows_to_profile(X.shape, weights)) is None:
            return
        if not (predictor.encoding or get_tags(self).input_tags.pairwise):
            found["profile"] = Profile.of(dense(X[rows]))
        if held_out and held_out.copies is not None:  # which are spread as new rows' will be
            outputs = held_out.outputs.repeat(held_out.copies, axis=0)
            found["output_profile"] = Profile.of(predictor.gist_of(outputs))
        elif predictor.function:
            some = rows[:: 1 + len(rows) // _OUTPUT_ROWS]
            outputs = predictor.function.outputs(X[some], self._workers().quiet())
            found["output_profile"] = Profile.of(predictor.gist_of(outputs))
        self._predictor = replace(predictor, **found)

    def _fitted(self) -> Predictor:
        self._require_fit()
        return self._predictor

    @property
    def _function(self) -> Function:
        return cast(Function, self._fitted().function)

    def _to_save(self) -> Predictor:
        return self._fitted()

    def _rows(self, X: Table) -> Matrix:
        """Return new rows as the function takes them."""
        return check_rows(self, X, reset=False)

    def _outputs(self, X: Table) -> Array:
        return self._function.outputs(self._rows(X), self._workers())

    def _answer(self, X: Table, finish: Callable[[Any, Array], Array]) -> Array:
        """Return what a method of the predictor's output makes of these rows."""
        return self._respond(X, partial(_finished, finish))

    def _respond(self, X: Table, method: Callable[[Any, Table], Array]) -> Array:
        """Return ``method(self, X)``. Every answer for rows comes this way, so it can be lazy."""
        return method(self, X)

    def _workers(self) -> Workers:
        backend = backend_for(None)
        try:
            if self.device is not None:
                backend = backend_for(self.device)
        except (ImportError, ValueError) as error:  # a fitted model must work on any machine
            warnings.warn(f"Running on NumPy's arrays instead. {error}", stacklevel=2)
        return Workers(self.n_jobs, bool(self.verbose), backend)

    @property
    def _stores_rows(self) -> bool:
        return check_flag("store_rows", self.store_rows)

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


def _finished(finish: Callable[[Any, Array], Array], model: Estimator, X: Table) -> Array:
    outputs = model._outputs(X)
    return finish(model._fitted().output, outputs)


class CrossValidated(Estimator):
    """An estimator that holds rows out as `cv` or `groups` ask, or as near-copies need."""

    cv: Any
    _most_compared = MOST_COMPARED  # rows, among which near-copies are looked for

    def _validated(self, problem: Problem, y: Array, groups: Table) -> Problem:
        has_classes = problem.classes is not None
        folds = folds_for(self.cv, groups, problem.X, y, has_classes)
        if folds is None and problem.X.shape[0] <= self._most_compared:
            copies = near_copy_groups(problem.X, problem.Y, has_classes, problem.workers)
            if copies is not None:
                folds = replace(Folds.of_groups(copies), meaning="new rows that are no copies")
        return replace(problem, folds=folds and folds.checked(problem.weights))
