"""Optimizer steps on ResNet-50, beside `torch.optim`."""

import json
from collections.abc import Iterator, Sequence

import torch
from huggingface_hub import hf_hub_download
from measure import Bench, Json, Row, tensor
from safetensors.torch import load_file

FEW, MANY = 2, 22


def rows(bench: Bench) -> Iterator[Row]:
    checkpoint = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    weights = [value for value in load_file(checkpoint).values() if value.is_floating_point()]
    for weight in weights:
        weight.grad = torch.randn_like(weight) * 0.01

    def command(kind: str, *settings: str, dtype: str = "f32") -> list[object]:
        flags = [part for setting in settings for part in ("--set", setting)]
        return ["optimizer", checkpoint, "--kind", kind, "--type", dtype, *flags]

    def step(arguments: Sequence[object], flag: Sequence[str] = ("--steps", "")) -> float:
        few, many = bench.usages(*([*arguments, flag[0], f"{flag[1]}{steps}"] for steps in (FEW, MANY)))
        return (many.seconds - few.seconds) / (MANY - FEW)

    fused = bench.peer(torch.optim.AdamW(weights, weight_decay=0.01, fused=True).step)
    adam = step(command("adam"))
    yield Row("Adam step on ResNet-50", "`AdamW(fused=True)`", adam, fused, 1)
    decayed = step(command("adam", "weight_decay=0.01"))
    yield Row("The same with weight decay", "`AdamW(fused=True)`", decayed, fused, 1)

    peer = bench.peer(torch.optim.SGD(weights, lr=0.1, momentum=0.9, fused=True).step)
    yield Row(
        "`sgd1` step with momentum", "`SGD(fused=True)`", step(command("sgd1", "momentum=0.9")), peer, 1
    )

    half = step(command("adam", "state_type=f32", "float.stochastic_rounding=true", dtype="f16"))
    yield Row("Adam step, `f16` weights, stochastic rounding", "our `f32` step", half, adam, 2)

    lone = step(["run", bench.file("lone", interrupted(bench, command("adam")))], ("--set", "trips="))
    peer = bench.peer(torch.optim.AdamW(weights, weight_decay=0.01, foreach=True).step)
    yield Row("Adam step that cannot share the cache with the next", "`AdamW(foreach=True)`", lone, peer, 1)
    streaming = 28 * sum(weight.numel() for weight in weights) / bandwidth(bench)
    yield Row("That lone step", "28 bytes a weight at the host's bandwidth", lone, streaming, None)
    yield Row("The step of the first row", "the same", adam, streaming, None)

    million, whole = bench.usages(
        [*command("adam"), "--steps", 10**6, "--timing-only"],
        [*command("adam"), "--steps", 10, "--output", bench.folder / "new.safetensors"],
    )
    yield Row("A million steps, `--timing-only`, whole process", "one fused step", million.seconds, fused, 5)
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


def interrupted(bench: Bench, command: list[object]) -> Json:
    """The same program, but each step's weights are read, so all of the step must be done before the next."""
    path = bench.folder / "emitted.json"
    bench.once(*command, "--timing-only", "--emit", path)
    program: Json = json.loads(path.read_text())
    name, optimizer = next(iter(program["optimizers"].items()))
    for weight in optimizer["weights"]:
        program["tensors"][weight]["init"] = 0.5
    look = {"op": "copy", "dst": "probe", "src": f"`{optimizer['weights'][0]}`.reshape(-1)[0]"}
    program["tensors"]["probe"] = tensor()
    program["params"] = {**program.get("params", {}), "trips": 1}
    program["program"] = [
        {"op": "repeat", "count": "$trips", "body": [{"op": "optimizer_step", "optimizer": name}, look]}
    ]
    return program


def bandwidth(bench: Bench) -> float:
    """Bytes read and written each second by `a += b` on arrays far larger than the cache."""
    a, b = torch.ones(2**26), torch.ones(2**26)
    return 3 * a.nbytes / bench.peer(lambda: a.add_(b))
