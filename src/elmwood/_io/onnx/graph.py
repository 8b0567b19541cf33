"""Writing an ONNX graph as a run of expressions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from elmwood import __version__

ROWS = "rows"  # the name of the dimension that may have any length

_OPSET = 18
_LATER_OPERATORS = {"StringConcat": 20, "StringSplit": 20}
_ML_DOMAIN, _ML_OPSET, _ML_OPERATORS = "ai.onnx.ml", 2, ("LabelEncoder",)


class Graph:
    """Nodes, constants, inputs and outputs so far. A tensor is known by its name."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._names = set(reserved)

    def __call__(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Add a node and return its first output. An operand that is not a name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        outputs = [self.fresh(f"{operator}_{len(self._names)}") for _ in range(n_outputs)]
        domain = _ML_DOMAIN if operator in _ML_OPERATORS else None
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, tensor: str, lowest: Any, highest: Any) -> str:
        """Do as the Clip operator, whose bounds cannot be arrays."""
        return self("Min", self("Max", tensor, lowest), highest)

    def column(self, tensor: str, k: int) -> str:
        """Return one column of a matrix, as a matrix."""
        return self("Gather", tensor, [k], axis=1)

    def places(self, keys: str, known: Any) -> str:
        """Return the position of each int64 key among the `known` ones, or -1."""
        lookup = {"keys_int64s": known.tolist(), "values_int64s": list(range(len(known)))}
        return self("LabelEncoder", keys, default_int64=-1, **lookup)

    def join(self, blocks: list[str]) -> str:
        """Set matrices side by side."""
        return blocks[0] if len(blocks) == 1 else self("Concat", *blocks, axis=1)

    def input(self, name: str, dtype: DTypeLike, shape: list[Any], doc: str = "") -> str:
        self._names.add(name)
        self._inputs.append(_declaration(name, dtype, shape, doc))
        return name

    def output(self, name: str, tensor: str, dtype: DTypeLike, shape: list[Any]) -> None:
        name = self.fresh(name)
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_declaration(name, dtype, shape, ""))

    def inner(self) -> "Graph":
        """Start the body of a loop, whose names must differ from this graph's."""
        body = Graph()
        body._names = self._names
        return body

    def proto(self, name: str) -> onnx.GraphProto:
        return helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)

    def model(self, name: str) -> onnx.ModelProto:
        """Return the graph as a model of the oldest version that has all its operators."""
        operators = {node.op_type for node in self._nodes}
        version = max(_LATER_OPERATORS.get(each, _OPSET) for each in operators)
        opsets = [helper.make_opsetid("", version)]
        if operators.intersection(_ML_OPERATORS):
            opsets.append(helper.make_opsetid(_ML_DOMAIN, _ML_OPSET))
        return helper.make_model_gen_version(
            self.proto(name),
            opset_imports=opsets,
            producer_name="elmwood",
            producer_version=__version__,
        )

    def fresh_input(self, shape: list[Any], dtype: DTypeLike = np.float64) -> str:
        """Add an input whose name does not matter."""
        return self.input(self.fresh(f"input_{len(self._names)}"), dtype, shape)

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), self.fresh(f"constant_{len(self._names)}")
        wide = {"f": np.float64, "i": np.int64, "U": object}.get(array.dtype.kind, array.dtype)
        self._constants.append(numpy_helper.from_array(array.astype(wide, copy=False), name))
        return name

    def fresh(self, name: str) -> str:
        while name in self._names:  # a column may have any name
            name += "_"
        self._names.add(name)
        return name


def _declaration(name: str, dtype: DTypeLike, shape: list[Any], doc: str) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape, doc)
