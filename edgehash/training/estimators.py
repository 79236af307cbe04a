"""The scikit-learn estimators as users import them: with skl2onnx converters, so a Pipeline exports whole."""

from typing import Any

from onnx import TensorProto, helper, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, UInt8TensorType

from edgehash.hashing.continuous import ContinuousHasher
from edgehash.hashing.hasher import FlowHasher
from edgehash_export.onnx_encoder import Graph, add_bits, add_projection

__all__ = ["ContinuousHasher", "FlowHasher"]


def _shape(operator: Any) -> None:
    encoder = operator.raw_operator.encoder_
    kind = FloatTensorType if encoder.quantiser else UInt8TensorType
    operator.outputs[0].type = kind([operator.inputs[0].get_first_dimension(), encoder.outputs])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """The graph gives what `transform` does."""
    encoder, output = operator.raw_operator.encoder_, operator.outputs[0].full_name
    graph = Graph(scope.get_unique_variable_name("edgehash") + "_")
    vectors = graph.add("Cast", operator.inputs[0].full_name, to=TensorProto.FLOAT)
    if encoder.quantiser:
        add_projection(graph, encoder, vectors, output)
    else:
        add_bits(graph, add_projection(graph, encoder, vectors), TensorProto.UINT8, output)
    for constant in graph.constants:
        container.add_initializer(
            constant.name, constant.data_type, list(constant.dims), numpy_helper.to_array(constant).ravel()
        )
    for node in graph.nodes:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        name = scope.get_unique_operator_name(node.op_type)
        container.add_node(node.op_type, list(node.input), list(node.output), name=name, **attributes)


for _hasher in (FlowHasher, ContinuousHasher):
    update_registered_converter(_hasher, f"Edgehash{_hasher.__name__}", _shape, _convert)
