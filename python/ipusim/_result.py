"""What a run gives back."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from . import _arrays, _html, _native
from ._errors import InputError, in_python_terms
from ._values import FilePath, count

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Outputs(dict[str, "NDArray[Any]"]):
    def __missing__(self, name: object) -> NoReturn:
        why = (
            f"they are {', '.join(map(repr, self))}"
            if self
            else "the run only timed, or its program lists none"
        )
        raise KeyError(f"{name!r} is not among the outputs: {why}")


class Result:
    """A finished run: its values, its cycles and its memory.

    The figures are the keys of the command's JSON summary. A pickled result keeps those and the arrays,
    but not the record from which traces, reports and explanations are made.
    """

    def __init__(
        self, run: _native.Run, sources: list[str], has_state: bool = False, job: object = None
    ) -> None:
        # An explanation reads a model's file again, and the job may own that.
        self._job = job
        self._sources = sources
        self._has_state = has_state
        self._run: _native.Run | None = run
        self.summary: dict[str, Any] = json.loads(run.summary())
        """All that `ipusim run --json` prints."""
        self.cycles: dict[str, int] = self.summary["cycles"]
        """The `total`, and the phases that add up to it."""
        self.seconds: float = self.summary["seconds"]
        self.evidence: dict[str, int] = self.summary["evidence"]
        """The total again, by what it rests on: `measured`, `vendor` or `inferred`."""
        self.exchanged_bytes: int = self.summary["exchanged_bytes"]
        self.fits: bool = self.summary["fits"]
        self.memory: dict[str, Any] = self.summary["memory"]
        self.model: dict[str, Any] | None = self.summary.get("model")
        """A model's `weights`, `samples`, `samples_per_second`, `latency_seconds`, `flops` and `peak_share`."""
        self.steps: list[dict[str, Any]] = self.summary["steps"]
        self.scopes: list[dict[str, Any]] = self.summary["scopes"]
        self.warnings: list[dict[str, str]] = self.summary["warnings"]
        self.advice: list[dict[str, Any]] = self.summary["advice"]
        self.notes = [in_python_terms(note) for note in run.notes()]
        """What was taken from a checkpoint, and what was left."""

    @cached_property
    def outputs(self) -> dict[str, NDArray[Any]]:
        """The outputs' final values. A timing-only run has none."""
        return _Outputs(_arrays.received(self._record().outputs()))

    @cached_property
    def state(self) -> dict[str, NDArray[Any]]:
        """The optimizer's state, after a run with `keep_state=True`."""
        self._require_state()
        return _arrays.received(self._record().state())

    def explain(self, step: str) -> str:
        """Where the cycles of a step or a scope come from."""
        return self._record().explain(step)

    def save_trace(
        self,
        path: FilePath,
        *,
        tiles: Iterable[int] | Literal["all"] | None = None,
        window: tuple[float, float] | None = None,
        real_time: bool = False,
        label: str = "",
    ) -> list[str]:
        """Writes a trace for ui.perfetto.dev, and returns notes on what was folded.

        Args:
            tiles: Those that get a track each; a few telling ones by default.
            window: Draw only the cycles from the first up to the second, unfolded.
            real_time: Scale by the clock. Otherwise a nanosecond stands for a cycle.
            label: Names the tracks. Traces with different labels, joined end to end, open side by side.
        """
        if isinstance(tiles, str) and tiles == "all":
            tiles = range(self.summary["target"]["tiles"])
        chosen = None if tiles is None else [count("tiles", tile, bits=32) for tile in tiles]
        cycles = None if window is None else (count("window", window[0]), count("window", window[1]))
        notes = self._record().save_trace(path, chosen, cycles, real_time, label)
        return [in_python_terms(note) for note in notes]

    def save_report(self, path: FilePath) -> None:
        """Writes the report, as one HTML page."""
        self._record().save_report(path)

    def save_summary(self, path: FilePath) -> None:
        """Writes the summary as JSON, which `ipusim diff` compares."""
        if self._run is None:
            _native.write_summary(path, json.dumps(self.summary) + "\n", self._sources)
        else:
            self._run.save_summary(path)

    def save_outputs(self, path: FilePath, *, state: FilePath | None = None) -> None:
        """Writes the outputs as `.npz` or `.safetensors`: after `optimizer`, the whole checkpoint.

        With `state`, the optimizer's state goes to that file, and either both files are replaced or neither.
        """
        if state is not None:
            self._require_state()
        if not self.summary["outputs"]:
            raise InputError("there are no outputs to write: the run only timed, or its program lists none")
        self._record().save_tensors(path, state)

    def save_state(self, path: FilePath) -> None:
        """Writes the optimizer's state as `.npz` or `.safetensors`."""
        self._require_state()
        self._record().save_tensors(None, path)

    @cached_property
    def _text(self) -> str:
        return "".join([self._record().text(), *(f"\nnote: {note}" for note in self.notes)]).rstrip()

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return _html.result(self.summary, self.notes)

    def __getstate__(self) -> dict[str, Any]:
        arrays = {"outputs": self.outputs, **({"state": self.state} if self._has_state else {})}
        return {**vars(self), **arrays, "_text": self._text, "_run": None, "_job": None}

    def _require_state(self) -> None:
        if not self._has_state:
            raise InputError("this run kept no state: pass `keep_state=True` to `optimizer` or `model`")

    def _record(self) -> _native.Run:
        if self._run is None:
            raise InputError("this result was pickled or copied, and has lost the run's record: run it again")
        return self._run
