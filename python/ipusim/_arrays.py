"""NumPy's arrays and PyTorch's tensors, on their way in and out.

NumPy is imported only where it is used, so that the command starts without it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _values
from ._errors import InputError, LimitError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Held: TypeAlias = tuple[str, str, Sequence[int], bytes | None]
"""A name, a type, a shape, and the elements unless only the shape is known."""

Source: TypeAlias = str | tuple[str, list[Held]]
"""A file's path, or what errors call some arrays and those arrays."""

_NUMPY_TYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_OWN_TYPES = {numpy: own for own, numpy in _NUMPY_TYPES.items()} | {"bfloat16": "bf16"}


def type_name(dtype: Any) -> str:
    """Our name for a type of ours, of NumPy's or of PyTorch's."""
    name = str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _OWN_TYPES.get(name, name)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def files_among(*arguments: Any) -> list[str]:
    """The files and folders that these arguments name, themselves or as the values of a dict."""
    values = [
        value for each in arguments for value in (each.values() if isinstance(each, Mapping) else [each])
    ]
    return [os.path.abspath(value) for value in values if is_path(value) and os.path.exists(value)]


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def to_numpy(name: str, value: Any) -> NDArray[Any]:
    import numpy

    try:
        if not is_torch(value):
            return numpy.asarray(value)
        # NumPy lacks the narrow floats, all of which `f32` holds exactly.
        is_foreign = value.is_floating_point() and type_name(value.dtype) not in _NUMPY_TYPES
        return (value.float() if is_foreign else value).to_dense().numpy(force=True)
    except (TypeError, ValueError, RuntimeError) as cause:
        raise InputError(f"`{name}` cannot be made an array: {cause}") from None


def held(name: str, value: Any, with_values: bool = True) -> Held:
    if is_torch(value) and (value.is_meta or not with_values):
        own = type_name(value.dtype)
        return name, "f32" if value.is_floating_point() and own != "f16" else own, tuple(value.shape), None
    if is_torch(value) and type_name(value.dtype) == "bf16":
        bits = to_numpy(name, value.to_dense().view(sys.modules["torch"].int16))
        return name, "bf16", bits.shape, bits.tobytes()
    array = to_numpy(name, value)
    # Text and times go by NumPy's own codes, as they do in its files.
    own = array.dtype.str if array.dtype.kind in "USMm" else type_name(array.dtype)
    if not with_values:
        return name, own, array.shape, None
    little = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("<"))
    return name, own, array.shape, little.tobytes()


def by_name(argument: str, tensors: Any) -> dict[str, Any]:
    """A dict of arrays, or a module's `state_dict`. The keys of nested dicts are joined with dots."""
    flat: dict[str, Any] = {}

    def add(prefix: str, tree: Any) -> None:
        if is_module(tree):
            # Parameters then keep their `requires_grad`.
            tree = tree.state_dict(keep_vars=True)
        elif hasattr(tree, "state_dict"):
            tree = tree.state_dict()
        for key, value in _values.mapping(argument, tree).items():
            name = prefix + key
            if isinstance(value, Mapping) or hasattr(value, "state_dict"):
                add(f"{name}.", value)
            elif name in flat:
                raise InputError(f"`{argument}` has two tensors called `{name}`: rename one of them")
            else:
                flat[name] = value

    try:
        add("", tensors)
    except RecursionError:
        raise LimitError(f"the dicts of `{argument}` are nested too deeply") from None
    return flat


def gradients_source(grads: Any) -> Source:
    if is_path(grads):
        return os.path.abspath(grads)
    return "grads", [
        held(name, value) for name, value in by_name("grads", grads).items() if value is not None
    ]


def input_sources(inputs: Any, argument: str = "inputs") -> list[tuple[str | None, Source]]:
    """Each source, with the tensor that it is for unless it has its own names."""
    if is_path(inputs):
        return [(None, os.path.abspath(inputs))]
    files: list[tuple[str | None, Source]] = []
    arrays = []
    for name, value in by_name(argument, inputs).items():
        if is_path(value):
            files.append((name, os.path.abspath(value)))
        else:
            arrays.append(held(name, value))
    return [*files, (None, (argument, arrays))] if arrays else files


def received(arrays: Iterable[tuple[str, str, list[int], bytearray]]) -> dict[str, NDArray[Any]]:
    import numpy

    return {
        name: numpy.frombuffer(elements, _NUMPY_TYPES.get(own, own)).reshape(shape)
        for name, own, shape, elements in arrays
    }
