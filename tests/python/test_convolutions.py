"""Convolutions and their gradients against PyTorch, over random shapes, mappings, types and plans."""

import pytest
import torch
import torch.nn.functional as F
from random_programs import FLOATS, SEEDS, Program, tied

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
    field = [
        max(1, (extent - 1) * dilation + 1 - sum(padding)) + rng.randint(0, [0, 90, 14, 4][rank])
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
