"""The time that values add to a run, beside the fastest library that does the same maths."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from measure import Bench, Json, Row, output_of, repeat, tensor

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def rows(bench: Bench) -> Iterator[Row]:
    yield matmul(bench)
    yield conjugate_gradient(bench)
    yield inference(bench)
    yield training(bench)


def seconds_of_values(bench: Bench, command: Sequence[object]) -> float:
    """A whole process, less the same process under `--timing-only`."""
    values, timing = bench.usages(command, [*command, "--timing-only"])
    return values.seconds - timing.seconds


def normal(*shape: int, seed: int) -> Json:
    return tensor(*shape, init={"normal": {"seed": seed}})


def matmul(bench: Bench, size: int = 2048) -> Row:
    tensors = {name: normal(size, size, seed=seed) for seed, name in enumerate("abc")}
    product = {"op": "matmul", "out": "c", "a": "a", "b": "b"}
    ours = seconds_of_values(bench, bench.program("matmul", [product], tensors, outputs=["c"]))
    left, right = torch.randn(size, size), torch.randn(size, size)
    return Row("`f32` 2048³ matmul", "`torch.matmul`", ours, bench.peer(lambda: left @ right), 2)


def conjugate_gradient(bench: Bench, size: int = 512, trips: int = 100) -> Row:
    """Poisson's equation on a square grid, with every mapping left at its default."""
    inner = "p[1:-1,1:-1]"
    trip = [
        {
            "op": "map",
            "out": "Ap",
            "expr": f"4*{inner} - p[:-2,1:-1] - p[2:,1:-1] - p[1:-1,:-2] - p[1:-1,2:]",
        },
        {"op": "map", "out": "t", "expr": f"{inner} * Ap"},
        {"op": "reduce", "kind": "sum", "x": "t", "out": "pAp"},
        {"op": "map", "out": "alpha", "expr": "rr / pAp"},
        {"op": "scaled_add", "dst": "x", "src": inner, "scale": "alpha"},
        {"op": "map", "out": "r", "expr": "r - alpha * Ap"},
        {"op": "reduce", "kind": "square_sum", "x": "r", "out": "rr_new"},
        {"op": "map", "out": "beta", "expr": "rr_new / rr"},
        {"op": "copy", "dst": "rr", "src": "rr_new"},
        {"op": "map", "out": inner, "expr": f"r + beta * {inner}"},
    ]
    start = [
        {"op": "copy", "dst": inner, "src": "r"},
        {"op": "reduce", "kind": "square_sum", "x": "r", "out": "rr"},
    ]
    tensors = {
        **{name: tensor(size, size, init=0) for name in ("x", "Ap", "t")},
        **{name: tensor() for name in ("rr", "rr_new", "pAp", "alpha", "beta")},
        "r": normal(size, size, seed=1),
        "p": tensor(size + 2, size + 2, init=0),
    }
    program = bench.program("cg", [*start, repeat(trips, *trip)], tensors, outputs=["x", "rr"], target="bow")
    source = np.random.default_rng(1).standard_normal((size, size), np.float32)

    def solve() -> None:
        x, r, padded = np.zeros_like(source), source.copy(), np.pad(source, 1)
        p, rr = padded[1:-1, 1:-1], np.vdot(r, r)
        for _ in range(trips):
            product = 4 * p - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]
            alpha = rr / (p * product).sum()
            x += alpha * p
            r -= alpha * product
            rr, before = np.vdot(r, r), rr
            p[...] = r + rr / before * p

    work = f"{trips} trips of a conjugate gradient on {size} × {size}"
    return Row(work, "NumPy", seconds_of_values(bench, program), bench.peer(solve), 1.5)


def tokens(batch: int, length: int) -> dict[str, Any]:
    words = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": np.zeros_like(words)}


def inference(bench: Bench) -> Row:
    path, inputs = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tokens(8, 128)
    np.savez(bench.folder / "tokens.npz", **inputs)
    ours = seconds_of_values(bench, ["model", path, "--input", bench.folder / "tokens.npz"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = bench.threads
    session = onnxruntime.InferenceSession(path, options)
    peer = bench.peer(lambda: session.run(None, inputs))
    return Row("all-MiniLM-L6-v2, 8 × 128 tokens", "onnxruntime", ours, peer, 4)


def training(bench: Bench) -> Row:
    path, inputs = bench.folder / "minilm.onnx", tokens(4, 64)
    output_of([sys.executable, "-m", "ipusim", "export", MINILM, str(path), "--train"])
    module = transformers.AutoModel.from_pretrained(MINILM).train()
    labels = torch.randn(4, 64, module.config.hidden_size)
    np.savez(bench.folder / "batch.npz", **inputs, labels=labels.numpy())
    step = ["model", path, "--train", "adam", "--loss", "mse", "--input", bench.folder / "batch.npz"]
    ours = seconds_of_values(bench, [*step, "--partial-input"])
    optimizer = torch.optim.Adam(module.parameters(), fused=True)
    batch = {name: torch.from_numpy(array) for name, array in inputs.items()}

    def train() -> None:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(module(**batch).last_hidden_state, labels)
        torch.autograd.backward(loss)
        optimizer.step()

    return Row("Its Adam training step, 4 × 64 tokens", "PyTorch", ours, bench.peer(train), 5)
