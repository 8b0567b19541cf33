"""Pictures of models and their results. They need Matplotlib, which is imported on use.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from elmwood.plot._embedding import embedding
from elmwood.plot._explanations import effect, importances, reasons
from elmwood.plot._fitting import chain_trace, penalty_path
from elmwood.plot._forecasts import forecast
from elmwood.plot._scores import confusion_matrix, predicted_against_actual

__all__ = [
    "chain_trace",
    "confusion_matrix",
    "effect",
    "embedding",
    "forecast",
    "importances",
    "penalty_path",
    "predicted_against_actual",
    "reasons",
]
