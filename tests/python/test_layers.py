"""Activations, softmaxes, norms and joins against PyTorch, over seeded shapes and mappings."""

import json

import numpy as np
import pytest
import torch
from conftest import command
from torch.nn import functional

SEEDS = range(6)


class Case:
    """A program's tensors, and their values as PyTorch has them in `f64`."""

    def __init__(self, seed, simulate, folder):
        self.random, self.simulate, self.folder = np.random.default_rng(seed), simulate, folder
        self.type, self.dtype = [("f32", np.float32), ("f16", np.float16)][seed % 2]
        self.tensors, self.inputs = {}, {}

    def shape(self, least_rank=1):
        return self.random.integers(2, 8, self.random.integers(least_rank, 5)).tolist()

    def declare(self, name, shape, type=None):
        mappings = ["linear", "auto", {"tile": 3}, {"tiles": [2, 9]}]
        self.tensors[name] = {
            "type": type or self.type,
            "shape": list(shape),
            "mapping": self.random.choice(mappings),
        }

    def given(self, name, shape, offset=0.0):
        self.declare(name, shape)
        self.inputs[name] = np.asarray(self.random.normal(offset, 1, shape), self.dtype)
        return torch.tensor(self.inputs[name].astype(np.float64), requires_grad=True)

    def check(self, ops, **expected):
        for name, value in expected.items():
            if name not in self.tensors:
                self.declare(name, value.shape)
        np.savez(self.folder / "in.npz", **self.inputs)
        program = {
            "target": {"tiles": 16},
            "tensors": self.tensors,
            "program": ops,
            "outputs": list(expected),
        }
        self.simulate(program, "--input", "in.npz", "--output", "out.npz")
        for name, value in expected.items():
            wanted = value.detach().numpy()
            tolerance = (1e-2 if self.type == "f16" else 2e-5) * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(
                np.load(self.folder / "out.npz")[name], wanted, 0, tolerance, err_msg=name
            )


@pytest.fixture(params=SEEDS)
def case(request, simulate, tmp_path):
    return Case(request.param, simulate, tmp_path)


ACTIVATIONS = {
    "relu": functional.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
}


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_an_activation_and_its_gradient(case, kind):
    shape = case.shape()
    x, g = case.given("x", shape), case.given("g", shape)
    y = ACTIVATIONS[kind](x)
    kept = "x" if "gelu" in kind else "y"
    ops = [
        {"op": "activation", "kind": kind, "x": "x", "out": "y"},
        {"op": "activation_grad", "kind": kind, "grad": "g", kept: kept, "out": "g"},
    ]
    case.check(ops, y=y, g=torch.autograd.grad(y, x, g)[0])


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("result", ["dx", "g", "kept"])
def test_a_softmax_and_its_gradient_in_any_place(case, op, result):
    shape = case.shape()
    axis = int(case.random.integers(-len(shape), len(shape)))
    x, g = case.given("x", shape, offset=100), case.given("g", shape)
    y = getattr(functional, op)(x, axis)
    kept = "y" if op == "softmax" else "x"
    result = kept if result == "kept" else result
    ops = [
        {"op": op, "x": "x", "out": "y", "axis": axis},
        {"op": f"{op}_grad", "grad": "g", kept: kept, "out": result, "axis": axis},
    ]
    case.check(ops, **{"y": y, result: torch.autograd.grad(y, x, g)[0]})


@pytest.mark.parametrize("kind", ["layer", "rms", "group", "batch", "batch outside training"])
@pytest.mark.parametrize("stable", [False, True])
def test_a_norm_and_its_gradients(case, kind, stable):
    shape = case.shape(least_rank=3)
    shape[1] *= 2
    kind, training = kind.split()[0], "outside" not in kind
    axis = int(case.random.integers(1, len(shape) - 1))
    choices, statistics, parameters = {
        "layer": ({"axis": axis}, shape[:axis], shape[axis:]),
        "rms": ({"axis": axis}, shape[:axis], shape[axis:]),
        "group": ({"groups": 2}, [shape[0], 2], shape[1:2]),
        "batch": ({"training": training}, shape[1:2], shape[1:2]),
    }[kind]
    x, g = case.given("x", shape, offset=1), case.given("g", shape)
    scale, bias = case.given("scale", parameters), case.given("bias", parameters)
    running = {}
    if kind == "layer":
        y = functional.layer_norm(x, parameters, scale, bias, 1e-3)
    elif kind == "rms":
        y = functional.rms_norm(x, parameters, scale, 1e-3) + bias
    elif kind == "group":
        y = functional.group_norm(x, 2, scale, bias, 1e-3)
    else:
        running = {
            name: case.given(name, statistics, offset=5).detach() for name in ["running_mean", "running_var"]
        }
        y = functional.batch_norm(x, *running.values(), scale, bias, training, 0.1, 1e-3)

    kept = ["inv_std"] if kind == "rms" else ["mean", "inv_std"]
    for name in kept:
        case.declare(name, statistics, "f32")
    shared = {"kind": kind, "x": "x", "scale": "scale", **choices, **{name: name for name in kept}}
    ops = [
        {
            "op": "norm",
            **shared,
            "out": "y",
            "bias": "bias",
            "eps": 1e-3,
            "stable": stable,
            **{n: n for n in running},
        },
        {
            "op": "norm_grad",
            **shared,
            "grad": "g",
            "out": "g",
            "scale_grad": "d_scale",
            "bias_grad": "d_bias",
        },
    ]
    gradients = dict(
        zip(["g", "d_scale", "d_bias"], torch.autograd.grad(y, [x, scale, bias], g), strict=True)
    )
    case.check(ops, y=y, **gradients, **running)


def test_a_norm_in_place_without_parameters(case):
    shape = case.shape()
    x = case.given("x", shape)
    case.check(
        [{"op": "norm", "kind": "rms", "x": "x", "out": "x"}], x=functional.rms_norm(x, shape[-1:], eps=1e-5)
    )


def test_concat_and_pad(case):
    shape = case.shape()
    axis = int(case.random.integers(len(shape)))
    a, b = case.given("a", shape), case.given("b", [*shape[:axis], 3, *shape[axis + 1 :]])
    before, after = case.random.integers(0, 3, (2, len(shape))).tolist()
    ops = [
        {"op": "concat", "out": "joined", "inputs": ["a", "b", "a"], "axis": axis - len(shape)},
        {"op": "pad", "out": "padded", "x": "a", "before": before, "after": after, "value": -2},
    ]
    pads = [count for pair in zip(before[::-1], after[::-1], strict=True) for count in pair]
    case.check(ops, joined=torch.cat([a, b, a], axis), padded=functional.pad(a, pads, value=-2))


def test_concat_reads_its_inputs_before_it_writes(case):
    a = case.given("a", [7])
    case.check([{"op": "concat", "out": "a", "inputs": ["a[3:]", "a[:3]"]}], a=torch.roll(a, 4))


@pytest.mark.parametrize(
    ("op", "mention"),
    [
        ({"op": "activation_grad", "kind": "relu", "grad": "x", "x": "x", "out": "y"}, "give that as `y`"),
        ({"op": "softmax", "x": "x", "axis": 2}, "has no axis 2"),
        ({"op": "norm", "kind": "group", "x": "x", "out": "y", "groups": 4}, "divide its 6 channels"),
        ({"op": "norm", "kind": "layer", "x": "x", "out": "y", "groups": 2}, "has no `groups`"),
        ({"op": "norm", "kind": "batch", "x": "x", "out": "y", "training": False}, "needs `running_mean`"),
        (
            {"op": "norm", "kind": "layer", "x": "x", "out": "y", "mean": "x[:, 0]"},
            "overlaps another operand",
        ),
        ({"op": "norm", "kind": "layer", "x": "x", "out": "y", "scale": "x[:, 0]"}, "[6]"),
        (
            {"op": "norm_grad", "kind": "layer", "grad": "y", "x": "x", "out": "y"},
            "takes `mean` and `inv_std`",
        ),
        ({"op": "concat", "out": "y", "inputs": ["x", "x"]}, "[8, 6]"),
        ({"op": "pad", "out": "y", "x": "x", "before": [0], "after": [0, 0]}, "a count for each axis"),
    ],
)
def test_a_mistake_is_explained(simulate, op, mention):
    tensors = {name: {"type": "f32", "shape": [4, 6]} for name in "xy"}
    assert mention in simulate({"tensors": tensors, "program": [op]}, exit_code=2)[1]


@pytest.mark.parametrize(
    ("op", "vertex"),
    [
        ({"op": "activation", "kind": "gelu_tanh", "x": "x"}, "NonLinearity<gelu_tanh, f16>"),
        ({"op": "map", "out": "x", "expr": "x - v[:, None]"}, "BroadcastVectorOuter<subtract, f16>"),
        ({"op": "map", "out": "x", "expr": "x + v"}, "BroadcastVectorInner<add, f16>"),
    ],
)
def test_the_vendors_vertex_is_chosen(tmp_path, op, vertex):
    shapes = {"x": [96, 96], "v": [96]}
    tensors = {
        name: {"type": "f16", "shape": shape, "mapping": {"tile": 0}} for name, shape in shapes.items()
    }
    (tmp_path / "p.json").write_text(json.dumps({"format": 1, "tensors": tensors, "program": [op]}))
    assert vertex in command("explain", tmp_path / "p.json", op["op"])
