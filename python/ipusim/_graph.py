"""The builder of programs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _arrays, _native
from ._control import View, Whole, placed
from ._conv import Convolutions
from ._errors import InputError
from ._expr import ATOM, Expr, Param, Tensor
from ._layers import Layers
from ._listing import Listing, Placed, listing
from ._losses import Losses
from ._ops import Word
from ._pooling import Pooling
from ._random import Random
from ._scans import Scans
from ._values import FilePath, declare, frozen, is_target_file, with_kinds_from


class Graph(Convolutions, Layers, Losses, Pooling, Random, Scans):
    """A program under construction: declare tensors, call a method for each op, and pass it to `ipusim.run`.

    Loops and branches are `with` blocks. It builds a program file, so it can be saved, swept and pickled.
    Its ops are checked when it is run, and an error names the line of Python that added the op.
    """

    def __init__(
        self,
        *,
        target: str | Mapping[str, Any] | None = None,
        replicas: Whole | None = None,
        stochastic_rounding: bool | None = None,
        half_overflow: str | None = None,
    ) -> None:
        super().__init__()
        rounding = placed({"stochastic_rounding": stochastic_rounding, "half_overflow": half_overflow})
        self._heading = placed({"target": target, "replicas": replicas, "float": rounding or None})
        self._params: dict[str, Any] = {}
        self._tensors: dict[str, Placed] = {}
        self._optimizers: dict[str, Placed] = {}
        self._outputs: list[str] = []
        # Arrays go to the simulator as inputs, which is far quicker than as text.
        self._arrays: dict[str, Any] = {}

    def param(self, name: str, default: float | str | Expr) -> Param:
        """Declares a parameter, which `params` overrides and a sweep varies."""
        if not name.isidentifier():
            raise InputError(f"a parameter's name must be an identifier, not {name!r}")
        declare(self._params, "a parameter", name, frozen(default))
        return Param(name, ATOM)

    def tensor(
        self,
        name: str,
        type: Any,
        shape: Sequence[Whole] | Whole | None = None,
        *,
        init: Any = None,
        mapping: Word | Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Declares a tensor.

        `type` is a name such as `f32`, or a type of NumPy's or PyTorch's. `init` and `mapping` are as in a
        program file. `init` may also be an array, whose shape is then the default.
        """
        array = None
        if getattr(init, "shape", None) == ():
            init = _arrays.to_numpy(name, init).item()
        elif hasattr(init, "shape"):
            array, init = _arrays.to_numpy(name, init).copy(), None
            shape = array.shape if shape is None else shape
        declare(self._tensors, "a tensor", name, placed({**_described(type, shape, mapping), "init": init}))
        if array is not None:
            self._arrays[name] = array
        return Tensor(name)

    def argument(
        self,
        name: str,
        type: Any,
        shape: Sequence[Whole] | Whole | None = None,
        *,
        mapping: Word | Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Inside a `function`, declares a tensor that each `call` gives it. It is mapped `auto` by default."""
        declare(self._open_arguments(), "an argument", name, placed(_described(type, shape, mapping)))
        return Tensor(name)

    def optimizer(
        self,
        name: str,
        kind: Word | FilePath,
        weights: Sequence[View],
        grads: Sequence[View],
        **hyperparameters: Any,
    ) -> str:
        """Declares an optimizer, and returns its name for `optimizer_step`.

        `kind` is a built-in kind or an optimizer file. `groups` is a hyperparameter here.
        """
        fields = {"kind": kind, "weights": weights, "grads": grads, **hyperparameters}
        declare(self._optimizers, "an optimizer", name, placed(fields))
        return name

    def output(self, *tensors: View) -> None:
        """Makes the final values of these tensors part of the result."""
        for tensor in tensors:
            if isinstance(tensor, Tensor) and tensor._view:
                raise InputError(f"`{tensor}` is a view, and an output is a whole tensor: copy it into one")
            self._outputs.append(tensor.name if isinstance(tensor, Tensor) else tensor)

    def to_dict(self) -> dict[str, Any]:
        """The program file's content."""
        return frozen(self._file(self._arrays))

    def save(self, path: FilePath) -> None:
        """Writes the program file, which the command can run."""
        file, sources = self._file(self._arrays), []
        if is_target_file(file.get("target")):
            # The graph's path starts at the current folder, and the file's will start at its own.
            sources.append(os.path.realpath(file["target"]))
            folder = os.path.realpath(os.path.dirname(path))
            file["target"] = os.path.join(os.curdir, os.path.relpath(sources[0], folder))
        if self._optimizers:
            file["optimizers"] = {
                name: with_kinds_from(os.path.dirname(path), optimizer, sources)
                for name, optimizer in self._optimizers.items()
            }
        _native.write_program(path, listing(file).text, sources)

    def __repr__(self) -> str:
        return f"<ipusim.Graph of {len(self._tensors)} tensors and {len(self._program)} outermost ops>"

    def _listing(self) -> Listing:
        return listing(self._file({}))

    def _listed(self, name: str, array: Any) -> Any:
        """Nested lists are held to the tensor's shape when the file is run, as the array itself would be."""
        shape = self._tensors[name]["shape"]
        if shape == list(array.shape) or array.size == 1:
            return array.ravel()
        if all(isinstance(extent, int | float) for extent in shape) or len(shape) != array.ndim:
            raise InputError(f"the `init` of `{name}` has the shape {list(array.shape)}, but it has {shape}")
        return array

    def _file(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        self._check_blocks()
        filled = {
            name: {**self._tensors[name], "init": self._listed(name, array)} for name, array in arrays.items()
        }
        parts = {
            "params": self._params,
            "tensors": {**self._tensors, **filled},
            "optimizers": self._optimizers,
            "functions": {
                name: {"arguments": self._arguments[name], "body": body} if self._arguments[name] else body
                for name, body in self._functions.items()
            },
        }
        given = {key: part for key, part in parts.items() if part}
        return {"format": 1, **self._heading, **given, "program": self._program, "outputs": self._outputs}


def _described(type: Any, shape: Any, mapping: Any) -> dict[str, Any]:
    return {
        "type": type if isinstance(type, str | Expr) else _arrays.type_name(type),
        "shape": shape if shape is None or isinstance(frozen(shape), list) else [shape],
        "mapping": mapping,
    }
