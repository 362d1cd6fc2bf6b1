"""Sweeps: every combination of some values, timed on any executor."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

from . import _arrays, _checkpoint, _executors, _html, _job, _model_job, _native, _values
from ._errors import InputError, LimitError, in_python_terms
from ._job import Job, Options, Program, Target, Tensors
from ._progress import Progress, reporter
from ._values import FilePath

_MOST_POINTS = 1_000_000
_MOST_IN_A_NOTEBOOK = 1_000


class Rows(list[dict[str, Any]]):
    """A sweep's rows, each a dict with the columns of `ipusim sweep`. `pandas.DataFrame(rows)` makes a table."""

    _sources: Sequence[str] = ()
    """The files that the sweep read."""

    def save_csv(self, path: FilePath) -> None:
        """Writes them as `ipusim sweep` prints them, with no text that a spreadsheet would run."""
        header = list(self[0]) if self else _native.sweep_columns()
        cells = [[row.get(column) for column in header] for row in self]
        _native.write_csv(path, _values.dumps([header, *cells]), self._sources)

    def save_report(self, path: FilePath) -> None:
        """Writes their plots and a sortable table, as one HTML page."""
        _native.write_page(path, _native.sweep_page("sweep", _values.dumps(self)), self._sources)

    def _repr_html_(self) -> str:
        shown = self[:_MOST_IN_A_NOTEBOOK]
        title = (
            "sweep" if len(shown) == len(self) else f"sweep: the first {len(shown):,} of {len(self):,} rows"
        )
        return _html.framed(_native.sweep_page(title, _values.dumps(shown)))


def sweep(
    program: Program | Any,
    vary: Mapping[str, Iterable[Any]],
    *,
    executor: Executor | None = None,
    progress: bool | Progress | None = None,
    inputs: Tensors | None = None,
    params: Mapping[str, Any] | None = None,
    target: Target | None = None,
    partial_input: bool = False,
    allow_oversize: bool = False,
    threads: int | None = None,
    max_cycles: float | None = None,
    seed: int | None = None,
    example: Any = None,
    **settings: Any,
) -> Rows:
    """Times every combination of some values. A point that fails is a row, whose `status` is not `ok`.

    Args:
        program: A program, as for `run`, or a model, as for `model`.
        vary: The values of each key of `params`, or of `target`. The last key varies fastest. A model's keys are
            `model.KEY`, `dim.NAME` and `opt.KEY`.
        executor: Runs the points, such as `dask_client.get_executor()`. By default, `threads` threads here do.
        progress: Whether to show it, or a function of the points done and their total.

    The rest are those of `run`, or of `model`.
    """
    axes = axes_of(vary)
    own = {"target": target, "replicas": settings.pop("replicas", None)}
    chosen = _job.choices(own, params, inputs, partial_input, axes)
    if _model_job.is_model(program):
        job = _model_job.model_job(program, example, settings, chosen, with_values=False, varied=axes)
    elif settings or example is not None:
        raise InputError(f"`{next(iter(settings), 'example')}` is for a model: a program takes `params`")
    else:
        job = _job.program_job(program, chosen)
    options = _job.options(True, allow_oversize, threads, max_cycles, seed)
    rows = _sweep(job, axes, options, executor, progress)
    rows._sources = _arrays.files_among(program, inputs, target, *axes.get("target", ()))
    return rows


def sweep_optimizer(
    checkpoint: Tensors,
    vary: Mapping[str, Iterable[Any]],
    *,
    executor: Executor | None = None,
    progress: bool | Progress | None = None,
    exclude: Iterable[str] = (),
    params: Mapping[str, Any] | None = None,
    target: Target | None = None,
    allow_oversize: bool = False,
    threads: int | None = None,
    max_cycles: float | None = None,
    **settings: Any,
) -> Rows:
    """As `sweep`, for the steps of `optimizer`. Only the checkpoint's shapes go to the executor.

    `kind`, `type`, `steps`, `replicas` and the hyperparameters can each be varied, or be given as an argument.
    """
    axes = axes_of(vary)
    shapes, roles = _checkpoint.read(checkpoint, with_values=False)
    if isinstance(shapes, str):
        shapes = shapes, [(*tensor, None) for tensor in _native.read_shapes(shapes)]
    chosen = _job.choices({"target": target, **settings}, params, None, False, axes)
    job = _job.optimizer_job(shapes, roles, None, exclude, chosen)
    options = _job.options(True, allow_oversize, threads, max_cycles, None)
    rows = _sweep(job, axes, options, executor, progress)
    rows._sources = _arrays.files_among(checkpoint, target, *axes.get("target", ()))
    return rows


def axes_of(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    axes = {}
    for key, values in _values.mapping("vary", vary).items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"`vary` takes a list of values for `{key}`, such as [{values!r}]")
        if key in _native.sweep_columns():
            raise InputError(f"`{key}` is also a column of the rows: rename the parameter")
        axes[key] = list(itertools.islice(values, _MOST_POINTS + 1))
    if math.prod(map(len, axes.values())) > _MOST_POINTS:
        raise LimitError(f"a sweep may have {_MOST_POINTS:,} points: split it")
    return {key: [_values.frozen(value) for value in values] for key, values in axes.items()}


def _sweep(
    job: Job,
    axes: dict[str, list[Any]],
    options: Options,
    executor: Executor | None,
    progress: bool | Progress | None,
) -> Rows:
    if executor is None:
        with ThreadPoolExecutor(options.threads or _executors.cores()) as threads:
            return _sweep(job, axes, options, threads, progress)
    _executors.checked(executor)
    job.native.check_sweep(list(axes))
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    report, task = reporter(progress), partial(_time_point, job, options)
    futures: list[Future[dict[str, Any]]] = []
    # Unlike `as_completed`, a callback hears of a future that its executor has cancelled.
    ended: SimpleQueue[object] = SimpleQueue()
    try:
        for point in points:
            futures.append(_executors.submit(executor, task, _job.settings_json(point, for_workers=True)))
            futures[-1].add_done_callback(ended.put)
        for done in range(1, len(points) + 1):
            ended.get()
            report(done, len(points))
    except BaseException:
        for future in futures:
            future.cancel()
        job.native.stop()
        raise
    columns = job.native.sweep_columns()
    return Rows({**point, **_figures(future, columns)} for point, future in zip(points, futures, strict=True))


def _time_point(job: Job, options: Options, point: str) -> dict[str, Any]:
    opened = job.open()
    cells = json.loads(opened.native.time_point(point, options))
    figures = dict(zip(opened.native.sweep_columns(), cells, strict=True))
    return {**figures, "message": in_python_terms(figures["message"])}


def _figures(future: Future[dict[str, Any]], columns: list[str]) -> dict[str, Any]:
    """What the executor could not run is `lost`."""
    cause = CancelledError("its executor cancelled it") if future.cancelled() else future.exception()
    if cause is None:
        return future.result()
    status = cause.kind if isinstance(cause, InputError) else "lost"
    message = " ".join(f"{type(cause).__name__}: {cause}".split())
    return {**dict.fromkeys(columns), "status": status, "message": message}
