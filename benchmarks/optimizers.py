"""Optimizer steps on ResNet-50, beside the fastest form of `torch.optim`.

A step is timed alone, as in training, where a forward and a backward pass come between two steps.
"""

import json
from collections.abc import Callable, Iterator, Sequence

import torch
from huggingface_hub import hf_hub_download
from measure import Bench, Json, Row, tensor
from safetensors.torch import load_file

FEW, MANY = 2, 22


def rows(bench: Bench) -> Iterator[Row]:
    checkpoint = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    weights = [value for name, value in load_file(checkpoint).items() if name.endswith((".weight", ".bias"))]
    for weight in weights:
        weight.grad = torch.randn_like(weight) * 0.01

    def command(kind: str, *settings: str, dtype: str = "f32") -> list[object]:
        flags = [part for setting in settings for part in ("--set", setting)]
        return ["optimizer", checkpoint, "--kind", kind, "--type", dtype, *flags]

    def step(arguments: Sequence[object], flag: Sequence[str] = ("--steps", "")) -> float:
        few, many = bench.usages(*([*arguments, flag[0], f"{flag[1]}{steps}"] for steps in (FEW, MANY)))
        return (many.seconds - few.seconds) / (MANY - FEW)

    def lone_step(kind: str, *settings: str, dtype: str = "f32") -> float:
        program = interrupted(bench, command(kind, *settings, dtype=dtype), dtype)
        return step(["run", bench.file("lone", program)], ("--set", "trips="))

    def peer_step(optimizer: torch.optim.Optimizer) -> float:
        """It is the mean of as many steps as ours is. The unfused forms are far slower, so one step settles them."""
        if not optimizer.defaults["fused"]:
            return bench.peer(optimizer.step)
        return bench.peer(lambda: [optimizer.step() for _ in range(MANY - FEW)]) / (MANY - FEW)

    def fastest(optimizer: Callable[..., torch.optim.Optimizer], **settings: float) -> tuple[str, float]:
        """The name and the time of the fastest of PyTorch's three implementations."""
        times = {
            f"`{optimizer.__name__}({key}={value})`": peer_step(
                optimizer(weights, **settings, **{key: value})
            )
            for key, value in [("fused", True), ("foreach", True), ("foreach", False)]
        }
        return min(times.items(), key=lambda item: item[1])

    adam_name, adam_peer = fastest(torch.optim.Adam)
    adam = lone_step("adam")
    yield Row("Adam step on ResNet-50", adam_name, adam, adam_peer, 1.15)
    name, peer = fastest(torch.optim.AdamW, weight_decay=0.01)
    yield Row("The same with weight decay", name, lone_step("adam", "weight_decay=0.01"), peer, 1.15)
    name, peer = fastest(torch.optim.SGD, lr=0.1, momentum=0.9)
    yield Row("`sgd1` step with momentum", name, lone_step("sgd1", "momentum=0.9"), peer, 1)

    half = lone_step("adam", "state_type=f32", "float.stochastic_rounding=true", dtype="f16")
    yield Row("Adam step, `f16` weights, stochastic rounding", "our `f32` step", half, adam, 2)

    streaming = 28 * sum(weight.numel() for weight in weights) / bandwidth(bench)
    yield Row("Adam step on ResNet-50", "28 bytes a weight at the host's bandwidth", adam, streaming, None)
    shared = step(command("adam"))
    yield Row("Adam step that shares the cache with the next", adam_name, shared, adam_peer, None)

    million, whole = bench.usages(
        [*command("adam"), "--steps", 10**6, "--timing-only"],
        [*command("adam"), "--steps", 10, "--output", bench.folder / "new.safetensors"],
    )
    yield Row(
        "A million steps, `--timing-only`, whole process",
        f"one step of {adam_name}",
        million.seconds,
        adam_peer,
        5,
    )
    simulated = sum(bench.summary(*command("adam"))["memory"]["per_tile_bytes"])
    yield Row(
        "Peak memory of ten Adam steps",
        "simulated memory",
        whole.peak_bytes,
        simulated,
        1.5 + 50e6 / simulated,
        "B",
    )
    yield Row("The same", "1 GB", whole.peak_bytes, 1e9, 1, "B")


def interrupted(bench: Bench, command: list[object], dtype: str) -> Json:
    """The same program, but each step's weights are read, so all of the step must be done before the next."""
    path = bench.folder / "emitted.json"
    bench.once(*command, "--timing-only", "--emit", path)
    program: Json = json.loads(path.read_text())
    name, optimizer = next(iter(program["optimizers"].items()))
    look = {"op": "copy", "dst": "probe", "src": f"`{optimizer['weights'][0]}`.reshape(-1)[0]"}
    program["tensors"]["probe"] = tensor(type=dtype)
    program["params"] = {**program.get("params", {}), "trips": 1}
    program["program"] = [
        {"op": "repeat", "count": "$trips", "body": [{"op": "optimizer_step", "optimizer": name}, look]}
    ]
    return program


def bandwidth(bench: Bench) -> float:
    """Bytes read and written each second by `a += b` on arrays far larger than the cache."""
    a, b = torch.ones(2**26), torch.ones(2**26)
    return 3 * a.nbytes / bench.peer(lambda: a.add_(b))
