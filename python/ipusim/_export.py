"""A PyTorch module as an ONNX file, through PyTorch's own exporter.

The exporter's optimiser stays off, since it merges equal weights and folds transposed ones into nameless ones.
"""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from . import _arrays, _extra, _translations
from ._errors import InputError

BATCH = "batch"

_ROLE = "ipusim.role"
"""The key of an initializer's metadata that tells the importer what PyTorch knows about it."""

Axes: TypeAlias = Callable[[Any], Mapping[int, str]]
"""Names the axes of an input that are to stay open."""


@dataclass(frozen=True)
class Exported:
    graph: Any
    """The exporter's model, whose parameters are still the module's own."""
    example: dict[str, Any]
    """The example's tensors, under the names of the model's inputs."""
    batch: int | None
    """The example's extent of the axis `batch`, unless the module fixes that."""
    has_weights: bool

    def save(self, path: Path, with_weights: bool = True) -> list[Path]:
        """Writes the model, with its parameters in a file beside it. Returns the files that it wrote."""
        import onnx_ir as ir

        data, offset, tensors = path.with_name(f"{path.name}.data"), 0, []
        for name, value in self.graph.graph.initializers.items():
            tensor = value.const_value
            role = {_ROLE: value.metadata_props[_ROLE]}
            if role[_ROLE] == "constant" and not _is_meta(tensor):
                tensor.metadata_props.update(role)
                continue
            size = math.prod(tensor.shape.numpy()) * tensor.dtype.bitwidth // 8
            value.const_value = ir.ExternalTensor(
                data.name, offset, size, tensor.dtype, shape=tensor.shape, name=name, metadata_props=role
            )
            tensors.append(tensor)
            offset += size
        ir.save(self.graph, path, format="protobuf")
        if not (with_weights and self.has_weights and tensors):
            return [path]
        with data.open("wb") as file:
            for tensor in tensors:
                file.write(tensor.tobytes())
        return [data, path]


def export(module: Any, example: Any, trains: bool, axes: Axes | None = None) -> Exported:
    """By default the leading axis is `batch`, in each input that has it as long as the first input has."""
    _extra.require("running a PyTorch module", "onnx", "onnxscript")
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils import _pytree as pytree

    if example is None:
        raise InputError("a module needs `example`: a tuple of its inputs, or a dict of keyword arguments")
    arguments = ((), dict(example)) if isinstance(example, Mapping) else (_as_tuple(example), {})
    arguments = pytree.tree_map(_as_tensor, arguments)
    tensors = [leaf for leaf in pytree.tree_leaves(arguments) if _arrays.is_torch(leaf)]
    batch = next((len(tensor) for tensor in tensors if tensor.dim()), None)
    axes = axes or (lambda tensor: {0: BATCH} if tensor.dim() and len(tensor) == batch else {})
    has_weights = not any(parameter.is_meta for parameter in module.parameters())

    shapes = torch.export.ShapesCollection()

    def stand_in(tensor: Any) -> Any:
        # PyTorch takes an extent of 1 to be fixed, and one tensor that is given twice to be one input.
        repeats = [2 if axis in axes(tensor) and size == 1 else 1 for axis, size in enumerate(tensor.shape)]
        copy = tensor.detach().repeat(repeats).to(tensor.device if has_weights else "meta")
        shapes[copy] = dict.fromkeys(axes(tensor), torch.export.Dim.AUTO)
        return copy

    positional, named = pytree.tree_map_only(torch.Tensor, stand_in, arguments)
    translations = _translations.translations(trains)
    try:
        # The fused attention kernels give other strides than the ops that they are exported as, which breaks views.
        with _quiet(), _without_cache(module), sdpa_kernel(SDPBackend.MATH):
            traced = torch.export.export(module, positional, named, dynamic_shapes=shapes, strict=False)
            _translations.mark_stopped_gradients(traced)
            model = torch.onnx.export(
                traced, dynamo=True, optimize=False, verbose=False, custom_translation_table=translations
            ).model
    except Exception as cause:
        reason = str(_root(cause)).strip().partition("\n")[0]
        raise InputError(f"PyTorch cannot export this {type(module).__name__}: {reason}") from cause

    inputs = dict(zip(model.graph.inputs, tensors, strict=True))
    opened = {name for value, tensor in inputs.items() for name in _name_axes(value, axes(tensor))}
    _name_outputs(model.graph, traced.call_spec.out_spec)
    _mark_roles(model.graph, module)
    _drop_traces(model.graph)
    by_name = {value.name: tensor for value, tensor in inputs.items()}
    return Exported(model, by_name, batch if BATCH in opened else None, has_weights)


def _as_tuple(example: Any) -> tuple[Any, ...]:
    return tuple(example) if isinstance(example, tuple | list) else (example,)


def _as_tensor(leaf: Any) -> Any:
    import numpy
    import torch

    return torch.tensor(leaf) if isinstance(leaf, numpy.ndarray) else leaf


def _is_meta(tensor: Any) -> bool:
    return _arrays.is_torch(tensor.raw) and bool(tensor.raw.is_meta)


def _root(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _root(error.__cause__)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and of training mode, which is meant here."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _without_cache(module: Any) -> Iterator[None]:
    """A `transformers` model would return its cache of keys and values, which is no tensor."""
    configurations = [getattr(each, "config", None) for each in module.modules()]
    caching = [each for each in configurations if getattr(each, "use_cache", False) is True]
    try:
        for each in caching:
            each.use_cache = False  # type: ignore[union-attr]
        yield
    finally:
        for each in caching:
            each.use_cache = True  # type: ignore[union-attr]


def _name_axes(value: Any, axes: Mapping[int, str]) -> list[str]:
    """Returns the names of those that the module leaves open."""
    import onnx_ir as ir

    opened = {axis: name for axis, name in axes.items() if not isinstance(value.shape[axis], int)}
    value.shape = ir.Shape([opened.get(axis, extent) for axis, extent in enumerate(value.shape)])
    return list(opened.values())


def _name_outputs(graph: Any, structure: Any) -> None:
    """A dict's keys name its tensors. One tensor alone is `output`, or `loss` if it is one number."""
    import onnx_ir as ir
    from torch.utils import _pytree as pytree

    leaves = pytree.tree_flatten_with_path(pytree.tree_unflatten([0] * structure.num_leaves, structure))[0]
    paths = [
        [str(getattr(key, "key", getattr(key, "name", key))).strip("[]") for key in path]
        for path, _ in leaves
    ]
    if len(paths) != len(graph.outputs):
        paths = [[str(number)] for number in range(len(graph.outputs))]
    taken = {value.name for value in [*graph.inputs, *graph.initializers.values()]}
    made = {value.name: value for node in graph for value in node.outputs}
    for number, (path, value) in enumerate(zip(paths, list(graph.outputs), strict=True)):
        name = ".".join(["output", *path] if not path or path[0].isdigit() else path)
        name = "loss" if not path and value.shape is not None and value.shape.rank() == 0 else name
        name = f"output.{name}" if name in taken else name
        if name in made:
            made[name].name = f"{name} (inner)"
        graph.append(node := ir.node("Identity", [value], name=name))
        graph.outputs[number] = output = node.outputs[0]
        output.name, output.type, output.shape = name, value.type, value.shape


def _mark_roles(graph: Any, module: Any) -> None:
    """A tied parameter goes by the first of its names, as in `named_parameters`."""
    first_names = {id(parameter): name for name, parameter in module.named_parameters()}
    parameters = dict(module.named_parameters(remove_duplicate=False))
    kept: dict[str, Any] = {}
    for name, value in list(graph.initializers.items()):
        del graph.initializers[name]
        parameter = parameters.get(name)
        name = first_names.get(id(parameter), name)
        if name in kept:
            value.replace_all_uses_with(kept[name])
        elif value.uses():
            value.name, kept[name] = name, value
            value.metadata_props[_ROLE] = _role(value, parameter)
    for value in kept.values():
        graph.register_initializer(value)


def _drop_traces(graph: Any) -> None:
    """Stack traces are most of a file without weights, and name the folders of the machine that made it."""
    for node in graph:
        for key in node.metadata_props.keys() - {"pkg.torch.onnx.name_scopes", _translations.DETACHED}:
            del node.metadata_props[key]


def _role(value: Any, parameter: Any) -> str:
    if parameter is not None:
        return "trained" if parameter.requires_grad else "frozen"
    is_statistic = any(node.op_type == "BatchNormalization" and place >= 3 for node, place in value.uses())
    return "statistic" if is_statistic else "constant"
