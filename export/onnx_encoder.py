"""The encoder as a small ONNX graph, in operators that size-reduced mobile builds keep.

Its input is float32 `vectors`. Under Hamming scoring it gives float32 `margins` and uint8 `codes`, whose
bytes are the little-endian words of the index; under weighted scoring, float32 `projections`.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from device_sim.encoder import Encoder, Floats, Normalize
from device_sim.errors import InputError
from device_sim.format import words_for
from device_sim.values import pack_bits

OPSET, IR_VERSION = 13, 7  # load on onnxruntime 1.15 and later
TOLERANCE = 1e-3  # of a row's length: runtimes sum in different orders


class Graph:
    """Collects nodes. An input is a tensor's name, or a constant: a float array or a list of integers."""

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._prefix = prefix

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{self._prefix}{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: Any) -> str:
        array = np.asarray(array, np.int64 if isinstance(array, list) else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"{self._prefix}constant_{len(self.constants)}"))
        return self.constants[-1].name


def add_projection(graph: Graph, encoder: Encoder, vectors: str, output: str | None = None) -> str:
    for step in encoder.steps:
        if isinstance(step, Normalize):
            squares = graph.add("ReduceSum", graph.add("Mul", vectors, vectors), [1])
            vectors = graph.add("Div", vectors, graph.add("Sqrt", squares))
        elif step.weights.ndim == 1:
            vectors = graph.add("Add", graph.add("Mul", vectors, step.weights), step.offset)
        else:
            vectors = graph.add("Gemm", vectors, step.weights, step.offset)
    if encoder.product:
        return graph.add("Sub", vectors, encoder.centre, output=output)
    # Subtracting first keeps the precision that an offset far from the origin would cancel away.
    return graph.add(
        "Gemm", graph.add("Sub", vectors, encoder.centre), encoder.weights, encoder.offset, output=output
    )


def add_bits(graph: Graph, margins: str, kind: int, output: str | None = None) -> str:
    return graph.add("Cast", graph.add("Greater", margins, np.zeros(())), to=kind, output=output)


def _add_packing(graph: Graph, margins: str, bits: int, size: int) -> None:
    ones = graph.add("Pad", add_bits(graph, margins, TensorProto.FLOAT), [0, 0, 0, 8 * size - bits])
    octets = graph.add("Gemm", graph.add("Reshape", ones, [-1, 8]), 2.0 ** np.arange(8)[:, None])
    graph.add("Cast", graph.add("Reshape", octets, [-1, size]), to=TensorProto.UINT8, output="codes")


def encoder_model(encoder: Encoder, embedder: str | None = None) -> bytes:
    def tensor(name: str, width: int, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, ["rows", width])

    graph = Graph()
    projected = add_projection(graph, encoder, "vectors", "projections" if encoder.quantiser else "margins")
    outputs = [tensor(projected, encoder.outputs)]
    if not encoder.quantiser:
        size = 8 * words_for(encoder.bits)
        _add_packing(graph, projected, encoder.bits, size)
        outputs.append(tensor("codes", size, TensorProto.UINT8))
    model = helper.make_model(
        helper.make_graph(
            graph.nodes, "encoder", [tensor("vectors", encoder.dimensions)], outputs, graph.constants
        ),
        producer_name="edgehash",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(model, {"metric": encoder.metric} | ({"embedder": embedder} if embedder else {}))
    onnx.checker.check_model(model)
    return model.SerializeToString()


def check_model(model: bytes, encoder: Encoder, vectors: Floats) -> None:
    """Run it under onnxruntime against the trainer. Only a margin near zero may give another bit."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    projections, *codes = session.run(None, {"vectors": vectors})
    expected = encoder.project(vectors)
    lengths = np.linalg.norm(expected, axis=1)
    agrees = np.linalg.norm(projections - expected, axis=1) <= TOLERANCE * np.maximum(
        lengths, np.median(lengths)
    )
    if codes:
        agrees &= (codes[0].view("<u8") == pack_bits(projections > 0)).all(axis=1)
    if not agrees.all():
        raise InputError(
            f"onnxruntime and the trainer disagree on {np.sum(~agrees)} of {len(vectors)} test vectors"
        )
