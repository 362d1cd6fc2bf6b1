"""A checkpoint that is given in Python, and what PyTorch knows about its tensors."""

import numbers
import os
import sys
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _arrays, _values
from ._arrays import Held, Source
from ._errors import InputError


@dataclass(frozen=True)
class Roles:
    frozen: list[str] = field(default_factory=list)
    """Parameters that need no gradient."""
    buffers: list[str] = field(default_factory=list)
    """A module's tensors that are not parameters."""
    trained: list[str] = field(default_factory=list)
    tied: dict[str, int] = field(default_factory=dict)
    """A number for each tensor that has several names, under each of those names."""


def read(checkpoint: Any, with_values: bool) -> tuple[Source, Roles]:
    if _arrays.is_path(checkpoint):
        return os.path.abspath(checkpoint), Roles()
    tensors = _arrays.by_name("checkpoint", checkpoint)
    arrays = [_describe(name, value, with_values) for name, value in tensors.items()]
    floats = [(name, elements) for name, own, _, elements in arrays if own.startswith(("f", "bf"))]
    hollow = [name for name, elements in floats if elements is None]
    if hollow and len(hollow) < len(floats):
        raise InputError(
            f"`{hollow[0]}` has only a shape, unlike other weights: give values, or `timing_only=True`"
        )
    return ("checkpoint", arrays), _roles(tensors, _buffers(checkpoint))


def _describe(name: str, value: Any, with_values: bool) -> Held:
    """A flat list of whole numbers is a shape, however they are written."""
    if not isinstance(value, list | tuple) or not all(_is_whole(extent) for extent in value):
        return _arrays.held(name, value, with_values)
    if not all(isinstance(extent, numbers.Integral) for extent in value):
        raise InputError(
            f"`{name}` is {list(value)}, which could be a shape or values: "
            "write a shape with `int`s, or values as an array"
        )
    return name, "f32", [_values.count(name, extent) for extent in value], None


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Real) and value % 1 == 0


def _buffers(tree: Any) -> set[int]:
    """The identities of the buffers of any modules in it."""
    if _arrays.is_module(tree):
        return {id(buffer) for buffer in tree.buffers()}
    return set().union(*map(_buffers, tree.values())) if isinstance(tree, Mapping) else set()


def _roles(tensors: Mapping[str, Any], buffers: set[int]) -> Roles:
    roles = Roles()
    identities = {name: _identity(value) for name, value in tensors.items() if _arrays.is_torch(value)}
    names = Counter(identities.values())
    numbered = {identity: number for number, identity in enumerate(names)}
    for name, identity in identities.items():
        tensor = tensors[name]
        if isinstance(tensor, sys.modules["torch"].nn.Parameter):
            (roles.trained if tensor.requires_grad else roles.frozen).append(name)
        elif id(tensor) in buffers:
            roles.buffers.append(name)
        if names[identity] > 1:
            roles.tied[name] = numbered[identity]
    return roles


def _identity(tensor: Any) -> Hashable:
    """A `state_dict` has a new tensor for each name of a tied weight, but they share their elements."""
    if tensor.layout != sys.modules["torch"].strided or tensor.numel() == 0:
        return id(tensor)
    return tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
