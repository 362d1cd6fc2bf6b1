"""Trains `models/digits.onnx` on a simulated IPU, and tries it on digits that it has not seen.

`models/digits.npz` is the test set of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), as scikit-learn distributes it.
"""

from pathlib import Path
from typing import Any

import numpy as np

import ipusim

MODELS = Path(__file__).parent / "models"
STEPS, BATCH, HELD_OUT = 100, 32, 300
LEARNING_RATE, MOMENTUM = 0.02, 0.9


def load() -> tuple[dict[str, Any], dict[str, Any]]:
    """A batch for each step, and the digits that are in none of them."""
    random = np.random.default_rng(0)
    with np.load(MODELS / "digits.npz") as file:
        digits = {"images": file["images"].astype(np.float32), "labels": file["labels"].astype(np.int64)}
    unseen, seen = np.split(random.permutation(len(digits["labels"])), [HELD_OUT])
    batches = np.resize(seen, (STEPS, BATCH))
    return {name: a[batches] for name, a in digits.items()}, {name: a[unseen] for name, a in digits.items()}


def train(batches: dict[str, Any]) -> ipusim.Result:
    return ipusim.model(
        MODELS / "digits.onnx",
        inputs=batches,
        train="sgd2",
        loss="cross_entropy",
        steps=STEPS,
        learning_rate=LEARNING_RATE,
        momentum=MOMENTUM,
    )


def accuracy(trained: ipusim.Result, unseen: dict[str, Any]) -> float:
    inputs = {**trained.outputs, "images": unseen["images"]}
    scores = ipusim.model(MODELS / "digits.onnx", inputs=inputs).outputs["scores"]
    return float(np.mean(scores.argmax(-1) == unseen["labels"]))


if __name__ == "__main__":
    batches, unseen = load()
    trained = train(batches)
    first, *_, last = trained.outputs["loss"]
    print(f"{STEPS} steps take {trained.seconds * 1e3:.1f} ms on the IPU")
    print(f"The loss falls from {first:.2f} to {last:.2f}")
    print(f"It reads {accuracy(trained, unseen):.0%} of {HELD_OUT} other digits")
