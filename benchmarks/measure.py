"""Timing `ipusim` processes and their peers."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# A child's peak memory starts from its parent's, so a small process stands between it and PyTorch.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Row:
    """One comparison. `ours / peer` may be `target` at most, or at least if `at_least`."""

    work: str
    peer_name: str
    ours: float
    peer: float
    target: float | None
    unit: str = "s"
    at_least: bool = False

    @property
    def ratio(self) -> float:
        return self.ours / self.peer

    @property
    def holds(self) -> bool:
        if self.target is None:
            return True
        return self.ratio >= self.target if self.at_least else self.ratio <= self.target

    def markdown(self) -> str:
        bound = "at least" if self.at_least else "at most"
        target = (
            "" if self.target is None else f"{bound} {self.target:,g}{'' if self.holds else ' **missed**'}"
        )
        ours, peer = (amount(value, self.unit) for value in (self.ours, self.peer))
        return f"| {self.work} | {ours} | {self.peer_name} | {peer} | {self.ratio:.2f} | {target} |"


def amount(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 1e6:,.{1 if value < 1e7 else 0}f} MB"
    scale, name = next(
        (pair for pair in [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")] if value >= pair[0]), (1e-9, "ns")
    )
    return f"{value / scale:.3g} {name}"


@dataclass(frozen=True)
class Bench:
    binary: Path
    threads: int
    repeats: int
    folder: Path

    def command(self, *arguments: object) -> list[str]:
        threads = [] if "--threads" in arguments else ["--threads", self.threads]
        return [str(part) for part in (self.binary, *arguments, *threads)]

    def usages(self, *commands: Sequence[object]) -> list[Usage]:
        """The best time and the worst memory of each command. They take turns, so that noise hits all alike."""
        rounds = [[self.once(*command) for command in commands] for _ in range(self.repeats)]
        return [
            Usage(min(run.seconds for run in runs), max(run.peak_bytes for run in runs))
            for runs in zip(*rounds, strict=True)
        ]

    def once(self, *arguments: object) -> Usage:
        seconds, peak = output_of([sys.executable, "-S", "-c", LAUNCHER, *self.command(*arguments)]).split()
        return Usage(float(seconds), int(peak))

    def summary(self, *arguments: object) -> Json:
        summary: Json = json.loads(output_of(self.command(*arguments, "--json", "--timing-only")))
        return summary

    def file(self, name: str, content: Json) -> Path:
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(content))
        return path

    def program(self, name: str, ops: list[Json], tensors: Json, **other: object) -> list[object]:
        """The arguments that run this program."""
        return ["run", self.file(name, {"format": 1, "tensors": tensors, "program": ops, **other})]

    def peer(self, work: Callable[[], object]) -> float:
        """The best time of a call, after one to warm up."""
        times = []
        for _ in range(1 + 2 * self.repeats):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return min(times[1:])


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command[-12:])} failed:\n{done.stderr}")
    return done.stdout


def tensor(*shape: int, **other: object) -> Json:
    return {"type": "f32", "shape": list(shape), "init": 1, **other}


def repeat(count: int, *body: Json) -> Json:
    return {"op": "repeat", "count": count, "body": list(body)}
