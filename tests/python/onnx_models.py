"""Small ONNX models, written in ONNX's text form."""

import numpy as np
import onnx

SMALL_CHIP = {"target.tiles": 16}
"""Few tiles compile quickly."""


def parse(text, weights=None, opset=20, functions=""):
    """`text` is a graph without its name, such as `(float[2] x) => (float[2] y) { y = Neg(x) }`."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text} {functions}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
