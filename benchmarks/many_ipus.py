"""The time and memory of choosing a pipeline's stages, and of searching for a model's best set-up."""

from collections.abc import Iterator

import torch
from measure import Bench, Row
from models import GIGABYTE, MATMUL, export

TRAINING = ["--type", "f16", "--train", "adam", "--loss", "cross_entropy"]


def rows(bench: Bench) -> Iterator[Row]:
    square = torch.rand(2048, 2048)
    matmul = bench.peer(lambda: torch.matmul(square, square))

    gpt2 = [export(bench, "GPT2LMHeadModel", "--train"), *TRAINING, "--dim", "batch=1", "--dim", "seq=1024"]
    machine = ["--recompute", "--ipus", 4, "--replicas", 16, "--micro-batches", 2048]
    [split] = bench.usages(["model", *gpt2, *machine, "--timing-only", "--allow-oversize"])
    yield Row(
        "Timing GPT-2's training, with stages chosen for 16 × 4 IPUs", MATMUL, split.seconds, matmul, 150
    )
    yield Row("The same: memory", "1 GB", split.peak_bytes, GIGABYTE, 1, "B")

    bert = [export(bench, "BertForQuestionAnswering", "--train"), *TRAINING, "--dim", "seq=128"]
    search = bench.once("tune", *bert, "--ipus", 16, "--global-batch", 1024)
    yield Row("Tuning BERT-base's training for 16 IPUs, once", MATMUL, search.seconds, matmul, 1000)
    yield Row("The same: memory", "2 GB", search.peak_bytes, 2 * GIGABYTE, 1, "B")
