"""The interface of a fitted function."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from elmwood._core.backends.workers import Workers
from elmwood._core.functions.shapley import Attribution, Players
from elmwood._utils.types import Array, Matrix


class Function(ABC):
    """What a fit gives: frozen plain data that turns encoded rows into outputs.

    Each kind also has a record in `_io/model_files` and a graph in `_io/onnx/functions.py`.
    """

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """How many numbers a row gets."""

    @abstractmethod
    def outputs(self, X: Matrix, workers: Workers) -> Array:
        """Return a line for each row, with a column for each output."""

    @abstractmethod
    def rows_held(self, asked: bool) -> Iterable[str]:
        """Say in a few words which training rows can be read from it, if any can.

        A part that does not record this goes by whether its estimator `asked` for rows.
        """

    @property
    def background(self) -> Array:
        """Some rows like those of training, from which sampled contributions are measured."""
        raise ValueError("This model keeps nothing like its rows, so it cannot be explained.")

    @property
    def is_centred(self) -> bool:
        """Whether its own contributions are measured from exactly its mean output in training."""
        return False

    @property
    def is_sampled(self) -> bool:
        """Whether its columns' contributions take many evaluations."""
        return True

    def attribution(self, X: Array, players: Players, workers: Workers) -> Attribution | None:
        """Return each column's contribution to the outputs, or None to have them sampled."""
        return None
