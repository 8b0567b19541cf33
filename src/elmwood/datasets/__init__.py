"""Breiman's waveforms, and the five tasks of the Markov paper."""

from elmwood.datasets.markov_paper import MARKOV_TASKS, Task, load_markov_task
from elmwood.datasets.waveform import make_waveform

__all__ = ["MARKOV_TASKS", "Task", "load_markov_task", "make_waveform"]
