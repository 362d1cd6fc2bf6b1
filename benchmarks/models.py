"""The time and memory of timing whole models, which are exported without their weights."""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers
from measure import Bench, Row, Usage, output_of

GIGABYTE = 1e9
MATMUL = "`torch.matmul`, `f32` 2048³"
BATCH = ["--type", "f16", "--timing-only", "--allow-oversize", "--dim", "batch=8"]
SEQUENCES = [*BATCH, "--dim", "seq=128"]
LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}


def rows(bench: Bench) -> Iterator[Row]:
    square = torch.rand(2048, 2048)
    matmul = bench.peer(lambda: torch.matmul(square, square))

    def against_matmul(work: str, usage: Usage, target: float) -> Iterator[Row]:
        yield Row(f"Timing {work}", MATMUL, usage.seconds, matmul, target)
        yield Row("The same: memory", "1 GB", usage.peak_bytes, GIGABYTE, 1, "B")

    base, deep = bench.usages(
        *(["model", export(bench, "BertModel", num_hidden_layers=count), *SEQUENCES] for count in (12, 120))
    )
    yield from against_matmul("BERT-base, 8 × 128, `f16`", base, 30)
    yield from against_smaller("Ten times its layers", "BERT-base", deep, base, 5)
    for name, family in ("ResNet-50", "ResNet"), ("ViT-base", "ViT"):
        [usage] = bench.usages(
            ["model", export(bench, f"{family}ForImageClassification", num_labels=1000), *BATCH]
        )
        yield from against_matmul(f"{name}, batch 8, `f16`", usage, 30)

    large = export(bench, "BertForMaskedLM", "--train", **LARGE)
    step = ["model", large, *SEQUENCES, "--train", "lamb", "--loss", "cross_entropy", "--recompute"]
    one, many = bench.usages(step, [*step, "--micro-batches", 2048, "--replicas", 16])
    yield from against_matmul("a step of BERT-large, 8 × 128, `f16`, LAMB, recomputed", one, 100)
    yield from against_smaller("2,048 micro-batches on 16 replicas", "one on one", many, one, 2)


def against_smaller(work: str, peer: str, larger: Usage, smaller: Usage, target: float) -> Iterator[Row]:
    yield Row(f"{work}: time", peer, larger.seconds, smaller.seconds, target)
    yield Row("The same: memory", peer, larger.peak_bytes, smaller.peak_bytes, target, "B")


def export(bench: Bench, architecture: str, *flags: str, **sizes: int) -> Path:
    """The sizes that are not given are those of the architecture's base model."""
    folder = bench.folder / "-".join(map(str, [architecture, *sizes.values()]))
    config = getattr(transformers, architecture).config_class(architectures=[architecture], **sizes)
    config.save_pretrained(folder)
    path = folder / "model.onnx"
    output_of([sys.executable, "-m", "ipusim", "export", str(folder), str(path), "--no-weights", *flags])
    return path
