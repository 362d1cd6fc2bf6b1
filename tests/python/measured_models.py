"""ResNet-50 and BERT as ONNX files with no weights, for the runs that were measured on silicon.

They are written here node by node, so that their predictions do not move with the version of an exporter.
"""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper

VOCABULARY = 30522


class Builder:
    def __init__(self, trains):
        self.trains, self.nodes, self.initializers = trains, [], []

    def op(self, path, kind, *inputs, results=1, **attributes):
        name = f"/{path}/{kind}_{len(self.nodes)}"
        outputs = [f"{name}:{result}" for result in range(results)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs[0]

    def constant(self, path, value, dtype):
        return self.op(path, "Constant", value=onnx.numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, name, *shape):
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="left-out.data")
        self.initializers.append(tensor)
        return name

    def model(self, inputs, logits):
        self.nodes.append(helper.make_node("Identity", [logits], ["logits"]))
        inputs = [helper.make_tensor_value_info(*described) for described in inputs]
        outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "measured", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def resnet50(trains):
    """Version 1.5, on bytes. For inference its batch norms are folded into the convolutions."""
    net = Builder(trains)

    def convolution(path, x, channels, filters, size, stride=1):
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        weights = net.weight(f"{path}.weight", filters, channels, size, size)
        if not trains:
            return net.op(path, "Conv", x, weights, net.weight(f"{path}.bias", filters), **window)
        parts = [
            net.weight(f"{path}.norm.{part}", filters)
            for part in ("weight", "bias", "running_mean", "running_var")
        ]
        x = net.op(path, "Conv", x, weights, **window)
        return net.op(path, "BatchNormalization", x, *parts, results=3, training_mode=1)

    x = net.op("stem", "Cast", "pixels", to=TensorProto.FLOAT)
    x = net.op("stem", "Mul", x, net.constant("stem", 1 / 128, np.float32))
    x = net.op("stem", "Sub", x, net.constant("stem", 1, np.float32))
    x = net.op("stem", "Relu", convolution("stem", x, 3, 64, 7, 2))
    x, channels = net.op("stem", "MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for stage, depth in enumerate([3, 4, 6, 3]):
        for layer in range(depth):
            path, width = f"stages.{stage}/layers.{layer}", 64 << stage
            stride = 2 if stage and not layer else 1
            y = net.op(path, "Relu", convolution(f"{path}/reduce", x, channels, width, 1))
            y = net.op(path, "Relu", convolution(f"{path}/spatial", y, width, width, 3, stride))
            y = convolution(f"{path}/expand", y, width, 4 * width, 1)
            x = x if layer else convolution(f"{path}/shortcut", x, channels, 4 * width, 1, stride)
            x, channels = net.op(path, "Relu", net.op(path, "Add", y, x)), 4 * width
    x = net.op("head", "Flatten", net.op("head", "GlobalAveragePool", x))
    x = net.op(
        "head", "Gemm", x, net.weight("head.weight", 1000, 2048), net.weight("head.bias", 1000), transB=1
    )
    return net.model([("pixels", TensorProto.UINT8, ["batch", 3, 224, 224])], x)


class Bert(Builder):
    def __init__(self, trains, width):
        super().__init__(trains)
        self.width = width

    def dense(self, path, x, inputs, outputs):
        x = self.op(path, "MatMul", x, self.weight(f"{path}.weight", inputs, outputs))
        return self.op(path, "Add", x, self.weight(f"{path}.bias", outputs))

    def norm(self, path, x):
        scale, shift = (self.weight(f"{path}.norm.{part}", self.width) for part in ("weight", "bias"))
        return self.op(path, "LayerNormalization", x, scale, shift, epsilon=1e-12)

    def dropout(self, path, x):
        if not self.trains:
            return x
        return self.op(
            path, "Dropout", x, self.constant(path, 0.1, np.float32), self.constant(path, True, bool)
        )

    def reshape(self, path, x, *shape):
        return self.op(path, "Reshape", x, self.constant(path, shape, np.int64))

    def embeddings(self, path="bert/embeddings"):
        words = self.op(path, "Gather", self.weight("words", VOCABULARY, self.width), "input_ids")
        types = self.op(path, "Gather", self.weight("types", 2, self.width), "token_type_ids")
        first, length = self.constant(path, [0], np.int64), self.op(path, "Shape", "input_ids", start=1)
        places = self.op(path, "Slice", self.weight("places", 512, self.width), first, length)
        x = self.op(path, "Add", self.op(path, "Add", words, types), places)
        return self.dropout(path, self.norm(path, x))

    def mask(self, for_each_query, path="bert"):
        is_seen = self.op(
            path, "Cast", self.reshape(path, "attention_mask", 0, 1, 1, -1), to=TensorProto.BOOL
        )
        if for_each_query:
            queries = self.op(path, "Shape", self.reshape(path, "attention_mask", 0, 1, -1, 1))
            is_seen = self.op(path, "Cast", is_seen, to=TensorProto.FLOAT)
            ones = self.op(path, "Expand", self.constant(path, 1, np.float32), queries)
            is_seen = self.op(path, "Cast", self.op(path, "Mul", ones, is_seen), to=TensorProto.BOOL)
        seen, hidden = (self.constant(path, value, np.float32) for value in (0, np.finfo(np.float32).min))
        return self.op(path, "Where", is_seen, seen, hidden)

    def attention(self, path, x, mask):
        def heads(name, order):
            projected = self.dense(f"{path}/{name}", x, self.width, self.width)
            return self.op(path, "Transpose", self.reshape(path, projected, 0, 0, -1, 64), perm=order)

        query, key, value = (
            heads("query", [0, 2, 1, 3]),
            heads("key", [0, 2, 3, 1]),
            heads("value", [0, 2, 1, 3]),
        )
        scale = self.constant(path, 1 / math.sqrt(64), np.float32)
        scores = self.op(path, "Mul", self.op(path, "MatMul", query, key), scale)
        shares = self.dropout(path, self.op(path, "Softmax", self.op(path, "Add", scores, mask), axis=-1))
        mixed = self.op(path, "Transpose", self.op(path, "MatMul", shares, value), perm=[0, 2, 1, 3])
        return self.reshape(path, mixed, 0, 0, -1)

    def residual(self, path, x, y, inputs):
        return self.norm(
            path, self.op(path, "Add", self.dropout(path, self.dense(path, y, inputs, self.width)), x)
        )

    def layer(self, path, x, mask):
        x = self.residual(f"{path}/mix", x, self.attention(f"{path}/attention", x, mask), self.width)
        wide = self.op(f"{path}/up", "Gelu", self.dense(f"{path}/up", x, self.width, 4 * self.width))
        return self.residual(f"{path}/down", x, wide, 4 * self.width)

    def masked_words(self, x, path="head"):
        """Pre-training's head, which is tied to the words' embeddings."""
        row = self.constant(path, [1, 1, self.width], np.int64)
        positions = self.op(path, "Expand", self.reshape(path, "positions", 0, 0, 1), row)
        x = self.dense(path, self.op(path, "GatherElements", x, positions, axis=1), self.width, self.width)
        x = self.norm(path, self.op(path, "Gelu", x))
        x = self.op(path, "MatMul", x, self.op(path, "Transpose", "words"))
        return self.op(path, "Add", x, self.weight("head.words.bias", VOCABULARY))


def bert(trains, layers, width, is_masked=False, masks_each_query=False):
    net = Bert(trains, width)
    x, mask = net.embeddings(), net.mask(masks_each_query)
    for layer in range(layers):
        x = net.layer(f"bert/encoder/layer.{layer}", x, mask)
    names = ["input_ids", "attention_mask", "token_type_ids"]
    inputs = [(name, TensorProto.INT64, ["batch", "seq"]) for name in names]
    if is_masked:
        return net.model(
            [*inputs, ("positions", TensorProto.INT64, ["batch", "masked"])], net.masked_words(x)
        )
    return net.model(inputs, net.op("head", "Transpose", net.dense("head", x, width, 2), perm=[0, 2, 1]))


MODELS = {
    "resnet50": lambda: resnet50(trains=False),
    "resnet50-train": lambda: resnet50(trains=True),
    "bert-base": lambda: bert(False, 12, 768),
    # Google's TensorFlow code writes the mask out for each query, where PyTorch's of that time kept one row.
    "bertsquad": lambda: bert(False, 12, 768, masks_each_query=True),
    "bert-large": lambda: bert(False, 24, 1024),
    "bert-base-masked-train": lambda: bert(True, 12, 768, is_masked=True),
    "bert-large-train": lambda: bert(True, 24, 1024),
}
