"""Convolutions and their gradients against PyTorch, over random shapes, mappings, types and plans."""

import json
import subprocess

import pytest
import torch
import torch.nn.functional as F
from conftest import BINARY
from random_programs import FLOATS, SEEDS, Program, tied

import ipusim

CHIPS = pytest.mark.parametrize("tiles", [8, 61, 1472])
"""Few tiles have large blocks and steps in time, and many have every axis split."""


def random_case(rng, rank):
    """The shapes of the input and the weights, and the keys that all four ops have."""
    groups = rng.choice([1, 1, 1, 2, 3, 20])
    inputs, outputs = (rng.choice([1, 1, 2, 5] if groups > 1 else [1, 3, 17, 40]) for _ in range(2))
    plain = rng.random() < 0.2
    kernel = [1 if plain else rng.choice([1, 2, 3, 3, 8 - rank * 2]) for _ in range(rank)]
    keys = {
        "stride": [rng.choice([1, 1, 1 if plain else 3, 2]) for _ in kernel],
        "dilation": [rng.choice([1, 1, 1, 2]) for _ in kernel],
        "padding": [[0 if plain else rng.choice([0, 1, 1, 4]) for _ in range(2)] for _ in kernel],
        "groups": groups,
        "partials": rng.choice([None, "f16"]),
        "available_memory": rng.choice([None, None, 0.02, 0.003]),
        "wide_weight_loads": rng.choice([None, True]),
    }
    # Some fields are smaller than their kernels, and then the two may change roles.
    most = rng.choice([1, *3 * [[90, 14, 4][rank - 1]]])
    field = [
        max(1, (extent - 1) * dilation + 1 - sum(padding)) + rng.randint(0, most)
        for extent, dilation, padding in zip(kernel, keys["dilation"], keys["padding"], strict=True)
    ]
    return [rng.randint(1, 4), groups * inputs, *field], [groups * outputs, inputs, *kernel], keys


def digits(shape):
    """Values whose sums of products are exact, in any order and either type."""
    return torch.randint(-1, 2, shape).float()


def in_torch(keys):
    return {key: keys[key] for key in ["stride", "dilation", "groups"]}


def sides(padding):
    return [side for pair in reversed(padding) for side in pair]


@SEEDS
@FLOATS
@CHIPS
def test_conv_and_its_gradients(simulate, tmp_path, seed, ty, tiles):
    p = Program(seed + tiles, simulate, tmp_path, tiles)
    for rank in [1, 2, 2, 3] * 3:
        input_shape, weight_shape, keys = random_case(p.rng, rank)
        x, w = digits(input_shape).requires_grad_(), digits(weight_shape).requires_grad_()
        bias = p.rng.choice([None, digits(weight_shape[:1])])
        y = getattr(F, f"conv{rank}d")(F.pad(x, sides(keys["padding"])), w, bias, **in_torch(keys))
        grad = digits(y.shape)
        y.backward(grad)
        x_view, w_view, grad_view = (p.given(ty, values) for values in [x, w, grad])
        bias_view = None if bias is None else p.given(ty, bias)
        ops = [
            ("conv", {"x": x_view, "weights": w_view, "bias": bias_view, "out": p.result(ty, y)}),
            ("conv_grad", {"grad": grad_view, "weights": w_view, "out": p.result(ty, x.grad)}),
            ("conv_weights_grad", {"grad": grad_view, "x": x_view, "out": p.result("f32", w.grad)}),
        ]
        # The first op to use an `auto` tensor decides its layout.
        for op, operands in p.rng.sample(ops, 3):
            p.add(op, **operands, **keys)
    p.check("--allow-oversize")


@SEEDS
@FLOATS
@CHIPS
def test_conv_transpose(simulate, tmp_path, seed, ty, tiles):
    p = Program(seed + tiles, simulate, tmp_path, tiles)
    for rank in [1, 2, 2, 3] * 3:
        (batch, channels, *field), weight_shape, keys = random_case(p.rng, rank)
        x, w = digits([batch, weight_shape[0], *field]), digits(weight_shape)
        bias = p.rng.choice([None, digits([channels])])
        extra = [p.rng.randrange(max(pair)) for pair in zip(keys["stride"], keys["dilation"], strict=True)]
        whole = getattr(F, f"conv_transpose{rank}d")(x, w, bias, output_padding=extra, **in_torch(keys))
        keys["padding"] = [
            [min(side, (extent - 1) // 2) for side in pair]
            for extent, pair in zip(whole.shape[2:], keys["padding"], strict=True)
        ]
        y = F.pad(whole, [-side for side in sides(keys["padding"])])
        operands = {"x": p.given(ty, x), "weights": p.given(ty, w), "out": p.result(ty, y)}
        bias_view = None if bias is None else p.given(ty, bias)
        p.add("conv_transpose", **operands, bias=bias_view, output_padding=extra, **keys)
    p.check("--allow-oversize")


def test_a_convolution_may_overwrite_its_operands(simulate, tmp_path):
    p, x, w = Program(0, simulate, tmp_path), tied([2, 6, 20, 20]), tied([6, 6, 3, 3])
    for _ in range(6):
        view = p.given("f32", x)
        p.result("f32", F.conv2d(x, w, x[0, :, 0, 0], padding=1), view)
        p.add("conv", out=view, x=view, weights=p.given("f32", w), bias=f"{view}[0, :, 0, 0]", padding=[1, 1])
    p.check()


@FLOATS
def test_layers_take_each_others_layouts(ty):
    torch.manual_seed(0)
    x, first, second = digits([2, 8, 30, 30]), digits([24, 8, 3, 3]), digits([24, 1, 3, 3])
    graph = ipusim.Graph()
    shapes = {"x": x.shape, "first": first.shape, "second": second.shape, "hidden": [2, 24, 30, 30]}
    shapes |= {"pooled": [2, 24, 15, 15], "y": [2, 24, 7, 8]}
    t = {name: graph.tensor(name, ty, list(shape), mapping="auto") for name, shape in shapes.items()}
    graph.conv(t["hidden"], t["x"], t["first"], padding=[1, 1])
    graph.activation("relu", t["hidden"])
    graph.max_pool(t["pooled"], t["hidden"], [2, 2])
    graph.conv(t["y"], t["pooled"], t["second"], stride=[2, 2], padding=[0, (0, 2)], groups=24)
    graph.output(t["y"])
    y = ipusim.run(graph, inputs={"x": x, "first": first, "second": second}).outputs["y"]
    pooled = F.max_pool2d(F.conv2d(x, first, padding=1).relu(), 2)
    assert (y == F.conv2d(F.pad(pooled, [0, 2]), second, stride=2, groups=24).numpy()).all()


def test_no_input_channels_leave_the_bias(simulate, tmp_path):
    p, bias = Program(0, simulate, tmp_path), tied([3])
    x, w = p.given("f32", tied([2, 4, 9])), p.given("f32", tied([3, 4, 2]))
    out = p.result("f32", bias[:, None].expand(2, 3, 8), p.given("f32", tied([2, 3, 8])))
    p.add("conv", out=out, x=f"{x}[:, :0]", weights=f"{w}[:, :0]", bias=p.given("f32", bias))
    p.check()


SHAPES = {"x": [2, 4, 9], "w": [6, 4, 3], "y": [2, 6, 7], "b": [6]}
CONV = {"op": "conv", "out": "y", "x": "x", "weights": "w"}
TRANSPOSE = {"op": "conv_transpose", "out": "x", "x": "y", "weights": "w"}


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (CONV | {"x": "x[0]"}, "`x[None]` adds a batch"),
        (CONV | {"weights": "w[0]"}, "differ in their number of axes"),
        (CONV | {"weights": "w[:, :2]"}, "input channels / groups"),
        (CONV | {"weights": "w[:, :, :0]"}, "empty spatial axis"),
        (CONV | {"weights": "half"}, "differ in type"),
        (CONV | {"groups": 0}, "does not fall into 0 groups"),
        (CONV | {"groups": 4}, "does not fall into 4 groups"),
        (CONV | {"stride": [0]}, "the `stride` cannot be 0"),
        (CONV | {"stride": [1, 1]}, "the `stride` is for 2 axes"),
        (CONV | {"stride": [2]}, "`out` must have shape [2, 6, 4]"),
        (CONV | {"dilation": [5]}, "reaches over 11 elements"),
        (CONV | {"padding": [2**40]}, "from 0 to 2^24"),
        (CONV | {"padding": [[1, 2, 3]]}, "2"),
        (CONV | {"bias": "b[:5]"}, "`bias` must have shape [6]"),
        (CONV | {"available_memory": 0}, "a share of a tile's memory"),
        (TRANSPOSE | {"output_padding": [1]}, "less than the stride or the dilation"),
        (TRANSPOSE | {"padding": [5]}, "leaves nothing of the result"),
        (TRANSPOSE | {"weights": "w[:3]"}, "output channels / groups"),
        ({"op": "conv_grad", "out": "x", "grad": "x", "weights": "w"}, "`grad` must have shape [2, 6, 7]"),
        ({"op": "conv_weights_grad", "out": "w[:, :3]", "grad": "y", "x": "x"}, "do not match"),
    ],
)
def test_mistakes_are_explained(tmp_path, op, message):
    tensors = {name: {"type": "f32", "shape": shape} for name, shape in SHAPES.items()}
    tensors["half"] = {"type": "f16", "shape": SHAPES["w"]}
    (tmp_path / "p.json").write_text(json.dumps({"format": 1, "tensors": tensors, "program": [op]}))
    done = subprocess.run([BINARY, "run", tmp_path / "p.json"], check=False, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr, done.stderr
