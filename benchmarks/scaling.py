"""How time and memory grow with the size of a program."""

from collections.abc import Callable, Iterator
from pathlib import Path

from compiling import read_example
from measure import Bench, Json, Row, repeat, tensor

EXAMPLES = Path(__file__).parent.parent / "examples"
# Below this, starting the process would flatter the ratio.
LEAST_SECONDS = 0.2


def rows(bench: Bench) -> Iterator[Row]:
    for name, program, size in [
        ("elements", elements, 14_000_000),
        ("ops", ops, 1000),
        ("tensors", tensors, 1000),
        ("tiles", tiles, 20),
    ]:
        yield from tenfold(bench, name, program, size)
    yield from sixteenfold(bench)


def tenfold(
    bench: Bench, name: str, program: Callable[[Bench, int, int], list[object]], size: int
) -> Iterator[Row]:
    while bench.usages(program(bench, size, 1))[0].seconds < LEAST_SECONDS * 1.5:
        size += size // 2
    small, large = bench.usages(program(bench, size, 1), program(bench, size, 10))
    yield Row(f"Ten times the {name}: time", "the smaller run", large.seconds, small.seconds, 12)
    yield Row(f"Ten times the {name}: memory", "the smaller run", large.peak_bytes, small.peak_bytes, 12, "B")


def elements(bench: Bench, size: int, factor: int) -> list[object]:
    body = [
        {"op": "map", "out": "x", "expr": "tanh(x) + y"},
        {"op": "reduce", "out": "total", "x": "x", "kind": "sum"},
    ]
    declared = {"x": tensor(size * factor), "y": tensor(size * factor), "total": tensor()}
    return [*bench.program(f"elements{factor}", [repeat(20, *body)], declared), "--allow-oversize"]


def ops(bench: Bench, size: int, factor: int) -> list[object]:
    body: list[Json] = [
        {"op": "scaled_add", "dst": "x", "src": "y", "scale": 1 / (1 + op)} for op in range(size * factor)
    ]
    return [
        *bench.program(f"ops{factor}", body, {"x": tensor(50_000), "y": tensor(50_000)}),
        "--allow-oversize",
    ]


def tensors(bench: Bench, size: int, factor: int) -> list[object]:
    shapes = bench.file(f"tensors{factor}", {f"w{number}": [1000] for number in range(size * factor)})
    return ["optimizer", shapes, "--kind", "adam", "--allow-oversize"]


def tiles(bench: Bench, size: int, factor: int) -> list[object]:
    count = 1472 * factor
    body = [
        {"op": "map", "out": "y[1:]", "expr": "x[:-1] + y[1:]"},
        {"op": "reduce", "out": "x[0]", "x": "y", "kind": "max"},
    ]
    declared = {"x": tensor(100 * count), "y": tensor(100 * count)}
    target = {"base": "gc200", "tiles": count}
    return [*bench.program(f"tiles{factor}", body * size, declared, target=target), "--allow-oversize"]


def sixteenfold(bench: Bench) -> Iterator[Row]:
    def stencil(rows: int, columns: int) -> list[object]:
        return [
            "run",
            EXAMPLES / "stencil.json",
            "--timing-only",
            "--set",
            f"rows={rows}",
            "--set",
            f"columns={columns}",
        ]

    full, part = bench.usages(stencil(4096, 5888), stencil(1024, 1472))
    yield Row(
        "Compiling the 4096 × 5888 stencil", "a sixteenth of the elements", full.seconds, part.seconds, 1.5
    )

    shapes = read_example("models/decoder-1.2b")
    smaller = {
        name: [shape[0] // 16, *shape[1:]] if len(shape) > 1 else shape for name, shape in shapes.items()
    }
    files = [bench.file("full", shapes), bench.file("part", smaller)]
    full, part = bench.usages(*(["optimizer", file, "--kind", "adam", "--allow-oversize"] for file in files))
    yield Row(
        "Compiling Adam on 1.2B weights", "a sixteenth of the elements", full.seconds, part.seconds, 1.5
    )
