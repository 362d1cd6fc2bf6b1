"""What is to be simulated, as plain data that can go to another process."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from . import _arrays, _native, _values
from ._arrays import Source
from ._checkpoint import Roles
from ._errors import Error, InputError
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
    seed: int | None


def options(timing_only: bool, allow_oversize: bool, threads: Any, max_cycles: Any, seed: Any) -> Options:
    limit = None if max_cycles is None else _values.count("max_cycles", max_cycles)
    threads = _values.count("threads", threads or 0, bits=32)
    seed = None if seed is None else _values.count("seed", seed)
    return Options(bool(timing_only), bool(allow_oversize), threads, limit, seed)


def settings_json(settings: Mapping[str, Any], for_workers: bool) -> str:
    """A target file is read here for workers, which may have no copy. If it cannot be, the run says why."""
    pairs = {key: _values.frozen(value) for key, value in settings.items()}
    for key, value in pairs.items():
        if key.rpartition(".")[2] in ("kind", "train") and _values.is_optimizer_file(value):
            pairs[key] = os.path.abspath(value)
    target = pairs.get("target")
    if isinstance(target, str) and _values.is_target_file(target):
        pairs["target"] = os.path.abspath(target)
        if for_workers:
            with suppress(Error):
                pairs["target"] = json.loads(_native.read_target(target))
    return _values.dumps(list(pairs.items()))


def choices(
    arguments: Mapping[str, Any],
    params: Any,
    inputs: Any,
    partial_input: bool,
    varied: Iterable[str] | None = None,
) -> Choices:
    """An argument that is `None` is not set, and nor is anything that a sweep varies."""
    given = {key: value for key, value in arguments.items() if value is not None}
    settings = {**given, **_values.mapping("params", params)}
    fixed = {key: value for key, value in settings.items() if key not in (varied or ())}
    text = settings_json(fixed, for_workers=varied is not None)
    return Choices(text, _arrays.input_sources(inputs), bool(partial_input))


def settings_of(chosen: Choices) -> dict[str, Any]:
    return dict(json.loads(chosen.settings))


class Job:
    """A constructor of `_native.Job` and its arguments. Each process opens its own."""

    def __init__(self, constructor: str, arguments: tuple[Any, ...], sites: Mapping[str, str]) -> None:
        self._recipe = constructor, arguments, sites
        self._own_file: tuple[TemporaryDirectory[str], str] | None = None
        with self.placing_errors():
            self.native: _native.Job = getattr(_native.Job, constructor)(*arguments)

    def own_file(self, folder: TemporaryDirectory[str], name: str) -> None:
        """The program's folder then lasts as long as the job, and this file goes with it to other processes."""
        self._own_file = folder, name

    def __reduce__(self) -> tuple[Any, ...]:
        if self._own_file is None:
            return _Unopened, self._recipe
        folder, name = self._own_file
        return _Unopened, (*self._recipe, (name, Path(folder.name, name).read_bytes()))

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
    file: tuple[str, bytes] | None = None

    def open(self) -> Job:
        if self.file is None:
            return Job(self.constructor, self.arguments, self.sites)
        folder, (file_name, content) = TemporaryDirectory(prefix="ipusim-"), self.file
        Path(folder.name, file_name).write_bytes(content)
        name, text, _, *rest = self.arguments
        job = Job(self.constructor, (name, text, folder.name, *rest), self.sites)
        job.own_file(folder, file_name)
        return job


def program_job(program: Program, chosen: Choices) -> Job:
    folder, path, sites = os.getcwd(), None, {}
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
        path = os.path.abspath(program)
        folder = os.path.dirname(path)
    else:
        raise InputError("a program is a file's path, a dict or an `ipusim.Graph`")
    return Job("program", (name, text, folder, path, chosen), sites)


def optimizer_job(
    checkpoint: Source, roles: Roles, gradients: Source | None, exclude: Iterable[str], chosen: Choices
) -> Job:
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    return Job("optimizer", (checkpoint, roles, gradients, patterns, chosen), {})
