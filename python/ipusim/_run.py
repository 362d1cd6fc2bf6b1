"""Single runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from . import _arrays, _checkpoint, _job
from ._errors import InputError
from ._job import Program, Target, Tensors
from ._result import Result
from ._values import FilePath


def run(
    program: Program,
    *,
    inputs: Tensors | None = None,
    params: Mapping[str, Any] | None = None,
    target: Target | None = None,
    partial_input: bool = False,
    timing_only: bool = False,
    allow_oversize: bool = False,
    threads: int | None = None,
    max_cycles: float | None = None,
    seed: int | None = None,
) -> Result:
    """Simulates a program: a file, a dict of a file's content, or a `Graph`.

    Args:
        inputs: Initial values by name: arrays, PyTorch tensors or `.npy` files. It may also be a `state_dict`,
            or the path of a `.npz` or `.safetensors` file.
        params: Overrides, under the keys of `--set`, such as `n`, `replicas` or `target.tiles`.
        target: `gc200`, `bow`, `c600`, `gc2`, a target file, or a dict of such a file's content.
        partial_input: Pass over inputs that match no tensor.
        timing_only: Compute only what steers control flow: the same cycles, and no outputs.
        allow_oversize: Time a program that does not fit as if it did.
        threads: Of the host; all by default. No result depends on it.
        max_cycles: Stop a run that passes this many.
        seed: Of stochastic rounding and the random ops, in place of the program's, which is 0 by default.

    Raises:
        InputError, DoesNotFitError, FaultError
    """
    job = _job.program_job(program, _job.choices({"target": target}, params, inputs, partial_input))
    with job.placing_errors():
        options = _job.options(timing_only, allow_oversize, threads, max_cycles, seed)
        return Result(job.native.run(options, False), _arrays.files_among(program, inputs, target))


def optimizer(
    checkpoint: Tensors,
    kind: FilePath,
    *,
    steps: float = 1,
    grads: Tensors | None = None,
    type: Any = None,
    exclude: Iterable[str] = (),
    replicas: int = 1,
    keep_state: bool = False,
    inputs: Tensors | None = None,
    params: Mapping[str, Any] | None = None,
    target: Target | None = None,
    partial_input: bool = False,
    timing_only: bool = False,
    allow_oversize: bool = False,
    threads: int | None = None,
    max_cycles: float | None = None,
    seed: int | None = None,
    **hyperparameters: Any,
) -> Result:
    """Simulates optimizer steps over a model's weights. The outputs are the new weights.

    Args:
        checkpoint: A PyTorch module, a `state_dict`, a dict of arrays that may be nested, a file or a model
            folder. A dict of shapes, or tensors on PyTorch's `meta` device, imply `timing_only`.
        kind: Such as `sgd1`, `adam` or `lamb`, or an optimizer file.
        grads: The gradients of every step, under the weights' names; seeded random ones by default.
        type: `f16` or `f32`, for the weights and gradients.
        exclude: Globs of the tensors to leave off the chip.
        keep_state: Also return the optimizer's state, from which `inputs=result.state` resumes.
        hyperparameters: Such as `learning_rate=0.01`.

    The rest are those of `run`.
    """
    if "vary" in hyperparameters:
        raise InputError("`optimizer` makes one run: `sweep_optimizer` takes `vary`")
    type = None if type is None else _arrays.type_name(type)
    own = {"target": target, "kind": kind, "type": type, "steps": steps, "replicas": replicas}
    job = _job.optimizer_job(
        *_checkpoint.read(checkpoint, with_values=not timing_only),
        None if grads is None else _arrays.gradients_source(grads),
        exclude,
        _job.choices({**own, **hyperparameters}, params, inputs, partial_input),
    )
    options = _job.options(timing_only, allow_oversize, threads, max_cycles, seed)
    sources = _arrays.files_among(checkpoint, grads, inputs, target)
    return Result(job.native.run(options, bool(keep_state)), sources, bool(keep_state))
