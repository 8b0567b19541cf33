"""AutoELM's kernels as ONNX nodes: a loop over the cells that some row is near."""

import numpy as np

from elmwood._core.features.kernels import Kernel
from elmwood._io.onnx.features import distance_kernel, scale, squared_distances
from elmwood._io.onnx.graph import Graph
from elmwood._io.onnx.numerics import arcsinh, interpolate
from elmwood._models.auto.cells import CANDIDATE_CELLS, Partition
from elmwood._models.auto.local_kernels import LocalKernels
from elmwood._models.auto.transforms import FARTHEST, InputTransform
from elmwood._utils.matrices import middle_of


def transform_rows(g: Graph, transform: InputTransform, rows: str) -> str:
    """Add the nodes that do as an input transform does."""
    used, scaler, ranks = transform.parts
    rows = g("Gather", rows, used, axis=1)
    placed = scale(g, scaler, rows) if ranks is None else interpolate(g, ranks, rows)
    placed = arcsinh(g, placed) if transform.kind == "arcsinh" and ranks is None else placed
    return g("Mul", g.clip(placed, -FARTHEST, FARTHEST), transform.weights[used])


def kernel_outputs(g: Graph, model: LocalKernels, rows: str) -> str:
    """Add the nodes that average the nearest cells' outputs."""
    shares, width = _shares(g, model.partition, rows), model.components[0].coef.shape[1]
    needed = _where(g, g("ReduceSum", shares, [0], keepdims=0))

    body = g.inner()
    turn, going = body.fresh_input([], np.int64), body.fresh_input([], bool)
    total, cell = body.fresh_input([None, width]), body("Gather", needed, turn)
    share = body("Gather", shares, cell, axis=1)
    asked, edges = _where(body, share), np.append(0, model.ends)
    span = [body("Gather", each[:, None], cell) for each in (edges[:-1], edges[1:])]
    members = body("Slice", g.constant(model.members), *span)
    outputs = body("Gather", sum(each.intercepts for each in model.components), cell)
    for each in model.components:
        centres = each.transform(model.X)
        middles = np.array(
            [middle_of(centres[own]) for own in np.split(model.members, edges[1:-1])]
        )
        middle = body("Gather", middles, cell)  # around which distances round least
        points = body("Gather", transform_rows(g, each.transform, rows), asked)
        near = body("Gather", g.constant(centres), members)
        rate = body("Gather", Kernel(each.setting.kernel).rate * each.gammas, cell)
        pair = (body("Sub", some, middle) for some in (points, near))
        kernel = distance_kernel(body, each.setting.kernel, rate, *pair)
        coef = body("Slice", g.constant(each.coef), *span)
        outputs = body("Add", outputs, body("MatMul", kernel, coef))
    outputs = body("Mul", outputs, body("Unsqueeze", body("Gather", share, asked), [1]))
    summed = body("Add", body("Gather", total, asked), outputs)
    total = body("ScatterND", total, body("Unsqueeze", asked, [1]), summed)
    body.output("going", going, bool, [])
    body.output("total", total, np.float64, [None, width])

    zeros = g("Expand", 0.0, g("Concat", g("Shape", rows, end=1), [width], axis=0))
    return g("Loop", g("Size", needed), True, zeros, body=body.proto("cell"))


def _shares(g: Graph, partition: Partition, rows: str) -> str:
    """Return each cell's share in each row's answer."""
    points = transform_rows(g, partition.transform, rows)
    distances = squared_distances(g, points, g.constant(partition.centres))
    count = min(CANDIDATE_CELLS, len(partition.centres))
    nearest = g("TopK", distances, [count], n_outputs=2, largest=0)
    margins = g("Sub", distances, g.column(nearest, 0))
    roots = g("Max", g("Sub", 1.0, g("Div", margins, partition.reaches)), 0.0)
    is_near = g("LessOrEqual", distances, g.column(nearest, -1))
    shares = g("Where", is_near, g("Mul", roots, roots), 0.0)
    return g("Div", shares, g("ReduceSum", shares, [1]))


def _where(g: Graph, values: str) -> str:
    return g("Gather", g("NonZero", g("Greater", values, 0.0)), 0)
