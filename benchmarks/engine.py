"""Scalar loops, threads and matmuls."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from measure import Bench, Row, repeat, tensor


def rows(bench: Bench) -> Iterator[Row]:
    yield scalar_loop(bench)
    yield from threads(bench)
    yield from matmuls(bench)


def scalar_loop(bench: Bench) -> Row:
    def python_loop(trips: int = 2_000_000) -> float:
        total = 0.0
        for _ in range(trips):
            total = total * 0.5 + 1.0
        return total

    def loop(trips: int) -> list[object]:
        body = [{"op": "map", "out": "total", "expr": "total * 0.5 + 1"}]
        op = {"op": "counted_for_loop", "initial": 0, "limit": "trips", "step": 1, "body": body}
        tensors = {"total": tensor(), "trips": {"type": "u32", "init": trips}}
        return bench.program(f"loop{trips}", [op], tensors, outputs=["total"])

    few, many = bench.usages(loop(1), loop(50_000_001))
    ours = (many.seconds - few.seconds) / 50_000_000
    return Row(
        "A trip of a scalar `counted_for_loop`", "CPython", ours, bench.peer(python_loop) / 2_000_000, 0.5
    )


def threads(bench: Bench) -> Iterator[Row]:
    def seconds(elements: int, threads: int) -> float:
        return bench.once(*programs[elements], "--threads", threads).seconds

    loop = repeat(400, {"op": "map", "out": "x", "expr": "tanh(x) + exp(-x * x)"})
    whole, half = 500_000, 250_000
    programs = {
        n: bench.program(f"threads{n}", [loop], {"x": tensor(n)}, outputs=["x"]) for n in (whole, half)
    }
    # On a shared host, two cores are seldom undisturbed at once, so their best time takes more tries to find.
    with ThreadPoolExecutor(2) as pool:
        rounds = [
            (seconds(whole, 1), seconds(whole, 2), max(pool.map(seconds, [half, half], [1, 1])))
            for _ in range(5 * bench.repeats)
        ]
    one, two, apart = (min(times) for times in zip(*rounds, strict=True))
    yield Row("One thread, bound by compute", "two threads", one, two, 1.7, at_least=True)
    yield Row("The same", "two processes with half each: the host's limit", one, apart, None)


def matmuls(bench: Bench) -> Iterator[Row]:
    size = 2048
    left, right = torch.randn(size, size), torch.randn(size, size)
    peer = bench.peer(lambda: torch.matmul(left, right))
    product = {"op": "matmul", "out": "c", "a": "a", "b": "b"}
    tensors = {
        name: tensor(size, size, init={"normal": {"std": 1, "seed": seed}}) for seed, name in enumerate("abc")
    }
    program = bench.program("matmul", [product], tensors, outputs=["c"])
    [timing] = bench.usages([*program, "--timing-only"])
    yield Row("Timing an `f32` 2048³ matmul, whole process", "`torch.matmul`", timing.seconds, peer, 1)

    optimizers = {"opt": {"kind": "lamb", "weights": ["b"], "grads": ["c"]}}
    step = repeat(1000, product, {"op": "optimizer_step", "optimizer": "opt"})
    programs = [
        bench.program(f"on{count}", [step], tensors, optimizers=optimizers, replicas=count)
        for count in (64, 1)
    ]
    many, one = bench.usages(*([*program, "--timing-only"] for program in programs))
    yield Row(
        "That matmul and LAMB on 64 replicas, `--timing-only`", "one replica", many.seconds, one.seconds, 2
    )
