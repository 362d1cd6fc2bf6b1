"""NumPy's arrays and PyTorch's tensors, on their way in and out.

NumPy is imported only where it is used, so that the command starts without it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _values
from ._errors import InputError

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


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_numpy(name: str, value: Any) -> NDArray[Any]:
    import numpy

    try:
        if not _is_torch(value):
            return numpy.asarray(value)
        # NumPy lacks the narrow floats, all of which `f32` holds exactly.
        is_foreign = value.is_floating_point() and type_name(value.dtype) not in _NUMPY_TYPES
        return (value.float() if is_foreign else value).to_dense().numpy(force=True)
    except (TypeError, ValueError, RuntimeError) as cause:
        raise InputError(f"`{name}` cannot be made an array: {cause}") from None


def held(name: str, value: Any, with_values: bool = True) -> Held:
    if _is_torch(value) and (value.is_meta or not with_values):
        own = type_name(value.dtype)
        return name, "f32" if value.is_floating_point() and own != "f16" else own, tuple(value.shape), None
    array = to_numpy(name, value)
    if not with_values:
        return name, type_name(array.dtype), array.shape, None
    little = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("<"))
    return name, type_name(array.dtype), array.shape, little.tobytes()


def by_name(argument: str, tensors: Any) -> Mapping[str, Any]:
    """A dict of arrays, or the `state_dict` of a module."""
    return _values.mapping(argument, tensors.state_dict() if hasattr(tensors, "state_dict") else tensors)


def checkpoint_source(checkpoint: Any, with_values: bool) -> Source:
    """A list of whole numbers is a shape. What is not floating-point is skipped, so its values are not needed."""
    if is_path(checkpoint):
        return os.path.abspath(checkpoint)

    def describe(name: str, value: Any) -> Held:
        if isinstance(value, list | tuple) and all(isinstance(extent, int) for extent in value):
            return name, "f32", [_values.count(name, extent) for extent in value], None
        return held(name, value, with_values and not (_is_torch(value) and not value.is_floating_point()))

    arrays = [describe(name, value) for name, value in by_name("checkpoint", checkpoint).items()]
    hollow = [name for name, own, _, elements in arrays if elements is None and own.startswith("f")]
    if hollow and any(elements is not None and own.startswith(("f", "bf")) for _, own, _, elements in arrays):
        raise InputError(
            f"`{hollow[0]}` has only a shape, unlike other weights: give values, or `timing_only=True`"
        )
    return "checkpoint", arrays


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
    return [*files, (None, (argument, arrays))]


def received(arrays: Iterable[tuple[str, str, list[int], bytearray]]) -> dict[str, NDArray[Any]]:
    import numpy

    return {
        name: numpy.frombuffer(elements, _NUMPY_TYPES.get(own, own)).reshape(shape)
        for name, own, shape, elements in arrays
    }
