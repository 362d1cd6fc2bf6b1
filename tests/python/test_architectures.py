"""Six architectures through both of PyTorch's exporters, in inference and for a step of training."""

import copy
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, fresh
from conftest import command
from onnx_models import SMALL_CHIP

import ipusim
from ipusim._export import export


class Scores(torch.nn.Module):
    """The older exporter takes only tensors, in order."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names
        model.config.use_cache = False

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


def through_torchscript(model, example, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Scores(model, list(example)).eval(),
            tuple(example.values()),
            path,
            dynamo=False,
            opset_version=14,
            input_names=list(example),
            output_names=["logits"],
            dynamic_axes={name: {0: "batch"} for name in example},
        )


@pytest.fixture(scope="module", params=ARCHITECTURES)
def case(request, tmp_path_factory):
    model, example = fresh(request.param)
    folder = tmp_path_factory.mktemp(request.param)
    # Tracing leaves tensors in place of some of Swin's numbers.
    through_torchscript(copy.deepcopy(model.eval()), example, folder / "torchscript.onnx")
    export(model, example, trains=True).save(folder / "dynamo.onnx")
    scores = model(**example).logits
    labels = torch.randint(scores.shape[-1], scores.shape[:-1])
    loss = torch.nn.functional.cross_entropy(scores.flatten(0, -2), labels.flatten())
    loss.backward()
    return SimpleNamespace(
        model=model, example=example, folder=folder, scores=scores.detach(), labels=labels, loss=loss.item()
    )


@pytest.mark.parametrize(("type", "tolerance"), [("f32", 1e-4), ("f16", 2e-2)])
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_inference_matches(case, exporter, type, tolerance):
    result = ipusim.model(case.folder / f"{exporter}.onnx", inputs=case.example, type=type, params=SMALL_CHIP)
    np.testing.assert_allclose(
        result.outputs["logits"], case.scores, atol=tolerance * case.scores.abs().max().item()
    )
    assert not [warning for warning in result.warnings if "overflow" in warning["message"]]


@pytest.mark.parametrize(
    ("settings", "tolerance"), [({}, 1e-3), ({"recompute": True}, 1e-3), ({"type": "f16"}, 0.1)], ids=str
)
def test_a_step_matches(case, settings, tolerance):
    rate = 16
    new = ipusim.model(
        case.folder / "dynamo.onnx",
        inputs={**case.example, "labels": case.labels},
        train="sgd0",
        loss="cross_entropy",
        learning_rate=rate,
        params=SMALL_CHIP,
        **settings,
    ).outputs
    assert new.pop("loss") == pytest.approx(case.loss, rel=tolerance / 10)
    trained = {name: weight for name, weight in case.model.named_parameters() if weight.grad is not None}
    assert new.keys() == trained.keys()
    for name, weight in trained.items():
        gradient = (weight.detach().numpy() - new[name]) / rate
        np.testing.assert_allclose(
            gradient, weight.grad, atol=tolerance * (weight.grad.abs().max().item() + 1e-3), err_msg=name
        )


@pytest.mark.parametrize("type", ["f32", "f16"])
def test_a_step_has_the_same_bytes_tile_by_tile(case, tmp_path, type):
    np.savez(tmp_path / "batch.npz", **case.example, labels=case.labels)
    step = [
        "model",
        case.folder / "dynamo.onnx",
        "--train",
        "adam",
        "--loss",
        "cross_entropy",
        "--type",
        type,
    ]
    step += ["--input", "batch.npz", "--set", "target.tiles=64", "--set", "float.stochastic_rounding=true"]
    command(*step, "--output", "arrays.safetensors", cwd=tmp_path)
    command(*step, "--output", "tiles.safetensors", "--tile-by-tile", cwd=tmp_path)
    assert (tmp_path / "arrays.safetensors").read_bytes() == (tmp_path / "tiles.safetensors").read_bytes()
