"""`ipusim export`: a `transformers` model, by hub name or folder, as an ONNX file."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _export, _extra
from ._errors import Error, InputError

# Each differs from the others, so that the tracer takes no two axes to be one.
_BATCH, _SEQUENCE, _DECODED, _SOUND = 2, 11, 7, 4000


def command(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "ipusim export", description="Write a `transformers` model as ONNX, with the axes `batch` and `seq`"
    )
    parser.add_argument("model", metavar="NAME|FOLDER", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("output", metavar="OUT.onnx", type=Path, help="the parameters go to OUT.onnx.data")
    parser.add_argument("--train", action="store_true", help="keep dropout, and batch norms in training mode")
    parser.add_argument("--no-weights", action="store_true", help="fetch only the configuration, for timing")
    options = parser.parse_args(arguments)
    try:
        write(options.model, options.output, trains=options.train, with_weights=not options.no_weights)
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


def write(name: str, path: Path, *, trains: bool, with_weights: bool) -> None:
    if path.suffix != ".onnx":
        raise InputError(f"`{path}` must end in `.onnx`")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"cannot write `{path}`: name a file in a folder that exists")
    data = path.with_name(f"{path.name}.data")
    if not with_weights and data.exists():
        raise InputError(
            f"`{data}` would be taken for the new model's weights: remove it, or choose another name"
        )
    _extra.require("`ipusim export`", "torch", "transformers", "onnx", "onnxscript")
    module = _load(name, with_weights).train(trains)
    example = _example(module)
    exported = _export.export(module, example, trains, _open_axes)
    # An export that fails then leaves the old files whole.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ipusim-") as folder:
        for written in exported.save(Path(folder, path.name), with_weights):
            os.replace(written, path.with_name(written.name))
    print(f"wrote `{path}`: {type(module).__name__}, with the inputs {', '.join(example)}", file=sys.stderr)


def _load(name: str, with_weights: bool) -> Any:
    import torch
    import transformers

    try:
        # Fused attention is exported with guards that a port to the IPU would not have.
        config = transformers.AutoConfig.from_pretrained(
            name, attn_implementation="eager", trust_remote_code=False
        )
        architecture = (config.architectures or [None])[0]
        if architecture is None:
            named = transformers.MODEL_MAPPING[type(config)]
            architecture = (named[0] if isinstance(named, tuple) else named).__name__
        if not hasattr(transformers, architecture):
            raise ValueError(f"`transformers` has no class `{architecture}`")
        kind = getattr(transformers, architecture)
        if with_weights:
            return kind.from_pretrained(name, config=config, dtype=torch.float32)
        return _hollow(kind, config)
    except (OSError, ValueError, KeyError) as cause:
        reason = str(cause).strip().partition("\n")[0]
        raise InputError(
            f"cannot load `{name}`: {reason}\n  = help: give a name on the hub, or a folder with `config.json`; "
            "`--no-weights` needs nothing else"
        ) from cause


def _hollow(kind: Any, config: Any) -> Any:
    """Its buffers are real. Its parameters are never written, so the system gives them no memory."""
    import torch

    def to_meta(module: Any, name: str, parameter: Any) -> Any:
        return (
            None if parameter.is_meta else torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad)
        )

    with torch.nn.modules.module.register_module_parameter_registration_hook(to_meta):
        module = kind(config)
    empty = {
        parameter: torch.nn.Parameter(torch.empty_like(parameter, device="cpu"), parameter.requires_grad)
        for parameter in module.parameters()
    }
    for name, parameter in list(module.named_parameters(remove_duplicate=False)):
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, empty[parameter])
    return module


def _example(module: Any) -> dict[str, Any]:
    import torch

    config, main = module.config, module.main_input_name
    if main == "input_ids":
        tokens = torch.ones(_BATCH, _SEQUENCE, dtype=torch.int64)
        example = {main: tokens, "attention_mask": tokens}
    elif main == "pixel_values":
        size = getattr(config, "image_size", 224)
        size = (size, size) if isinstance(size, int) else size
        example = {main: torch.zeros(_BATCH, getattr(config, "num_channels", 3), *size)}
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        example = {main: torch.zeros(_BATCH, config.num_mel_bins, 2 * config.max_source_positions)}
    elif main == "input_values":
        example = {main: torch.zeros(_BATCH, _SOUND)}
    else:
        raise InputError(
            f"cannot tell the inputs of {type(module).__name__}: "
            "give the module to `ipusim.model(module, example=...)` in Python"
        )
    if config.is_encoder_decoder and main != "pixel_values":
        example["decoder_input_ids"] = torch.ones(_BATCH, _DECODED, dtype=torch.int64)
    return example


def _open_axes(tensor: Any) -> dict[int, str]:
    return {0: _export.BATCH, 1: "seq"} if tensor.dim() == 2 else {0: _export.BATCH}
