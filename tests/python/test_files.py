"""Tensor files against NumPy and safetensors themselves, and the schema against a real validator."""

import json
import re
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from conftest import BINARY

ROOT = Path(__file__).parents[2]
TYPES = {
    "f32": "f4",
    "f16": "f2",
    "i32": "i4",
    "u32": "u4",
    "i16": "i2",
    "u16": "u2",
    "i8": "i1",
    "u8": "u1",
    "bool": "?",
}


def pass_through(folder, tensors, source, output="out.npz"):
    """Runs a program that only outputs its inputs."""
    declared = {name: {"type": type, "shape": shape} for name, (type, shape) in tensors.items()}
    program = {"format": 1, "tensors": declared, "program": [], "outputs": list(tensors)}
    (folder / "p.json").write_text(json.dumps(program))
    subprocess.run([BINARY, "run", "p.json", "--input", source, "--output", output], cwd=folder, check=True)
    return (
        dict(np.load(folder / output))
        if output.endswith(".npz")
        else safetensors.numpy.load_file(folder / output)
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("output", ["out.npz", "out.safetensors"])
def test_every_type_and_shape_makes_the_round_trip(tmp_path, save, output):
    random = np.random.default_rng(1)
    shapes = [(), (0, 3), (5,), (3, 41, 101)]
    tensors = {f"{type}/é.{len(shape)}": (type, shape) for type in TYPES for shape in shapes}
    arrays = {
        name: random.integers(0, 100, shape).astype(TYPES[type]) for name, (type, shape) in tensors.items()
    }
    save(tmp_path / "in.npz", **arrays)
    got = pass_through(tmp_path, tensors, "in.npz", output)
    assert got.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(got[name], array, strict=True)


@pytest.mark.parametrize("stored", ["<f8", ">f8", ">f4", "<f4", ">f2", "<i8", ">i2"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("type", ["f32", "f16"])
def test_conversion_rounds_as_numpy_does(tmp_path, stored, order, type):
    array = np.random.default_rng(2).normal(0, 300, (31, 17, 59)).astype(stored, order=order)
    np.save(tmp_path / "x.npy", array)
    got = pass_through(tmp_path, {"x": (type, array.shape)}, "x=x.npy")
    np.testing.assert_array_equal(got["x"], array.astype(TYPES[type]))


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_value_of_the_narrow_floats(tmp_path, stored):
    bits = {1: torch.uint8, 2: torch.int16}[stored.itemsize]
    tensor = torch.arange(256**stored.itemsize).to(bits).view(stored)
    safetensors.torch.save_file({"x": tensor}, tmp_path / "x.safetensors", metadata={"format": "pt"})
    got = pass_through(tmp_path, {"x": ("f32", list(tensor.shape))}, "x.safetensors")
    np.testing.assert_array_equal(got["x"], tensor.float().numpy())


def test_the_schema_takes_the_examples_and_refuses_mistakes():
    schema = json.loads(subprocess.run([BINARY, "schema"], check=True, capture_output=True).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    strings_or_comments = re.compile(r'("(?:\\.|[^"\\])*")|//.*')
    files = [
        json.loads(strings_or_comments.sub(r"\1", path.read_text())) for path in ROOT.glob("examples/*.json")
    ]
    programs = [file for file in files if "program" in file]
    assert len(programs) > 10
    for program in programs:
        validator.validate(program)
    for op in (
        {"op": "fil"},
        {"op": "fill", "dst": "x"},
        {"op": "sync", "x": 1},
        {"op": "repeat", "count": "n", "body": []},
    ):
        assert not validator.is_valid({"format": 1, "program": [{"op": "sequence", "body": [op]}]})
