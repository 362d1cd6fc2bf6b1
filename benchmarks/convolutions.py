"""The time to plan and price ResNet-50's convolutions."""

from collections.abc import Iterator

import torch
from measure import Bench, Json, Row

BATCH = 8


def rows(bench: Bench) -> Iterator[Row]:
    tensors: Json = {}
    ops: list[Json] = []
    for number, (inputs, outputs, field, kernel, stride) in enumerate(dict.fromkeys(resnet50())):
        shapes = {
            "x": [BATCH, inputs, field, field],
            "weights": [outputs, inputs, kernel, kernel],
            "out": [BATCH, outputs, field // stride, field // stride],
        }
        names = {key: f"{key}{number}" for key in shapes}
        tensors |= {
            names[key]: {"type": "f16", "shape": shape, "mapping": "auto"} for key, shape in shapes.items()
        }
        ops.append({"op": "conv", **names, "stride": [stride] * 2, "padding": [kernel // 2] * 2})
    [ours] = bench.usages([*bench.program("convolutions", ops, tensors), "--timing-only"])
    square = torch.ones(2048, 2048)
    peer = bench.peer(lambda: torch.matmul(square, square))
    work = f"Planning and pricing ResNet-50's {len(ops)} distinct convolutions"
    yield Row(work, "`torch.matmul` of `f32` 2048³", ours.seconds, peer, 20)


def resnet50() -> Iterator[tuple[int, int, int, int, int]]:
    """Each convolution's input and output channels, the side of its input and its kernel, and its stride."""
    yield 3, 64, 224, 7, 2
    channels, field = 64, 56
    for width, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        yield channels, 4 * width, field, 1, first_stride
        for stride in [first_stride] + [1] * (blocks - 1):
            yield channels, width, field, 1, 1
            yield width, width, field, 3, stride
            channels, field = 4 * width, field // stride
            yield width, channels, field, 1, 1
