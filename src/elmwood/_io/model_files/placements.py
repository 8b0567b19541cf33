"""The record of a neighbour embedding."""

from typing import Any

from elmwood._io.model_files.fields import FLAG, ArrayOf, OneOf, Record, Resized, Sizes, number
from elmwood._io.model_files.records import LAYER, SCALER, ridge_of

_MOST_ANCHORS = 1024  # placing holds a number for each pair of them


def _regression(sizes: Sizes) -> Sizes:
    """Give the regression the space's axes for columns, and the anchors' responses for outputs."""
    responses = sizes["anchors"] + sizes["outputs"]
    return sizes.new_child({"columns": sizes["axes"], "outputs": responses})


def _placement(scaler: Any, bent: bool, axes: Any, anchors: Any, spacing: float, model: Any) -> Any:
    from elmwood._models.embedding.placement import Anchors, Placement, Space  # slow to import

    return Placement(Space(scaler, bent, axes), model, Anchors(anchors, spacing))


PLACEMENT = Record(
    "_models.embedding.placement:Placement",
    {
        "scaler": SCALER,
        "bent": FLAG,
        "axes": ArrayOf("columns", "axes"),
        "anchors": ArrayOf("anchors", "outputs"),
        "spacing": number(5e-324, 1e150),  # it is squared
        "model": Resized(ridge_of(OneOf(layer=LAYER)), _regression),
    },
    at={name: f"space.{name}" for name in ("scaler", "bent", "axes")}
    | {"anchors": "anchors.positions", "spacing": "anchors.spacing"},
    build=_placement,
    rule=lambda each, sizes: (
        0 < sizes["anchors"] <= _MOST_ANCHORS
        and sizes["outputs"]
        and (each.space.scaler.offset is not None or not each.space.bent)
    ),
)
