"""Work that the simulator is slow at, beside like work that it is quick at. None of it has a target."""

from collections.abc import Iterator

from huggingface_hub import hf_hub_download
from measure import Bench, Json, Row, repeat, tensor


def rows(bench: Bench) -> Iterator[Row]:
    def compare(work: str, slow: list[object], peer_name: str, quick: list[object]) -> Row:
        ours, peer = bench.usages(slow, quick)
        return Row(work, peer_name, ours.seconds, peer.seconds, None)

    yield compare("Compiling a 4096 × 4096 transpose", copy(bench, "x.T"), "a plain copy", copy(bench, "x"))

    checkpoint = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    step: list[object] = ["optimizer", checkpoint, "--timing-only", "--kind"]
    yield compare("Compiling LAMB on ResNet-50", [*step, "lamb"], "Adam", [*step, "adam"])

    yield compare(
        "An `f16` 1024³ matmul with `f16` partials",
        matmul(bench, "f16"),
        "with `f32` partials",
        matmul(bench, "f32"),
    )

    yield compare(
        "A million trips of a branch that alternates",
        branching_loop(bench, period=2),
        "one that is always taken",
        branching_loop(bench, period=1),
    )
    yield compare(
        "100,000 all-reduces on replicas that branch apart, `--timing-only`",
        collective_loop(bench, "apart", "replica_index() == 0"),
        "replicas that are alike",
        collective_loop(bench, "alike", "true"),
    )


def copy(bench: Bench, source: str) -> list[object]:
    tensors = {"x": tensor(4096, 4096), "y": tensor(4096, 4096)}
    return [
        *bench.program(f"copy {source}", [{"op": "copy", "dst": "y", "src": source}], tensors),
        "--timing-only",
    ]


def matmul(bench: Bench, partials: str) -> list[object]:
    tensors = {name: tensor(1024, 1024, type="f16", init=0.125) for name in "abc"}
    product = {"op": "matmul", "out": "c", "a": "a", "b": "b", "partials": partials}
    return bench.program(f"partials {partials}", [product], tensors, outputs=["c"])


def add_if_taken() -> Json:
    return {"op": "if", "predicate": "taken", "then": [{"op": "map", "out": "total", "expr": "total + 1"}]}


def branching_loop(bench: Bench, period: int) -> list[object]:
    decide = {"op": "map", "out": "taken", "expr": f"trip % {period} == 0"}
    loop = {"op": "counted_loop", "end": 10**6, "index": "trip", "body": [decide, add_if_taken()]}
    tensors = {"taken": {"type": "bool"}, "total": tensor()}
    return bench.program(f"branch{period}", [loop], tensors, outputs=["total"])


def collective_loop(bench: Bench, name: str, predicate: str) -> list[object]:
    ops = [
        {"op": "map", "out": "taken", "expr": predicate},
        repeat(100_000, add_if_taken(), {"op": "all_reduce", "x": "total", "kind": "mean"}),
    ]
    tensors = {"taken": {"type": "bool"}, "total": tensor()}
    return [*bench.program(name, ops, tensors, replicas=4), "--timing-only"]
