"""The first two stages of spectral regression: a graph of the rows, and responses from it.

The third stage is a ridge regression onto the responses, which `SpectralRegression` adds.
"""

from elmwood._models.embedding.graph import link_classes, neighbor_graph
from elmwood._models.embedding.responses import class_responses, graph_responses

__all__ = ["class_responses", "graph_responses", "link_classes", "neighbor_graph"]
