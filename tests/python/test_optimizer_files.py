"""The optimizer files among the examples, against PyTorch and their papers' formulas."""

import json
import re
import shutil

import jsonschema
import numpy as np
import onnx
import pytest
import torch
from conftest import ROOT, command
from safetensors.torch import load_file, save_file

import ipusim as package

RULES = ROOT / "examples/optimizers"
STEPS = 5
SHAPES = {"tall": (48, 20), "wide": (12, 40), "filters": (8, 4, 3, 2), "bias": (20,), "gain": ()}
SHARED = {"lr": 0.02, "weight_decay": 0.1}


class Formula:
    """A paper's update of one weight, with one state tensor, behind the interface of `torch.optim`."""

    def __init__(self, update, weight):
        self.update, self.weight, self.m = update, weight, torch.zeros_like(weight)

    @torch.no_grad()
    def step(self):
        direction, self.m = self.update(self.m, self.weight.grad)
        self.weight -= SHARED["lr"] * (direction + SHARED["weight_decay"] * self.weight)


def lion_update(m, g):
    return torch.sign(0.9 * m + 0.1 * g), 0.99 * m + 0.01 * g


def muon_update(m, g):
    m = 0.95 * m + g
    x = (g + 0.95 * m).flatten(1).double()
    # Each Newton-Schulz step applies its polynomial to the singular values.
    left, values, right = torch.linalg.svd(x / x.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (0.2 * max(x.shape) ** 0.5 * left * values @ right).reshape(g.shape).float(), m


def adam(weight):
    return torch.optim.AdamW([weight], eps=1e-6, **SHARED)


REFERENCES = {
    "adam": adam,
    "lion": lambda weight: Formula(lion_update, weight),
    "adafactor": lambda weight: torch.optim.Adafactor([weight], **SHARED),
    "muon": lambda weight: Formula(muon_update, weight) if weight.dim() > 1 else adam(weight),
}


def settings(prefix=""):
    return [
        f"--set={prefix}learning_rate={SHARED['lr']}",
        f"--set={prefix}weight_decay={SHARED['weight_decay']}",
    ]


def random_tensors(shapes, seed):
    torch.manual_seed(seed)
    return {name: torch.randn(shape) for name, shape in shapes.items()}


def stepped(ipusim, folder, name, shapes):
    """The weights before and after some steps, and the gradients. Each step resumes with a new gradient."""
    start, gradients = random_tensors(shapes, 0), [random_tensors(shapes, 1 + step) for step in range(STEPS)]
    save_file(start, folder / "w.safetensors")
    for step, gradient in enumerate(gradients):
        save_file(gradient, folder / "g.safetensors")
        files = ["w.safetensors", "--grads=g.safetensors", "--output=w.safetensors", "--save-state=s.npz"]
        resumed = ["--input=s.npz"] if step else []
        ipusim(
            "optimizer",
            *files,
            *resumed,
            "--kind",
            RULES / f"{name}.json",
            "--set=target.tiles=16",
            *settings(),
        )
    return start, load_file(folder / "w.safetensors"), gradients


def followed(reference, name, start, gradients):
    weight = start[name].clone()
    optimizer = reference(weight)
    for gradient in gradients:
        weight.grad = gradient[name].clone()
        optimizer.step()
    return weight


@pytest.mark.parametrize("rule", REFERENCES)
def test_each_example_follows_its_reference(ipusim, tmp_path, rule):
    start, result, gradients = stepped(ipusim, tmp_path, rule, SHAPES)
    for name in SHAPES:
        expected = followed(REFERENCES[rule], name, start, gradients)
        torch.testing.assert_close(result[name], expected, rtol=0, atol=5e-6, msg=f"{name}: {{}}".format)


def test_muon_is_pytorchs_but_for_its_bfloat16(ipusim, tmp_path):
    def muon(weight):
        return torch.optim.Muon([weight], adjust_lr_fn="match_rms_adamw", **SHARED)

    start, result, gradients = stepped(ipusim, tmp_path, "muon", {"tall": (48, 20), "wide": (12, 40)})
    for name in start:
        expected = followed(muon, name, start, gradients)
        assert (result[name] - expected).norm() < 0.02 * (expected - start[name]).norm()


LAYERS = {"w1": (12, 16), "b1": (16,), "w2": (16, 6), "b2": (6,)}


def save_network(path, weights):
    """Two layers, whose output `loss` is the mean of their results' squares."""
    node, value = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    nodes = [
        node("Gemm", ["x", "w1", "b1"], ["h"], "first"),
        node("Tanh", ["h"], ["a"], "tanh"),
        node("Gemm", ["a", "w2", "b2"], ["y"], "second"),
        node("Mul", ["y", "y"], ["squares"], "square"),
        node("ReduceMean", ["squares"], ["loss"], "mean", keepdims=0),
    ]
    stored = [onnx.numpy_helper.from_array(weight.numpy(), name) for name, weight in weights.items()]
    ends = [value("x", onnx.TensorProto.FLOAT, ["batch", 12])], [value("loss", onnx.TensorProto.FLOAT, [])]
    graph = onnx.helper.make_graph(nodes, "network", *ends, stored)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)


@pytest.mark.parametrize("ipus", [1, 2])
@pytest.mark.parametrize("rule", ["lion", "adafactor", "muon"])
def test_a_model_trains_with_a_file(ipusim, tmp_path, rule, ipus):
    micro_batches, batch = 4, 8
    weights = {name: 0.3 * weight for name, weight in random_tensors(LAYERS, 0).items()}
    x = torch.randn(STEPS, micro_batches * batch, 12)
    save_network(tmp_path / "m.onnx", weights)
    save_file({"x": x.reshape(-1, batch, 12)}, tmp_path / "x.safetensors")
    shutil.copy(RULES / f"{rule}.json", tmp_path)
    (tmp_path / "out").mkdir()
    own = {"lion": "beta2=0.99", "adafactor": "eps2=1e-3", "muon": "ns_steps=5"}[rule]
    flags = [f"--steps={STEPS}", f"--micro-batches={micro_batches}", f"--dim=batch={batch}", f"--ipus={ipus}"]
    flags += [f"--train={rule}.json", f"--set=opt.{own}", *settings("opt."), "--set=target.tiles=16"]
    direct, _ = ipusim(
        "model", "m.onnx", *flags, "--input=x.safetensors", "--output=new.safetensors", "--emit=out/p.json"
    )

    optimizers = [REFERENCES[rule](weight.requires_grad_()) for weight in weights.values()]
    for samples in x:
        w1, b1, w2, b2 = weights.values()
        loss = (torch.tanh(samples @ w1 + b1) @ w2 + b2).square().mean()
        for weight, gradient in zip(
            weights.values(), torch.autograd.grad(loss, (w1, b1, w2, b2)), strict=True
        ):
            weight.grad = gradient
        for optimizer in optimizers:
            optimizer.step()
    result = load_file(tmp_path / "new.safetensors")
    torch.testing.assert_close({name: result[name] for name in weights}, weights, rtol=0, atol=2e-5)

    assert json.loads((tmp_path / "out/p.json").read_text())["model"]["train"] == f"../{rule}.json"
    assert ipusim("run", "out/p.json")[0]["cycles"] == direct["cycles"]
    _, stderr = ipusim("model", "m.onnx", *flags, f"--emit={rule}.json", exit_code=2)
    assert "reads as an optimizer" in stderr


def test_a_rule_that_branches_trains_on_one_ipu_and_is_refused_on_two(ipusim, tmp_path):
    rule = package.Rule("every_other")
    is_odd = rule.tensor("is_odd", "bool", [])
    rule.map(is_odd, rule.t % 2 == 1)
    with rule.if_(is_odd):
        rule.map(rule.w, rule.w * 2)
    rule.save(tmp_path / "rule.json")
    weights = random_tensors(LAYERS, 0)
    save_network(tmp_path / "m.onnx", weights)
    save_file({"x": torch.randn(2, 12)}, tmp_path / "x.safetensors")
    flags = ["m.onnx", "--train=rule.json", "--steps=3", "--micro-batches=4", "--input=x.safetensors"]

    ipusim("model", *flags, "--set=target.tiles=16", "--output=new.safetensors")
    assert torch.equal(load_file(tmp_path / "new.safetensors")["w2"], 4 * weights["w2"])
    _, stderr = ipusim("model", *flags, "--ipus=2", exit_code=2)
    assert "on several IPUs an update cannot branch" in stderr and "--> rule.json:" in stderr


def test_the_schema_takes_the_examples_and_refuses_mistakes():
    validator = jsonschema.Draft7Validator(json.loads(command("schema")))
    files = [
        json.loads(re.sub(r"(?m)^ *//.*", "", (RULES / f"{rule}.json").read_text())) for rule in REFERENCES
    ]
    for file in files:
        validator.validate(file)
    for mistake in (
        {"format": 2},
        {"state": {"m": {"shap": []}}},
        {"hyperparameters": {"beta": {"min": 0}}},
        {"update": [{"op": "when", "condition": True, "then": [{"op": "optimizer_step", "optimizer": "o"}]}]},
    ):
        assert not validator.is_valid({**files[0], **mistake})


def test_python_writes_a_rule_that_runs_wherever_a_kind_does(tmp_path, monkeypatch):
    rule = package.Rule("normalized")
    size = rule.hyperparameter("size", 0.5, min=0)
    total = rule.state("total", init=1)
    squares = rule.tensor("squares", "f32", rule.w[..., :1], when=rule.rank > 1)
    rule.group(weights=["frozen"], size=0)
    rule.accumulate("add", total, rule.g)
    with rule.when(rule.rank > 1):
        rule.reduce(squares, total, "square_sum", axes=[-1])
        rule.map(rule.w, rule.w - size * total / np.sqrt(squares))
    with rule.else_():
        rule.scaled_add(rule.w, total, rule.scalar("rate", -size))
    monkeypatch.chdir(tmp_path)
    rule.save("normalized.json")

    weights = {"matrix": np.zeros((1, 2), "f4"), "vector": np.zeros(1, "f4"), "frozen": np.zeros(1, "f4")}
    grads = {name: weight + [2, 3][: weight.size] for name, weight in weights.items()}
    result = package.optimizer(weights, tmp_path / "normalized.json", grads=grads, size=2)
    for name, expected in {"matrix": [[-1.2, -1.6]], "vector": [-6], "frozen": [0]}.items():
        np.testing.assert_allclose(result.outputs[name], expected, rtol=1e-6)

    graph = package.Graph()
    w, g = graph.tensor("w", "f32"), graph.tensor("g", "f32", init=3)
    graph.optimizer_step(graph.optimizer("opt", "normalized.json", [w], [g]))
    graph.output(w)
    (tmp_path / "elsewhere").mkdir()
    graph.save("elsewhere/p.json")
    assert package.run(graph).outputs["w"] == package.run("elsewhere/p.json").outputs["w"] == -2
    with pytest.raises(package.InputError, match="normalized.json"):
        graph.save("normalized.json")
