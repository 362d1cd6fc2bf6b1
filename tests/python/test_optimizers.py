"""`ipusim optimizer` on real checkpoints, against `torch.optim`."""

from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file

STEPS = 20
NOT_WEIGHTS = (".attn.bias", ".running_mean", ".running_var", ".num_batches_tracked")
SGD = {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.001}
ADAM = {"lr": 0.001, "eps": 1e-6, "weight_decay": 0.1}
L2 = {"lr": 0.001, "eps": 1e-6, "weight_decay": 0.001}

# A kind, the optimizer that it should match, the settings that they share, and those that only it needs.
CASES = [
    ("sgd0", torch.optim.SGD, {"lr": 0.01, "weight_decay": 0.1}, []),
    ("sgd1", torch.optim.SGD, SGD, []),
    ("sgd1", torch.optim.SGD, SGD, ["accumulation_steps=2", "accumulation=mean", "velocity_scaling=4"]),
    ("sgd2", torch.optim.SGD, {**SGD, "nesterov": True}, []),
    ("adam", torch.optim.AdamW, ADAM, []),
    ("adam", torch.optim.Adam, L2, ["weight_decay_mode=l2", "merge_updates=true"]),
    # PyTorch's Adamax has `eps` in another place, so it is made too small to matter.
    ("adamax", torch.optim.Adamax, {**L2, "eps": 1e-12}, ["weight_decay_mode=l2"]),
    ("adagrad", torch.optim.Adagrad, L2, ["weight_decay_mode=l2"]),
    ("rmsprop", torch.optim.RMSprop, {**L2, "momentum": 0.5}, ["weight_decay_mode=l2"]),
    ("centered_rmsprop", partial(torch.optim.RMSprop, centered=True), L2, ["weight_decay_mode=l2"]),
    (
        "adadelta",
        partial(torch.optim.Adadelta, rho=0.9),
        {**L2, "lr": 1},
        ["weight_decay_mode=l2", "alpha=0.9"],
    ),
]


def weights_and_gradients(path, folder):
    """Gradients stay clear of 0, where the adaptive kinds turn a rounding error into a whole step."""
    tensors = load_file(path)
    weights = {name: w for name, w in tensors.items() if not name.endswith(NOT_WEIGHTS)}
    torch.manual_seed(0)
    gradients = {name: torch.empty_like(w).uniform_(0.005, 0.05).copysign(w) for name, w in weights.items()}
    save_file(gradients, folder / "grads.safetensors")
    return weights, gradients


def flags(shared, own):
    settings = [f"{'learning_rate' if key == 'lr' else key}={value}" for key, value in shared.items()]
    return [word for setting in settings + own for word in ("--set", setting)]


def assert_follows(result, reference, path, weights, gradients, steps):
    stored = load_file(path)
    assert result.keys() == stored.keys()
    assert all(torch.equal(result[name], stored[name]) for name in stored.keys() - weights.keys())
    for name, start in weights.items():
        expected = start.clone()
        expected.grad = gradients[name]
        optimizer = reference([expected])
        for _ in range(steps):
            optimizer.step()
        # A ten-thousandth of how far the weights moved, beyond their own rounding.
        moved = (expected - start).abs().mean().item()
        torch.testing.assert_close(
            result[name], expected, rtol=5e-6, atol=1e-4 * moved, msg=f"{name}: {{}}".format
        )


@pytest.fixture(scope="module")
def resnet(checkpoint, tmp_path_factory):
    path, folder = checkpoint("timm/resnet18.a1_in1k"), tmp_path_factory.mktemp("resnet")
    return [path, "--grads", folder / "grads.safetensors"], *weights_and_gradients(path, folder)


@pytest.mark.parametrize(("kind", "reference", "shared", "own"), CASES, ids=[case[0] for case in CASES])
def test_each_kind_matches_pytorch_on_resnet18(ipusim, tmp_path, resnet, kind, reference, shared, own):
    files, weights, gradients = resnet
    ipusim(
        "optimizer",
        *files,
        "--kind",
        kind,
        f"--steps={STEPS}",
        *flags(shared, own),
        "--output=new.safetensors",
    )
    result = load_file(tmp_path / "new.safetensors")
    assert_follows(result, partial(reference, **shared), files[0], weights, gradients, STEPS)


def test_distilgpt2_needs_its_adam_state_off_the_chip(ipusim, tmp_path, checkpoint):
    path = checkpoint("distilbert/distilgpt2")
    command = ["optimizer", path, "--kind=adam", *flags(ADAM, [])]
    failure, stderr = ipusim(*command, exit_code=3)
    assert failure["error"]["kind"] == "does_not_fit"
    assert "opt.m.transformer.wte.weight" in failure["memory"]["fullest"]["by_tensor"]
    for advice in "--type f16 --set state_type=f16", "--set state_location=remote":
        assert advice in failure["memory"]["suggestions"] and advice in stderr

    weights, gradients = weights_and_gradients(path, tmp_path)
    files = ["--grads=grads.safetensors", "--output=new.safetensors"]
    summary, _ = ipusim(*command, "--set=state_location=remote", "--steps=2", *files)
    streamed = sum(step["bytes"] for step in summary["steps"] if step["kind"] == "host")
    steps, directions, moments = 2, 2, 2
    assert streamed == steps * directions * moments * sum(w.nbytes for w in weights.values())
    result = load_file(tmp_path / "new.safetensors")
    assert_follows(result, partial(torch.optim.AdamW, **ADAM), path, weights, gradients, steps)
