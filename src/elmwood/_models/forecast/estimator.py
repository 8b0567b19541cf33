"""The forecaster, as an estimator."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self, cast

from elmwood._core.calibration.quantiles import check_levels
from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._models.forecast.backtest import backtest
from elmwood._models.forecast.calendar import holidays_in
from elmwood._models.forecast.forecaster import Forecaster, fit_forecaster
from elmwood._models.forecast.gaps import Gaps
from elmwood._models.forecast.layout import SeriesLayout, SeriesRoles
from elmwood._models.forecast.rows import LongRows
from elmwood._models.forecast.training import ForecastRequest
from elmwood._models.table.notebook import ShowsSummary
from elmwood._utils.options import check_count, check_number, check_size, make_rng
from elmwood._utils.types import Table

MOST_STEPS = 5000  # of the horizon, the lags and the season


class SeriesWarning(UserWarning):
    """Something was done to a series so that it could be forecast."""


@estimator
class ELMForecaster(ShowsSummary, Estimator):
    """Forecast one series or thousands, with nothing to tune.

    ELMs on windows of the past, the additive model and local smoothers are blended by each series'
    own recent errors. The latest windows make every choice. Sales that are rare or come in bursts
    are forecast by their means, so that they add up to the demand; anything else by its median.

    Parameters
    ----------
    horizon : int, default=1
        How many steps to forecast, up to 5,000.
    lags : int or "auto", default="auto"
        How many past values a window holds.
    season : int or "auto", default="auto"
        The steps in a season, or 1 for none.
    time : str, optional
        A frame's column of dates, whole numbers or periods such as 2024Q1. By default it is the
        only column or index of times, and without one the rows are taken in order.
    series : str, optional
        The column that names each row's series, if there are several.
    target : str, optional
        The column to forecast. It may be left out if no other column remains.
    known : list of str, optional
        Columns that are known in advance, such as a price or a holiday. Give their future values
        in rows whose target is missing, or to `predict`. Other columns are ignored.
    static : list of str, optional
        Columns that describe a series, such as its brand. They help short and new ones most.
    holidays : str, optional
        A country's code, such as "US", or a region's, such as "DE-BY", for its public holidays.
    absent : {"auto", "zero", "fill"}, default="auto"
        What a time with no row means: none, or a value that is unknown. "auto" is "zero" for small
        counts that are never zero, and asks if it matters and cannot be told.
    repeats : {"auto", "sum", "mean"}, default="auto"
        What several rows at one time give. "auto" is "sum" for small counts, and likewise asks.
        With "sum", rows at irregular times of day are added up by the day.
    n_neurons : int or "auto", default="auto"
        Of each ELM, beside its direct links. "auto" is one for four windows, up to 1,100.
    {n_jobs, verbose, random_state}

    Attributes
    ----------
    lags_, season_ : int
        Those that were used.

    Examples
    --------
    >>> import numpy as np
    >>> from elmwood import ELMForecaster
    >>> days = np.arange(200)
    >>> model = ELMForecaster(3, random_state=0).fit(days + 10 * (days % 7 == 5))
    >>> model.season_, model.predict().round()
    (7, array([200., 211., 202.]))
    """

    horizon: int = 1
    _: KW_ONLY
    lags: int | str = "auto"
    season: int | str = "auto"
    time: str | None = None
    series: str | None = None
    target: str | None = None
    known: Any = None
    static: Any = None
    holidays: str | None = None
    absent: str = "auto"
    repeats: str = "auto"
    n_neurons: int | str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    _function_kind = Forecaster

    @training
    def fit(self, data: Table) -> Self:
        """Learn from the past, and warn of anything that had to be mended.

        Parameters
        ----------
        data : array-like of shape (n_values,), or data frame
            One series, or a frame with a row for each series and time, in any order, or one with a
            row for each series and a column for each period.

        Returns
        -------
        self
        """
        request, rng, notes = self._request(), make_rng(self.random_state), list[str]()
        layout, rows = self._layout(data)
        return self._hold(fit_forecaster(layout, rows, request, rng, self._workers(), notes), notes)

    @training
    def update(self, data: Table) -> Self:
        """Add new values, so that `predict` goes on from them. The weights stay as they are.

        Parameters
        ----------
        data : array-like or data frame
            As in `fit`. Values replace any at the same times, and new series may come.
            Where rows are added up, send all those of a time together.

        Returns
        -------
        self
        """
        return self._hold(self._state.followed_by(data, notes := list[str]()), notes)

    def predict(self, history: Table = None, *, future: Table = None) -> Any:
        """Forecast the next `horizon` steps.

        Parameters
        ----------
        history : array-like or data frame, optional
            Other series to continue, given as in `fit`. By default, those that the model holds.
        future : data frame, optional
            The `known` columns for the steps ahead, with the series and time columns.

        Returns
        -------
        ndarray of shape (horizon,), or data frame
            For a frame: the series and time columns, and then ``prediction``.
        """
        return self._forecast(history, future, None)

    def predict_interval(
        self, history: Table = None, coverage: float = 0.9, *, future: Table = None
    ) -> Any:
        """Forecast a range for each step, from the errors on the latest windows of training.

        Parameters
        ----------
        history, future : array-like or data frame, optional
            As in `predict`.
        coverage : float, default=0.9
            The share of values that should fall inside, up to 0.99.

        Returns
        -------
        ndarray of shape (horizon, 2), or data frame
            For a frame: that of `predict`, and then ``lower`` and ``upper``.
        """
        return self._forecast(history, future, coverage)

    def predict_quantiles(
        self, history: Table = None, quantiles: Any = (0.1, 0.5, 0.9), *, future: Table = None
    ) -> Any:
        """Forecast quantiles for each step. Stock for the 0.95 quantile meets 95% of steps' demand.

        Parameters
        ----------
        history, future : array-like or data frame, optional
            As in `predict`.
        quantiles : float or array-like of float, default=(0.1, 0.5, 0.9)
            The levels, from 0.005 to 0.995.

        Returns
        -------
        ndarray of shape (horizon, n_quantiles), or data frame
            For a frame: that of `predict`, and then ``quantile_0.1`` and so on.

        Examples
        --------
        >>> import numpy as np
        >>> from elmwood import ELMForecaster
        >>> sold = np.random.default_rng(0).poisson(0.7, 2000)
        >>> ELMForecaster(2, random_state=0).fit(sold).predict_quantiles(quantiles=[0.3, 0.95])
        array([[0., 2.],
               [0., 2.]])
        """
        return self._forecast(history, future, None, check_levels(quantiles).tolist())

    def backtest(
        self, data: Table, n_windows: int = 5, coverage: float = 0.9, quantiles: Any = None
    ) -> dict[str, Any]:
        """Score the last few horizons, each from its own past, by a model fitted before all.

        This estimator need not be fitted, and is left as it is.

        Parameters
        ----------
        data : array-like or data frame
            As in `fit`.
        n_windows : int, default=5
            How many horizons to hold back, counting from the latest time of any series.
        coverage : float, default=0.9
            That of the intervals.
        quantiles : array-like of float, optional
            Levels to forecast too. By default the pinball loss is of 0.1, 0.5 and 0.9.

        Returns
        -------
        dict
            ``mae``, ``rmse``, ``bias``, ``mase``, ``smape`` (in per cent) and ``mape``; the same
            for the seasonal naive forecast, under ``baseline``; ``coverage``; ``pinball_loss``,
            and the ``quantile_coverage`` of each level; and a frame of ``forecasts``.

        Examples
        --------
        >>> import numpy as np
        >>> from elmwood import ELMForecaster
        >>> hours = np.arange(600)
        >>> load = np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 0.2, 600)
        >>> scores = ELMForecaster(24, random_state=0).backtest(load)
        >>> scores["mae"] < 0.85 * scores["baseline"]["mae"]
        True
        """
        n_windows = check_count("n_windows", n_windows)
        coverage = check_number("coverage", coverage, above=0, at_most=0.99)
        request, rng, workers = self._request(), make_rng(self.random_state), self._workers()
        layout, rows = self._layout(data)
        with workers.limited():
            levels = [] if quantiles is None else check_levels(quantiles).tolist()
            return backtest(layout, rows, request, n_windows, coverage, levels, rng, workers)

    @property
    def lags_(self) -> int:
        """The number of past values in a window."""
        return self._state.blend.design.lags

    @property
    def season_(self) -> int:
        """The steps in a season."""
        return self._state.blend.design.seasons[0]

    def summary(self) -> str:
        """Describe what was chosen.

        Returns
        -------
        str
        """
        state = self._state
        design, clock = state.blend.design, state.layout.clock
        seasons = "seasons of" if len(design.seasons) > 1 else "a season of"
        seasons += " " + " and ".join(map(str, design.seasons))
        return (
            f"ELMForecaster: {design.horizon:,} steps of {clock.describe()} for "
            f"{len(state.panel.names):,} series, from {design.lags:,} lags, with "
            f"{seasons if self.season_ > 1 else 'no season'}"
        )

    @property
    def _state(self) -> Forecaster:
        return cast(Forecaster, self._function)

    def _layout(self, data: Table) -> tuple[SeriesLayout, LongRows]:
        roles = SeriesRoles(self.target, self.time, self.series, self.known, self.static)
        return SeriesLayout.learn(data, roles, Gaps.check(self.absent, self.repeats))

    def _request(self) -> ForecastRequest:
        sizes = {name: check_size(name, getattr(self, name)) for name in ("lags", "season")}
        horizon = check_count("horizon", self.horizon)
        for name, size in (sizes | {"horizon": horizon}).items():
            if (size or 0) > MOST_STEPS:
                raise ValueError(
                    f"{name} is limited to {MOST_STEPS:,}; got {size:,}. Use longer steps."
                )
        if self.holidays is not None:
            holidays_in(str(self.holidays), 2000, 2000)  # which checks the code
        n_neurons = check_size("n_neurons", self.n_neurons)
        return ForecastRequest(horizon, sizes["lags"], sizes["season"], n_neurons, self.holidays)

    def _hold(self, state: Forecaster, notes: list[str]) -> Self:
        _warn(notes)
        self._predictor, self.n_features_in_ = Predictor(state), 1
        return self

    def _forecast(
        self, history: Table, future: Table, coverage: float | None, levels: Sequence[float] = ()
    ) -> Any:
        state, notes = self._state, list[str]()
        if history is not None:
            state = state.continuing(history, notes)
        if future is not None:
            state = state.followed_by(future, [], with_values=False)
        _warn(notes)
        with self._workers().limited():
            return state.forecast(coverage, self._workers().quiet(), levels)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, SeriesWarning, stacklevel=4)
