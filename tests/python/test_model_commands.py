"""The model that ships: it learns, and it works wherever a program does."""

import csv
import json
import re
import runpy
import shutil
import subprocess
import zlib

import numpy as np
import onnx
import pytest
import torch
from conftest import BINARY, ROOT, command

MODELS = ROOT / "examples/models"
TRAINING = ["--dim=batch=4", "--train=adam", "--loss=cross_entropy", "--recompute", "--set=target.tiles=32"]


@pytest.fixture(autouse=True)
def copy_of_the_model(tmp_path):
    shutil.copy(MODELS / "digits.onnx", tmp_path)


def test_the_example_learns_along_pytorchs_curve():
    example, module = (
        runpy.run_path(ROOT / "examples/train_digits.py"),
        runpy.run_path(MODELS / "make_digits.py")["Digits"](),
    )
    stored = {
        tensor.name: onnx.numpy_helper.to_array(tensor)
        for tensor in onnx.load(MODELS / "digits.onnx").graph.initializer
    }
    module.load_state_dict({name: torch.tensor(stored[name]) for name in module.state_dict()})
    optimizer = torch.optim.SGD(module.parameters(), example["LEARNING_RATE"], example["MOMENTUM"])
    (batches, unseen), losses = example["load"](), []
    for images, labels in zip(*map(torch.tensor, batches.values()), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    trained = example["train"](batches)
    np.testing.assert_allclose(trained.outputs["loss"], losses, rtol=1e-3, atol=1e-4)
    assert example["accuracy"](trained, unseen) > 0.93


def test_an_emitted_model_is_run_swept_checked_explained_and_compared(ipusim, tmp_path):
    summary, _ = ipusim("model", "digits.onnx", *TRAINING, "--emit=p.json")
    assert ipusim("run", "p.json")[0]["cycles"] == summary["cycles"]

    swept = command("sweep", "p.json", "--vary=dim.batch=4,8", cwd=tmp_path)
    assert swept == command("model", "digits.onnx", *TRAINING, "--vary=dim.batch=4,8", cwd=tmp_path)
    same, larger = csv.DictReader(swept.splitlines())
    assert int(same["total_cycles"]) == summary["cycles"]["total"]
    assert float(larger["samples_per_second"]) > float(same["samples_per_second"])

    step = "backward/blocks.1/conv/conv_weights_grad"
    assert step in command("explain", "p.json", step, cwd=tmp_path)

    command("check", "p.json", "--bless", cwd=tmp_path)
    command("check", "p.json", cwd=tmp_path)
    program = tmp_path / "p.json"
    program.write_text(program.read_text().replace('"adam"', '"lamb"'))
    assert subprocess.run([BINARY, "check", program], capture_output=True).returncode == 1

    for name, flags in ("a.json", []), ("b.json", ["--set=model.type=f16"]):
        (tmp_path / name).write_text(json.dumps(ipusim("run", "p.json", *flags)[0]))
    assert "blocks" in command("diff", "a.json", "b.json", cwd=tmp_path)


def unpacked(trace):
    """Each of its packets is a zlib stream, after two keys that each have a length."""
    parts = []
    while trace:
        stream = zlib.decompressobj()
        parts.append(stream.decompress(re.sub(rb"^([\x80-\xff]*[\x00-\x7f]){4}", b"", trace)))
        trace = stream.unused_data
    return b"".join(parts)


def test_steps_are_named_by_module_and_pass_in_every_view(ipusim, tmp_path):
    summary, _ = ipusim(
        "model", "digits.onnx", *TRAINING, "--micro-batches=2", "--trace=t.pftrace", "--report=r.html"
    )
    names = " ".join(step["name"] for step in summary["steps"]).encode()
    for view in names, unpacked((tmp_path / "t.pftrace").read_bytes()):
        for word in b"forward", b"recomputed", b"backward", b"update", b"blocks.0", b"blocks.1":
            assert word in view
    assert "recomputed/blocks.1/conv" in (tmp_path / "r.html").read_text()
    kinds = summary["memory"]["fullest"]["by_kind"]
    assert all(kinds[kind] > 0 for kind in ["weights", "gradients", "optimizer_state", "activations"]), kinds


def test_a_model_that_does_not_fit_names_changes_that_do(ipusim):
    flags = [
        "model",
        "digits.onnx",
        "--dim=batch=1024",
        "--train=adam",
        "--loss=cross_entropy",
        "--set=target.tiles=8",
    ]
    suggestions = ipusim(*flags, exit_code=3)[0]["memory"]["suggestions"]
    assert suggestions and all("samples a second" in suggestion for suggestion in suggestions)
    assert ipusim(*flags, *suggestions[0].split("`")[1].split())[0]["fits"]


def test_saved_files_resume_to_the_same_bits(ipusim, tmp_path):
    with np.load(MODELS / "digits.npz") as digits:
        np.savez(
            tmp_path / "data.npz",
            images=digits["images"][:4].astype("f"),
            labels=digits["labels"][:4].astype("i"),
        )
    flags = ["model", "digits.onnx", *TRAINING, "--input=data.npz"]
    ipusim(*flags, "--steps=3", "--output=whole.npz")
    ipusim(*flags, "--output=first.npz", "--save-state=state.npz")
    ipusim(*flags, "--steps=2", "--input=first.npz", "--input=state.npz", "--output=resumed.npz")
    with np.load(tmp_path / "whole.npz") as whole, np.load(tmp_path / "resumed.npz") as resumed:
        assert all(np.array_equal(whole[name][-len(resumed[name]) :], resumed[name]) for name in whole)


def test_values_that_cannot_be_had_are_refused(ipusim):
    _, printed = ipusim("model", "digits.onnx", "--dim=batch=1", "--output=o.npz", exit_code=2)
    assert "`images`" in printed
