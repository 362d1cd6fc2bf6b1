"""Programs whose ops are checked against PyTorch, over random mappings."""

import math
import random

import numpy as np
import pytest
import torch

TYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "u32": np.uint32}
TOLERANCE = {"f32": 1e-5, "f16": 4e-3, "i32": 0}
SEEDS = pytest.mark.parametrize("seed", range(4))
FLOATS = pytest.mark.parametrize("ty", ["f32", "f16"])


class Program:
    """A program whose tensors are mapped at random, and some of which are stored transposed."""

    def __init__(self, seed, simulate, folder, tiles=1472):
        self.rng, self.simulate, self.folder = random.Random(seed), simulate, folder
        self.tensors, self.inputs, self.ops, self.expected = {}, {}, [], {}
        self.tiles = tiles
        torch.manual_seed(seed)

    def mapping(self, shape):
        choices = ["linear", "auto", {"tile": self.rng.randrange(8)}]
        if shape:
            grid = {"grid": [self.rng.randint(1, min(extent, 3)) for extent in shape]}
            size = math.prod(shape)
            cuts = sorted({0, size, *(self.rng.randrange(size) for _ in range(4))})
            runs = [[self.rng.randrange(4), *ends] for ends in zip(cuts, cuts[1:], strict=False)]
            grids = [grid, grid] if math.prod(grid["grid"]) <= self.tiles else []
            choices += [*grids, {"intervals": runs}]
        return self.rng.choice(choices)

    def tensor(self, ty, shape, values=None):
        name, flipped = f"t{len(self.tensors)}", len(shape) > 1 and self.rng.random() < 0.3
        stored = list(shape)[::-1] if flipped else list(shape)
        self.tensors[name] = {"type": ty, "shape": stored, "mapping": self.mapping(stored)}
        if values is not None:
            array = values.detach().numpy().astype(TYPES[ty])
            self.inputs[name] = (array.T if flipped else array).copy()
        return f"{name}.T" if flipped else name

    def given(self, ty, values):
        return self.tensor(ty, values.shape, values)

    def result(self, ty, values, view=None):
        """A view that must end with these values."""
        view = view or self.tensor(ty, values.shape)
        self.expected[view] = (values.detach().numpy(), TOLERANCE[ty])
        return view

    def add(self, op, **keys):
        self.ops.append({"op": op, **{key: value for key, value in keys.items() if value is not None}})

    def run(self, *flags):
        """Returns a function that gives a view's final values."""
        np.savez(self.folder / "in.npz", **self.inputs)
        program = {
            "target": {"tiles": self.tiles},
            "tensors": self.tensors,
            "program": self.ops,
            "outputs": list(self.tensors),
        }
        inputs = ["--input", "in.npz"] if self.inputs else []
        _, self.stderr = self.simulate(program, *inputs, "--output", "out.npz", *flags)
        outputs = dict(np.load(self.folder / "out.npz"))
        return lambda view: outputs[view[:-2]].T if view.endswith(".T") else outputs[view]

    def check(self, *flags):
        read = self.run(*flags)
        for view, (values, tolerance) in self.expected.items():
            ops = [op for op in self.ops if view in op.values()]
            np.testing.assert_allclose(read(view), values, tolerance, tolerance, err_msg=str(ops))


def tied(shape):
    """Values with many ties, which either float type holds exactly."""
    return torch.randint(-4, 5, shape) / 4
