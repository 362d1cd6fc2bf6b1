"""A whole model as a job: a program that has only a `model`."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import _arrays, _export, _job, _native, _values
from ._errors import InputError
from ._job import Choices, Job
from ._listing import listing

_KEYS = (
    "dims batch_dim shapes type partials available_memory wide_weight_loads fuse_attention gelu steps "
    "micro_batches io io_tiles train loss freeze recompute ipus stages"
).split()
"""Those of a program's `model`. Any other keyword is a hyperparameter."""


def is_model(subject: Any) -> bool:
    """A folder can only be a model's, since a program is one file."""
    if _arrays.is_path(subject):
        return os.fspath(subject).lower().endswith(".onnx") or os.path.isdir(subject)
    return _arrays.is_module(subject) or _is_proto(subject)


def _is_proto(subject: Any) -> bool:
    return "onnx" in sys.modules and isinstance(subject, sys.modules["onnx"].ModelProto)


def model_job(
    model: Any,
    example: Any,
    settings: Mapping[str, Any],
    chosen: Choices,
    with_values: bool,
    varied: Iterable[str] = (),
    keeps_batch: bool = True,
) -> Job:
    """`settings` are the model's keys and its hyperparameters. `varied` are the keys that a sweep sets.

    A search does not keep the batch size of a module's example.
    """
    trains = settings.get("train") is not None or "model.train" in [*varied, *_job.settings_of(chosen)]
    keys = _model_keys(settings, trains)
    if example is not None and not _arrays.is_module(model):
        raise InputError("`example` is for a PyTorch module: give an ONNX model `inputs` or `dims`")
    if _arrays.is_path(model):
        return _job_of(os.getcwd(), {"file": os.fspath(model), **keys}, chosen)
    folder = tempfile.TemporaryDirectory(prefix="ipusim-")
    if _arrays.is_module(model):
        exported = _export.export(model, example, trains)
        path = Path(folder.name, f"{type(model).__name__}.onnx")
        exported.save(path, with_values)
        if keeps_batch:
            keys, chosen = _with_example(exported, keys, chosen, with_values)
    elif _is_proto(model):
        path = Path(folder.name, "model.onnx")
        sys.modules["onnx"].save(model, path)
    else:
        raise InputError(
            f"a model is a path, an `onnx.ModelProto` or a `torch.nn.Module`, not this {type(model).__name__}"
        )
    job = _job_of(folder.name, {"file": path.name, **keys}, chosen)
    job.own_file(folder, path.name)
    return job


def _job_of(folder: str, keys: Mapping[str, Any], chosen: Choices) -> Job:
    return Job("program", ("<model>", listing({"format": 1, "model": keys}).text, folder, None, chosen), {})


def _model_keys(settings: Mapping[str, Any], trains: bool) -> dict[str, Any]:
    given = {key: value for key, value in settings.items() if value is not None}
    keys = {key: given.pop(key) for key in _KEYS if key in given}
    if given and not trains:
        raise InputError(
            f"`{next(iter(given))}` is no key of a model, and only `train` takes hyperparameters: "
            f"the keys are {', '.join(_KEYS)}"
        )
    for key in {"type", "partials"} & keys.keys():
        keys[key] = _arrays.type_name(keys[key])
    if _arrays.is_path(keys.get("train")) and os.path.isfile(keys["train"]):
        keys["train"] = os.path.abspath(keys["train"])
    return {**keys, "opt": given} if given else keys


def _with_example(
    exported: _export.Exported, keys: dict[str, Any], chosen: Choices, with_values: bool
) -> tuple[dict[str, Any], Choices]:
    """The example gives the batch size and the inputs' values, unless the caller does."""
    if exported.example.keys() & _names_among(chosen):
        return keys, chosen
    dims = _values.mapping("dims", keys.get("dims"))
    if exported.batch is not None:
        keys = {**keys, "dims": {_export.BATCH: exported.batch, **dims}}
    settings = _job.settings_of(chosen)
    batch = settings.get(f"dim.{_export.BATCH}", dims.get(_export.BATCH, exported.batch))
    has_values = exported.has_weights and not any(tensor.is_meta for tensor in exported.example.values())
    if with_values and has_values and batch == exported.batch and "shapes" not in keys:
        chosen = replace(chosen, inputs=_arrays.input_sources(exported.example, "example") + chosen.inputs)
    return keys, chosen


def _names_among(chosen: Choices) -> set[str]:
    names = set()
    for name, source in chosen.inputs:
        if name is not None:
            names.add(name)
        else:
            tensors = _native.read_shapes(source) if isinstance(source, str) else source[1]
            names.update(tensor[0] for tensor in tensors)
    return names
