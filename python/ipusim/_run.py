"""Single runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from . import _arrays, _checkpoint, _job, _model_job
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
    if _model_job.is_model(program):
        raise InputError("this is a model, not a program: use `ipusim.model`")
    job = _job.program_job(program, _job.choices({"target": target}, params, inputs, partial_input))
    with job.placing_errors():
        options = _job.options(timing_only, allow_oversize, threads, max_cycles, seed)
        return Result(job.native.run(options, False), _arrays.files_among(program, inputs, target))


def model(
    model: Any,
    *,
    example: Any = None,
    inputs: Tensors | None = None,
    replicas: int | None = None,
    keep_state: bool = False,
    params: Mapping[str, Any] | None = None,
    target: Target | None = None,
    partial_input: bool = False,
    timing_only: bool = False,
    allow_oversize: bool = False,
    threads: int | None = None,
    max_cycles: float | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Result:
    """Simulates a whole model, in inference or in training. `result.model` has its rate.

    Args:
        model: An ONNX file or its folder, an `onnx.ModelProto`, or a `torch.nn.Module`. A module keeps its
            parameters' names, its ties, its `requires_grad` and its mode. On the `meta` device it is only timed.
        example: A module's inputs, as a tuple or a dict of keyword arguments. Their leading axis becomes `batch`.
            They are the run's values too, unless `inputs` has those or `dims` gives another batch size.
        inputs: The model's inputs and `labels`, and any weights or saved state to start from.
        keep_state: Also return the optimizer's state. `inputs={**data, **result.outputs, **result.state}` resumes.
        settings: The keys of a model, such as `dims={"batch": 8}`, `type="f16"`, `train="adam"`,
            `loss="cross_entropy"`, `micro_batches=32` or `ipus=4`, and hyperparameters, such as `learning_rate=0.01`.

    The rest are those of `run`.
    """
    if "vary" in settings:
        raise InputError("`model` makes one run: `sweep` takes `vary`")
    chosen = _job.choices({"target": target, "replicas": replicas}, params, inputs, partial_input)
    options = _job.options(timing_only, allow_oversize, threads, max_cycles, seed)
    job = _model_job.model_job(model, example, settings, chosen, with_values=not timing_only)
    run = job.native.run(options, bool(keep_state))
    return Result(run, _arrays.files_among(model, inputs, target), bool(keep_state), job)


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
