"""Answering for a Dask table without loading it."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, Self

from sklearn.base import is_classifier

from elmwood._core.backends.dask import blank_row
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.targets import to_score
from elmwood._utils.lazy import is_dask
from elmwood._utils.types import Array, Table


class AnswersLazily(Estimator):
    """Its outputs for a Dask table are lazy Dask arrays."""

    def score(self, X: Table, y: Table, sample_weight: Table = None) -> float:
        """Return the accuracy or R². Of a Dask table, only targets and predictions are fetched."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        from sklearn.metrics import accuracy_score, r2_score  # slow to import

        metric = accuracy_score if is_classifier(self) else r2_score
        lazy = self._lazily(X, type(self).predict, with_targets=True)
        predicted, y, weights = to_score(lazy, y, sample_weight).values()
        return metric(y, predicted, sample_weight=weights)

    def _respond(self, X: Table, method: Callable[[Any, Table], Array]) -> Array:
        return self._lazily(X, method) if is_dask(X) else method(self, X)

    def _lazily(
        self, X: Table, method: Callable[[Any, Table], Array], with_targets: bool = False
    ) -> Any:
        from elmwood._core.backends.dask_outputs import map_partitions

        answer = partial(method, self._to_send())
        return map_partitions(answer, X, answer(self._blank_row(X))[:0], with_targets)

    def _to_send(self) -> Self:
        """Return a light copy: it goes to every worker, and later training must not change it."""
        model = copy(self).set_params(n_jobs=self.n_jobs or 1, verbose=False)
        model._predictor = self._fitted()
        return model

    def _blank_row(self, X: Table) -> Table:
        """Return any row like those of a Dask table. Answering for it checks the columns."""
        return blank_row(X)
