"""The one-class extreme learning machine."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import OutlierMixin

from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Numbers, Predictor
from elmwood._core.validation.profile import Profile
from elmwood._models.novelty.leverage import NEURONS, Coverage, Leverage
from elmwood._models.online.estimator import NOT_RESUMABLE
from elmwood._models.table.encoder import adopt
from elmwood._models.table.raw_columns import ReadsRawColumns
from elmwood._tabular.encoders import DateColumn
from elmwood._tabular.growing import streamed
from elmwood._utils.lazy import collected
from elmwood._utils.matrices import dense
from elmwood._utils.options import check_number, check_size, fixed_seed, is_auto
from elmwood._utils.types import Array, Table


@estimator
class OneClassELM(OutlierMixin, ReadsRawColumns):
    """Find rows that are unlike the training rows, or unlike most of them.

    A row's score is minus the logarithm of its leverage on a layer of cosine neurons. That needs
    only the Gram matrix, so the model holds no rows. It takes text, dates and missing values.

    Parameters
    ----------
    n_neurons : int or "auto", default="auto"
        "auto" is 400 or, in `fit`, a quarter of the rows if that is fewer.
    contamination : float or "auto", default="auto"
        The share of the training rows that `predict` marks, up to 0.5. "auto" marks 5% of new rows
        like them, and somewhat fewer of the training rows, which the model knows better.
    {n_jobs, verbose, random_state}

    Attributes
    ----------
    offset_ : float
        The score below which a row is marked.
    false_alarm_rate_ : float
        The share of new rows like the training rows that will be marked, by leave-one-out.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from elmwood import OneClassELM
    >>> X, _ = make_circles(1000, noise=0.05, random_state=0)
    >>> OneClassELM(random_state=0).fit(X).predict([[0.9, 0], [0, 0], [3, 3]])
    array([ 1, -1, -1])
    """

    n_neurons: int | str = "auto"
    _: KW_ONLY
    contamination: float | str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    _function_kind, _detailed = Leverage, False
    _accumulator = cast(Coverage | None, None)

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Learn what the rows are like, forgetting any earlier ones.

        Parameters
        ----------
        X : data frame, array or list of dicts, of shape (n_rows, n_columns)
            Normal rows, or rows of which a few are outliers.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        rows = np.asarray(self._learn_rows(X))
        state = self._add(self._started(rows, is_stream=False), rows)
        profile = Profile.of(state.typical_scores()[:, None] - self.offset_)
        self._predictor = replace(self._predictor, output_profile=profile)
        return self

    @training
    def partial_fit(self, X: Table, y: Table = None) -> Self:
        """Learn from more rows. Each call takes a solve, so batches are quicker than single rows.

        Unless `fit` came first, the columns' scales are those of the first 1,000 rows or so.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            One row or more.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        known, X = getattr(self, "_predictor", None), dense(collected(X))
        if known and self._accumulator is None:
            raise ValueError(NOT_RESUMABLE)
        if known and known.encoding is None:  # the command's model holds it
            rows = self._rows(X)
        else:
            encoding, rows = streamed(known and known.encoding, X)
            adopt(self, Predictor(encoding=encoding))
        self._add(self._accumulator or self._started(rows, is_stream=True), rows)
        return self

    def score_samples(self, X: Table) -> Array:
        """Say how usual each row is.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            The lower, the stranger.
        """
        return self.decision_function(X) + self.offset_

    def decision_function(self, X: Table) -> Array:
        """Return `score_samples` less `offset_`.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            Negative for the rows that `predict` marks.
        """
        return self._answer(X, Numbers.predict)

    def predict(self, X: Table) -> Array:
        """Mark the strange rows.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The rows to judge.

        Returns
        -------
        ndarray of shape (n_rows,)
            -1 for a strange row, and 1 for a usual one.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def offset_(self) -> float:
        """The score below which a row is marked."""
        return cast(Leverage, self._function).offset

    def _started(self, rows: Array, is_stream: bool) -> Coverage:
        usual = NEURONS if is_stream else int(np.clip(len(rows) // 4, 1, NEURONS))
        size = check_size("n_neurons", self.n_neurons) or usual
        state = Coverage.start(rows, size, fixed_seed(self.random_state), is_stream)
        # Every new row is later than those of training, so only a date's cycles may count.
        encoding = self._predictor.encoding
        for k, column in enumerate(encoding.columns):
            if isinstance(column, DateColumn) and column.trend:
                state.layer.weights[:, np.argmax(encoding.sources == k)] = 0
        return state

    def _add(self, state: Coverage, rows: Array) -> Coverage:
        share, name = None, 'contamination, if not "auto",'
        if not is_auto(self.contamination):
            share = check_number(name, self.contamination, above=0, at_most=0.5)
        self._accumulator, function = state.add(rows, share, self._workers())
        self._predictor = replace(
            self._predictor, function=function, output=Numbers(flat=True), output_profile=None
        )
        self.false_alarm_rate_ = self._accumulator.share_below(function.offset)
        return self._accumulator
