"""The examples that train, against PyTorch's own forward and backward passes."""

import json
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL_BERT = ["--set=batch=2", "--set=sequence=6", "--set=heads=3", "--set=head=8"]


def example(name):
    return json.loads(re.sub(r"(?m)^\s*//.*$", "", (EXAMPLES / f"{name}.json").read_text()))


@pytest.fixture
def tensors(simulate, tmp_path):
    """The final values of some of a program's tensors."""

    def run(program, names, *flags):
        simulate({**program, "outputs": list(names)}, *flags, "--output=out.safetensors")
        return {name: value.clone() for name, value in load_file(tmp_path / "out.safetensors").items()}

    return run


def test_the_first_example_follows_adam(tensors):
    start = tensors(example("train"), ["x", "wanted", "first_loss", "loss"])
    layer = torch.nn.Linear(128, 64)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.02, eps=1e-6)
    for _ in range(40):
        optimizer.zero_grad()
        loss = (layer(start["x"]) - start["wanted"]).square().sum()
        (loss / 2 / 256).backward()
        optimizer.step()
    assert start["loss"].item() == pytest.approx(loss.item(), rel=1e-3)
    assert start["loss"] < start["first_loss"] / 50


def test_half_precision_stalls_unless_it_rounds_stochastically(tensors):
    program, names = example("stochastic_rounding"), ["first_loss", "loss"]
    nearest = tensors(program, names)
    stochastic = tensors(program, names, "--set=float.stochastic_rounding=true")
    assert nearest["loss"] == nearest["first_loss"] > 10
    assert stochastic["loss"] < stochastic["first_loss"] / 1000


def test_the_network_learns_to_add_along_pytorchs_loss_curve(tensors):
    program, names = example("network"), ["table", "w1", "w2"]
    start = tensors({**program, "program": []}, ["questions", *names])
    end = tensors(program, ["losses", *names])

    def logits(weights, pairs):
        return (weights["table"][pairs].flatten(1) @ weights["w1"]).relu() @ weights["w2"]

    optimizer = torch.optim.SGD(
        [start[name].requires_grad_() for name in names], 0.1, 0.9, weight_decay=0.0001
    )
    losses = []
    for number, pairs in enumerate(start["questions"].long()):
        loss = functional.cross_entropy(logits(start, pairs), pairs.sum(1) % 11)
        (loss / 2).backward()
        losses.append(loss.item())
        if number % 2:
            optimizer.step()
            optimizer.zero_grad()
    # A unit that is within rounding of ReLU's corner can fall either way, which later steps magnify.
    torch.testing.assert_close(end["losses"][:50], torch.tensor(losses[:50]), rtol=1e-4, atol=0)
    torch.testing.assert_close(end["losses"], torch.tensor(losses), rtol=0.02, atol=0)
    every_pair = torch.cartesian_prod(torch.arange(11), torch.arange(11))
    assert torch.equal(logits(end, every_pair).argmax(1), every_pair.sum(1) % 11)


def pytorch_layer(values):
    """PyTorch's own encoder layer, and its parameters by the example's names."""
    layer = torch.nn.TransformerEncoderLayer(24, 3, 96, dropout=0, activation="gelu", batch_first=True)
    parameters = {"w_qkv": layer.self_attn.in_proj_weight, "b_qkv": layer.self_attn.in_proj_bias}
    for name, linear in ("out", layer.self_attn.out_proj), ("up", layer.linear1), ("down", layer.linear2):
        parameters |= {f"w_{name}": linear.weight, f"b_{name}": linear.bias}
    for number, norm in (1, layer.norm1), (2, layer.norm2):
        parameters |= {f"gain{number}": norm.weight, f"b_norm{number}": norm.bias}
    for name, parameter in parameters.items():
        parameter.data = values[name].float().t().contiguous()
    return layer, parameters


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
def test_the_bert_layer_has_pytorchs_gradients(tensors, dtype, tolerance):
    program, flags = example("bert_layer"), [*SMALL_BERT, f"--set=type={dtype}"]
    weights, grads = (program["optimizers"]["opt"][key] for key in ("weights", "grads"))
    for seed, name in enumerate(weights):
        program["tensors"][name]["init"] = {"normal": {"std": 0.3, "seed": 10 + seed}}
    start = tensors({**program, "program": []}, ["x", "wanted", *weights], *flags)
    end = tensors(program, ["loss", "d", *grads], *flags)

    layer, parameters = pytorch_layer(start)
    x = start["x"].float().requires_grad_()
    loss = (layer(x.view(2, 6, 24)).flatten(0, 1) - start["wanted"]).square().sum()
    (loss / 2).backward()
    expected = {"loss": loss.detach(), "d": x.grad} | {
        f"d_{name}": p.grad.t() for name, p in parameters.items()
    }
    assert expected.keys() == end.keys()
    for name, value in expected.items():
        assert (end[name] - value).norm() < tolerance * value.norm(), name


def test_the_bert_layer_fits_and_replicas_add_only_the_reduction(ipusim):
    cases = example("bert_layer")["checks"].values()
    counts = [case.get("set", {}).get("replicas", 1) for case in cases]
    assert counts == [1, 4, 16]
    one, four, sixteen = (
        ipusim("run", EXAMPLES / "bert_layer.json", f"--set=replicas={count}", "--timing-only")[0]
        for count in counts
    )
    assert 0 == one["cycles"]["link"] < four["cycles"]["link"] < sixteen["cycles"]["link"]
    assert sixteen["cycles"]["compute"] == pytest.approx(one["cycles"]["compute"], rel=0.05)


def test_the_full_bert_layer_lowers_its_loss(tensors):
    first, third = (tensors(example("bert_layer"), ["loss"], f"--set=steps={steps}") for steps in (1, 3))
    assert third["loss"] < 0.99 * first["loss"]
