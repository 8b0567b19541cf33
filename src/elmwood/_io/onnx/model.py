"""Exporting a model to ONNX."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from elmwood._io.onnx.plan import EXPORTABLE, NotExportableError, Spread, plan
from elmwood._utils.options import check_choice

if TYPE_CHECKING:
    import onnx


def to_onnx(
    model: Any, *, dtype: str = "float64", coverage: float | None = None, quantiles: Any = None
) -> "onnx.ModelProto":
    """Turn a fitted model, with its scaling and encoding, into an ONNX graph.

    The graph takes one matrix, ``X``. If the model reads raw columns, it takes an input of shape
    (n_rows, 1) for each, under the column's name; a date is int64 seconds since 1970. It gives
    ``label`` and ``probabilities`` for a classifier, ``prediction`` for a regressor and
    ``features`` for a transformer. It holds any training rows that the model's outputs depend on.

    Parameters
    ----------
    model : estimator
        A fitted estimator of elmwood's, or a pipeline of them.
    dtype : {"float64", "float32"}, default="float64"
        The type of the numbers that go in and come out; the graph always computes in float64.
        Float32 keeps seven digits, too few for a column such as a timestamp.
    coverage : float, optional
        Add the output ``interval``, as a regressor's `predict_interval` gives it.
    quantiles : array-like of float, optional
        Add the output ``quantiles``, as its `predict_quantiles` gives them.

    Returns
    -------
    onnx.ModelProto
        Write it with ``onnx.save``.

    Raises
    ------
    ValueError
        If the model cannot be exported. The message says why.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn.datasets import load_iris
    >>> from elmwood import ELMClassifier, to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> graph = to_onnx(ELMClassifier(random_state=0).fit(X, y))
    >>> InferenceSession(graph.SerializeToString()).run(["label"], {"X": X[::50]})[0].tolist()
    [0, 1, 2]
    """
    check_choice("dtype", dtype, ("float64", "float32"))
    try:
        parts = plan(model)
    except NotExportableError as refusal:
        raise ValueError(f"This model cannot be exported: {refusal}. {EXPORTABLE}.") from None
    if find_spec("onnx") is None:
        raise ImportError("Exporting needs the onnx package: pip install onnx")
    from elmwood._io.onnx.assemble import assemble

    return assemble(model, parts, dtype, Spread.of(model, coverage, quantiles))
