"""What is to be simulated, as plain data that can go to another process."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _arrays, _native, _values
from ._arrays import Source
from ._errors import Error, InputError, in_python_terms
from ._graph import Graph
from ._listing import listing
from ._values import FilePath

Program: TypeAlias = FilePath | Mapping[str, Any] | Graph
Target: TypeAlias = FilePath | Mapping[str, Any]
Tensors: TypeAlias = FilePath | Mapping[str, Any]


@dataclass(frozen=True)
class Choices:
    settings: str
    inputs: list[tuple[str | None, Source]]
    partial_input: bool


@dataclass(frozen=True)
class Options:
    timing_only: bool
    allow_oversize: bool
    threads: int
    max_cycles: int | None
    seed: int


def options(timing_only: bool, allow_oversize: bool, threads: Any, max_cycles: Any, seed: Any) -> Options:
    limit = None if max_cycles is None else _values.count("max_cycles", max_cycles)
    threads = _values.count("threads", threads or 0, bits=32)
    return Options(bool(timing_only), bool(allow_oversize), threads, limit, _values.count("seed", seed))


def settings_json(settings: Mapping[str, Any]) -> str:
    """A target file is read here, so that a worker needs no copy of it. If it cannot be, the run says why."""
    pairs = {key: _values.cell(value) for key, value in settings.items()}
    target = pairs.get("target")
    if isinstance(target, str) and os.path.isfile(target):
        try:
            pairs["target"] = json.loads(_native.read_target(target))
        except Error:
            pairs["target"] = os.path.abspath(target)
    return _values.dumps(list(pairs.items()))


def choices(
    arguments: Mapping[str, Any], params: Any, inputs: Any, partial_input: bool, varied: Iterable[str] = ()
) -> Choices:
    """An argument that is `None` is not set, and nor is anything that is varied."""
    given = {key: value for key, value in arguments.items() if value is not None}
    settings = {**given, **_values.mapping("params", params)}
    fixed = {key: value for key, value in settings.items() if key not in varied}
    return Choices(settings_json(fixed), _arrays.input_sources(inputs), bool(partial_input))


class Job:
    """A constructor of `_native.Job` and its arguments. Each process opens its own."""

    def __init__(self, constructor: str, arguments: tuple[Any, ...], sites: Mapping[str, str]) -> None:
        self._recipe = constructor, arguments, sites
        with self.placing_errors():
            self.native: _native.Job = getattr(_native.Job, constructor)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unopened, self._recipe

    def open(self) -> Job:
        return self

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Adds to an error in a `Graph` the line of Python that it comes from."""
        try:
            yield
        except Error as error:
            if site := self._recipe[2].get((error.location or "").rpartition(":")[0]):
                error.args = (f"{error}\n  = added at {site}",)
            raise


@dataclass(frozen=True)
class _Unopened:
    """A job in another process. Opening it may fail, which unpickling must not."""

    constructor: str
    arguments: tuple[Any, ...]
    sites: Mapping[str, str]

    def open(self) -> Job:
        return Job(self.constructor, self.arguments, self.sites)


def program_job(program: Program, chosen: Choices) -> Job:
    folder, sites = os.getcwd(), {}
    if isinstance(program, Graph):
        name, lines = "<graph>", program._listing()
        text, sites = lines.text, {f"{name}:{line}": site for line, site in lines.sites.items()}
        inputs = _arrays.input_sources(program._arrays, "init") + chosen.inputs
        chosen = Choices(chosen.settings, inputs, chosen.partial_input)
    elif isinstance(program, Mapping):
        if any(hasattr(value, "shape") for value in program.values()) and "program" not in program:
            raise InputError("these are weights, not a program: use `optimizer` or `sweep_optimizer`")
        name, text = "<program>", listing(program).text
    elif _arrays.is_path(program) and not os.fspath(program).lstrip().startswith("{"):
        name, text = os.fsencode(program).decode(errors="replace"), _native.read_text(program)
        folder = os.path.dirname(os.path.abspath(program))
    else:
        raise InputError("a program is a file's path, a dict or an `ipusim.Graph`")
    return Job("program", (name, text, folder, chosen), sites)


def optimizer_job(
    checkpoint: Source, gradients: Source | None, exclude: Iterable[str], chosen: Choices
) -> Job:
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    job = Job("optimizer", (checkpoint, gradients, patterns, chosen), {})
    for note in job.native.notes():
        if note.startswith("`--exclude"):
            warnings.warn(in_python_terms(note), stacklevel=3)
    return job
