"""Pooling, the NLL loss, random ops and scans against PyTorch, over random shapes, mappings and types."""

import json
import math
import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import BINARY
from random_programs import FLOATS, SEEDS, TOLERANCE, Program, tied


@pytest.fixture
def new(simulate, tmp_path):
    return lambda seed: Program(seed, simulate, tmp_path)


@SEEDS
@FLOATS
def test_nll_loss(new, seed, ty):
    p = new(seed)
    for reduction in ["mean", "sum", "none"] * 5:
        classes = p.rng.randint(1, 40)
        shape = p.rng.choice([[classes], [p.rng.randint(1, 30), classes], [3, classes, 2, 5]])
        axis = min(1, len(shape) - 1)
        labels = torch.randint(classes, shape[:axis] + shape[axis + 1 :])
        is_label = F.one_hot(labels, classes).movedim(-1, axis).bool()
        x = (tied(shape) - 1).masked_fill(~is_label & (torch.rand(shape) < 0.3), -math.inf).requires_grad_()
        ignored = p.rng.choice([None, -100, 0])
        if ignored is not None:
            labels[torch.rand(labels.shape) < p.rng.choice([0.3, 0.3, 1])] = ignored
        loss = F.nll_loss(x, labels, reduction=reduction, ignore_index=-1 if ignored is None else ignored)
        grad = tied(loss.shape)
        loss.backward(grad)
        label_type = "i32" if ignored else p.rng.choice(["i32", "u32"])
        keys = {
            "x": p.given(ty, x),
            "labels": p.given(label_type, labels),
            "reduction": reduction,
            "ignore_index": ignored,
        }
        p.add("nll_loss", out=p.result(p.rng.choice([ty, "f32"]), loss), **keys)
        out = p.result(ty, x.grad, p.rng.choice([None, keys["x"]]))
        p.add("nll_loss_grad", grad=p.given(p.rng.choice([ty, "f32"]), grad), out=out, **keys)
    p.check()


@SEEDS
@FLOATS
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling(new, seed, ty, kind):
    p = new(seed)
    for rank in [1, 2, 3] * 4:
        kernel = [p.rng.randint(1, 4) for _ in range(rank)]
        field = [extent + p.rng.randint(0, 24 // rank**2 + 2) for extent in kernel]
        keys = {
            "stride": p.rng.choice([kernel, [p.rng.randint(1, 4) for _ in kernel], [1] * rank]),
            "padding": [p.rng.randint(0, extent // 2) for extent in kernel],
        }
        if p.rng.random() < 0.2:
            kernel, keys = field, {}
        if kind == "avg":
            keys["count_include_pad"] = p.rng.random() < 0.5
        x = tied([p.rng.randint(1, 3), p.rng.randint(1, 9)][p.rng.random() < 0.2 :] + field)
        if kind == "max":
            x[torch.rand(x.shape) < 0.2] = -math.inf
            x.view(-1)[p.rng.randrange(x.numel())] = math.nan
        y = getattr(F, f"{kind}_pool{rank}d")(x.requires_grad_(), kernel, **keys)
        grad = tied(y.shape)
        y.backward(grad)
        keys |= {"kernel": kernel, "x": p.given(ty, x)}
        p.add(f"{kind}_pool", out=p.result(ty, y), **keys)
        out = p.result(ty, x.grad, p.rng.choice([None, keys["x"]]))
        p.add(f"{kind}_pool_grad", grad=p.given(ty, grad), out=out, **keys)
    p.check()


def test_a_pooling_may_overwrite_its_input(new):
    p, x = new(0), tied([2, 3, 20, 20])
    view = p.result("f32", F.max_pool2d(x, 3, 1, 1), p.given("f32", x))
    p.add("max_pool", out=view, x=view, kernel=[3, 3], stride=[1, 1], padding=[1, 1])
    p.check()


@SEEDS
@pytest.mark.parametrize("ty", ["f32", "f16", "i32"])
def test_scans(new, seed, ty):
    p = new(seed)
    for _ in range(8):
        shape = [p.rng.randint(1, 17) for _ in range(p.rng.randint(1, 3))]
        x, axis = tied(shape) * 4, p.rng.randrange(-len(shape), len(shape))
        if ty != "i32":
            x.view(-1)[p.rng.randrange(x.numel())] = p.rng.choice([0, math.nan])
        view, searched = p.given(ty, x), p.rng.choice([axis, axis, None])
        for op in ["argmax", "argmin"]:
            found = getattr(x, op)(searched, keepdim=searched is not None and p.rng.random() < 0.5)
            p.add(op, out=p.result("i32", found), x=view, axis=searched)
        p.add(
            "cumsum", x=view, out=p.result(ty, x.flip(axis).cumsum(axis).flip(axis)), axis=axis, reverse=True
        )
        p.add("cumsum", x=p.result(ty, x.cumsum(axis), view), axis=axis)
    p.check()


@FLOATS
@pytest.mark.parametrize("rate", [0, 0.1, 0.75, 1])
def test_dropout_draws_a_new_mask_on_each_trip_and_its_gradient_repeats_it(new, ty, rate):
    p, shape = new(int(100 * rate)), [50, 80]
    values = torch.randint(1, 9, shape) / 4
    x, grad = p.given(ty, values), p.given(ty, -values)
    before, y, dx, other = (p.tensor(ty, shape) for _ in range(4))
    p.add("copy", dst=before, src=y)
    p.add("dropout", x=x, out=y, p=rate, seed=1)
    p.add("dropout", x=x, out=other, p=rate, seed=2)
    p.add("random_normal", dst=dx, seed=1)
    p.add("dropout_grad", grad=grad, x=x, out=dx, p=rate, seed=1)
    p.ops = [{"op": "repeat", "count": 2, "body": p.ops}]
    read = p.run()
    kept = read(y) != 0
    assert kept.mean() == pytest.approx(1 - rate, abs=0.03)
    np.testing.assert_allclose(read(y)[kept] * (1 - rate), values.numpy()[kept], TOLERANCE[ty])
    np.testing.assert_array_equal(read(dx), -read(y))
    for independent in [before, other]:
        assert (kept & (read(independent) != 0)).mean() == pytest.approx((1 - rate) ** 2, abs=0.03)
    assert "dropout" not in p.stderr


@FLOATS
def test_random_bits_follow_the_seeds_and_not_the_mapping_or_the_threads(new, ty):
    def draws(mappings, *flags, seed=3):
        p, shape = new(mappings), [90, 110]
        views = [p.tensor(ty, shape), p.tensor(ty, shape), p.given(ty, torch.ones(shape))]
        p.add("random_uniform", dst=views[0], low=-1, high=3, seed=seed)
        p.add("random_normal", dst=views[1], mean=2, std=0.5, seed=seed)
        p.add("dropout", x=views[2], p=0.5, seed=seed)
        return np.stack(list(map(p.run(*flags), views))).astype(float)

    uniform, normal, _ = first = draws(0)
    assert -1 <= uniform.min() and uniform.max() < 3
    moments = [uniform.mean(), uniform.std(), normal.mean(), normal.std()]
    assert moments == pytest.approx([1, 4 / 12**0.5, 2, 0.5], abs=0.04)
    for mappings in range(1, 5):
        np.testing.assert_array_equal(draws(mappings, "--threads", str(mappings)), first)
    for other in [draws(0, "--seed", "1"), draws(0, seed=4)]:
        assert ((other != first).mean(axis=(1, 2)) > 0.45).all()


def test_a_seed_tensor_gives_each_call_of_a_function_its_own_mask(simulate, tmp_path):
    arguments = {"x": {"type": "f32", "shape": [200]}, "seed": {"type": "u32"}}

    def run(seed):
        bodies = {
            "forward": {"op": "dropout", "x": "x", "p": 0.5, "seed": seed},
            "backward": {"op": "dropout_grad", "grad": "x", "x": "x", "out": "x", "p": 0.5, "seed": seed},
        }
        calls = [("forward", 0, 0), ("forward", 1, 1), ("backward", 2, 1), ("backward", 3, 0)]
        program = {
            "tensors": {
                "rows": {"type": "f32", "shape": [4, 200], "init": 1},
                "seeds": {"type": "u32", "shape": [2], "init": [1, 2]},
            },
            "functions": {name: {"arguments": arguments, "body": [op]} for name, op in bodies.items()},
            "program": [
                {
                    "op": "call",
                    "function": name,
                    "arguments": {"x": f"rows[{row}]", "seed": f"seeds[{layer}]"},
                }
                for name, row, layer in calls
            ],
            "outputs": ["rows"],
        }
        simulate(program, "--output", "out.npz")
        return np.load(tmp_path / "out.npz")["rows"]

    rows = run("seed")
    assert (rows == rows[::-1]).all() and (rows[0] != rows[1]).any()


SMALL = {
    "x": {"type": "f32", "shape": [2, 3, 4]},
    "y": {"type": "f32", "shape": [2, 3, 2]},
    "half": {"type": "f16", "shape": [2, 3, 2]},
    "labels": {"type": "i32", "shape": [2, 4], "init": 3},
    "loss": {"type": "f32"},
}
POOL = {"op": "max_pool", "out": "y", "x": "x", "kernel": [2]}
LOSS = {"op": "nll_loss", "out": "loss", "x": "x", "labels": "labels"}
DROPOUT = {"op": "dropout", "x": "x", "p": 0.5, "seed": 0}


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (LOSS, "a label in `labels` is 3, which is out of range"),
        (LOSS | {"ignore_index": 0}, "a label in `labels` is 3"),
        (LOSS | {"labels": "labels.T"}, "`labels` must have shape [2, 4]"),
        (LOSS | {"labels": "y"}, "must be i32 or u32"),
        (LOSS | {"out": "y"}, "must have one element"),
        (LOSS | {"x": "loss"}, "has no classes"),
        (POOL | {"kernel": []}, "1 to 3 extents"),
        (POOL | {"kernel": [2**30, 2**30]}, "more than 2^48 elements"),
        (POOL | {"kernel": [5]}, "does not fit"),
        (POOL | {"kernel": [1, 1, 1]}, "does not suit"),
        (POOL | {"stride": [0]}, "the `stride` cannot be [0]"),
        (POOL | {"padding": [0, 0]}, "the `padding` cannot be"),
        (POOL | {"padding": [2]}, "more than half"),
        (POOL | {"stride": [1]}, "`out` must have shape [2, 3, 3]"),
        (POOL | {"out": "half"}, "differ in type"),
        (DROPOUT | {"p": 1.5}, "from 0 to 1"),
        (DROPOUT | {"seed": 0.5}, "the `seed` cannot be 0.5"),
        (DROPOUT | {"seed": "loss"}, "the `seed` cannot be `loss`"),
        ({"op": "random_uniform", "dst": "x", "low": 2}, "in that order"),
        ({"op": "random_normal", "dst": "labels"}, "must be f32 or f16"),
        ({"op": "argmax", "out": "loss", "x": "x"}, "must be i32 or u32"),
        ({"op": "argmin", "out": "labels", "x": "x", "axis": 0}, "must have shape [3, 4]"),
        ({"op": "argmin", "out": "labels", "x": "x[:, :0]", "axis": 1}, "0 elements to choose from"),
        ({"op": "cumsum", "x": "x", "axis": 3}, "has no axis 3"),
    ],
)
def test_mistakes_are_explained(tmp_path, op, message):
    (tmp_path / "p.json").write_text(json.dumps({"format": 1, "tensors": SMALL, "program": [op]}))
    done = subprocess.run([BINARY, "run", tmp_path / "p.json"], check=False, capture_output=True, text=True)
    assert done.returncode != 0 and message in done.stderr, done.stderr


def test_pooling_pays_for_its_window_and_a_whole_field_is_a_reduction(simulate):
    def run(kernel, padding, pooled):
        tensors = {
            "x": {"type": "f16", "shape": [2, 32, 48, 48]},
            "y": {"type": "f16", "shape": [2, 32, pooled, pooled], "mapping": "auto"},
        }
        window = {"kernel": [kernel] * 2, "stride": [1, 1], "padding": [padding] * 2}
        return simulate({"tensors": tensors, "program": [POOL | window]}, "--timing-only")[0]

    small, large, whole = run(3, 1, 48), run(7, 3, 48), run(48, 0, 1)
    assert 2 * small["cycles"]["total"] < large["cycles"]["total"]
    assert "max_pool/reduce" in json.dumps(whole) and "max_pool/reduce" not in json.dumps(large)


def test_a_gradient_without_its_dropout_is_warned_of(simulate):
    gradient = DROPOUT | {"op": "dropout_grad", "grad": "x", "out": "x", "seed": 1}
    summary, _ = simulate({"tensors": SMALL, "program": [DROPOUT, gradient]})
    assert "unmatched_dropout" in json.dumps(summary)


def test_a_timing_only_run_needs_no_labels_and_has_the_same_cycles(simulate):
    program = {"tensors": SMALL, "program": [POOL, DROPOUT, LOSS | {"ignore_index": 3}]}
    whole, _ = simulate(program)
    program["tensors"] = SMALL | {"labels": SMALL["labels"] | {"init": 7}}
    assert simulate(program, "--timing-only")[0]["cycles"] == whole["cycles"]
