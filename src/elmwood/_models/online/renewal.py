"""Keeping a regressor's intervals true as it goes on learning."""

from dataclasses import replace

from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._models.online.batch import Batch
from elmwood._models.online.stream import MOST_WAITING, Stream
from elmwood._models.online.warm_up import Accumulator

_SCORED_ROWS = 2000


def renewed(
    intervals: Intervals | Conformal, state: Accumulator, batch: Batch, workers: Workers
) -> Intervals | Conformal:
    """Return intervals that follow the errors on a batch, which the state has yet to learn."""
    if not (count := len(batch)):
        return intervals
    if isinstance(state, Stream) and count > max(state.n_rows, MOST_WAITING):
        # The errors of a model of so few rows would say little of the next one's.
        half = count // 2
        state, batch = replace(state, warned=True).add(batch[:half], workers), batch[half:]
    rows = batch[:: -(-len(batch) // _SCORED_ROWS)]
    predicted = state.solved(workers)[0].model.outputs(rows.X, workers.quiet())
    shares = rows.row_weights / rows.row_weights.max()
    return intervals.tabulated().renewed(rows.X, predicted, rows.y, count * shares / shares.sum())
