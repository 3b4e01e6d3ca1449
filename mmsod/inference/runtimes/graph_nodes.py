"""The condition that the rewrites of OpenVINO graphs share."""

from typing import Any


def is_plain_convolution(node: Any) -> bool:
    """Whether it is a 2-D float32 convolution of one image, with constant weights and unit strides."""
    if node.get_type_name() != "Convolution" or node.input_value(1).get_node().get_type_name() != "Constant":
        return False
    attributes = node.get_attributes()
    return (
        node.get_input_partial_shape(0).is_static
        and node.get_input_shape(0)[0] == 1
        and node.get_element_type().get_type_name() == "f32"
        and list(attributes["strides"]) == list(attributes["dilations"]) == [1, 1]
    )
