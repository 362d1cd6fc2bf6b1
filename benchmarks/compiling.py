"""The time and memory of compiling whole layers."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from measure import Bench, Json, Row

ROOT = Path(__file__).parent.parent
RELEASE = "c3aff1b"


def rows(bench: Bench) -> Iterator[Row]:
    whole = read_example("bert_base")
    twelve, one = bench.usages(
        *(
            ["run", bench.file(f"bert{count}", first_layers(whole, count)), "--timing-only"]
            for count in (12, 1)
        )
    )
    yield Row("Compiling 12 BERT-base layers: time", "one layer", twelve.seconds, one.seconds, 2)
    yield Row("The same: memory", "one layer", twelve.peak_bytes, one.peak_bytes, 2, "B")

    arguments = ["run", ROOT / "examples/bert_layer.json", "--timing-only"]
    released = replace(bench, binary=build_release())
    # The two take turns, so that noise hits both alike.
    rounds = [[side.once(*arguments) for side in (bench, released)] for _ in range(bench.repeats)]
    now, then = zip(*rounds, strict=True)
    seconds = (min(run.seconds for run in runs) for runs in (now, then))
    yield Row("Compiling `bert_layer.json`: time", f"ipusim at {RELEASE}", next(seconds), next(seconds), 0.5)
    peaks = (max(run.peak_bytes for run in runs) for runs in (now, then))
    yield Row("The same: memory", f"ipusim at {RELEASE}", next(peaks), next(peaks), 0.5, "B")


def read_example(name: str) -> Json:
    lines = (ROOT / f"examples/{name}.json").read_text().splitlines()
    program: Json = json.loads("".join(line for line in lines if not line.lstrip().startswith("//")))
    return program


def first_layers(program: Json, count: int) -> Json:
    """The program with only its first calls, and without the weights of the others."""
    kept, dropped = program["program"][:count], program["program"][count:]
    unused = {name for call in dropped for name in call["arguments"].values()} - set(program["outputs"])
    tensors = {name: tensor for name, tensor in program["tensors"].items() if name not in unused}
    return {**program, "program": kept, "tensors": tensors}


def build_release() -> Path:
    """Builds that release's command from the repository's history, once."""
    folder = ROOT / "target" / RELEASE
    binary = folder / "target/release/ipusim"
    if not binary.exists():
        folder.mkdir(parents=True, exist_ok=True)
        source = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE
        ).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=source, check=True)
        subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=folder, check=True)
    return binary
