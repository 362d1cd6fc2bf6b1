"""The search for a model's fastest set-up. The simulator steers it, and any executor does the timing."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from . import _arrays, _executors, _html, _job, _model_job, _native, _sweep, _values
from ._errors import InputError
from ._job import Job, Target, Tensors
from ._progress import Progress, reporter
from ._values import FilePath

_opened: dict[str, Job] = {}
"""In a worker, the job of the latest search, whose set-ups share the compiler's caches."""


class Tuned(dict[str, Any]):
    """What `ipusim tune --json` prints: `best`, `candidates`, `tried`, `complete` and `notes`."""

    def __init__(self, found: Mapping[str, Any], sources: Sequence[str]) -> None:
        super().__init__(found["answer"])
        self._text: str = found["text"]
        self._page: str = found["page"]
        self._sources = sources

    def __str__(self) -> str:
        return self._text

    def save_report(self, path: FilePath) -> None:
        """Writes the plots and the table of every set-up that was timed, as one HTML page."""
        _native.write_page(path, self._page, self._sources)

    def _repr_html_(self) -> str:
        return _html.framed(self._page)


def tune(
    model: Any,
    *,
    example: Any = None,
    ipus: int | None = None,
    global_batch: int | None = None,
    max_latency: float | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    executor: Executor | None = None,
    progress: bool | Progress | None = None,
    inputs: Tensors | None = None,
    replicas: int | None = None,
    params: Mapping[str, Any] | None = None,
    target: Target | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Tuned:
    """Finds the most samples a second that fit. A setting that is given stays fixed. Ctrl-C gives the best so far.

    Args:
        ipus: The whole machine, which is shared between stages and replicas.
        global_batch: The samples of one step. Training needs it.
        max_latency: The longest latency, in seconds.
        vary: Keys of `params`, each with its own candidates.
        executor: Times the set-ups, such as `dask_client.get_executor()`. By default, `threads` threads here do.
        progress: Whether to show it, or a function of the set-ups timed and of those that have been started.

    The rest are those of `model`. `model(..., params=tuned["best"]["settings"])` runs the best set-up.
    """
    axes = _sweep.axes_of(vary or {})
    goal = {
        "ipus": _at_least_one("ipus", ipus),
        "global_batch": _at_least_one("global_batch", global_batch),
        "max_latency": max_latency,
        "vary": axes,
    }
    if max_latency is not None and not (isinstance(max_latency, int | float) and max_latency > 0):
        raise InputError("`max_latency` is a time in seconds, such as 0.005")
    chosen = _job.choices({"target": target, "replicas": replicas}, params, inputs, False, axes)
    job = _model_job.model_job(model, example, settings, chosen, False, axes, keeps_batch=False)
    with ThreadPoolExecutor(_values.count("threads", threads or 0, bits=32) or _executors.cores()) as own:
        waves = _Waves(job, _executors.checked(executor or own), reporter(progress, is_total_known=False))
        found = job.native.tune(_values.dumps(goal), waves.measure)
    return Tuned(json.loads(found), _arrays.files_among(model, inputs, target))


def _at_least_one(name: str, value: Any) -> int | None:
    if value is not None and _values.count(name, value) == 0:
        raise InputError(f"`{name}` must be 1 or more")
    return None if value is None else _values.count(name, value)


class _Waves:
    """Times the few set-ups that the search asks for at once."""

    def __init__(self, job: Job, executor: Executor, report: Progress) -> None:
        self._job, self._executor, self._report = job, executor, report
        self._search, self._timed = uuid.uuid4().hex, 0

    def measure(self, wave: list[str]) -> list[str] | None:
        """Gives `None` after Ctrl-C."""
        futures: list[Future[str]] = []
        try:
            for settings in wave:
                futures.append(
                    _executors.submit(self._executor, partial(_measure, self._job, self._search), settings)
                )
            started, results = self._timed + len(wave), []
            for future in futures:
                results.append(_figures(future))
                self._timed += 1
                self._report(self._timed, started)
        except KeyboardInterrupt:
            for future in futures:
                future.cancel()
            self._job.native.stop()
            return None
        return results


def _figures(future: Future[str]) -> str:
    """The search itself times what an executor lost, and so meets any error that is the set-up's own."""
    try:
        return future.result()
    except Exception:
        return "null"


def _measure(job: Job, search: str, settings: str) -> str:
    opened = _opened.get(search) or job.open()
    if opened is not job and search not in _opened:
        _opened.clear()
        _opened[search] = opened
    return opened.native.measure(settings)
