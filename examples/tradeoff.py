"""Which optimizer, in which precision, can one IPU afford for a model?

Plots the time of a step against the fullest tile's memory, for five optimizers in four precisions.

    python examples/tradeoff.py [CHECKPOINT] [--output tradeoff.png]

Without a checkpoint, it takes the shapes of a twelve-layer encoder of 66M weights.
"""

import argparse

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import ipusim

KINDS = ["sgd1", "adagrad", "adamax", "adam", "lamb"]
MARKERS = {("f32", "f32"): "o", ("f32", "f16"): "s", ("f16", "f32"): "^", ("f16", "f16"): "v"}


def encoder(layers: int = 12, width: int = 576, words: int = 32_000) -> dict[str, list[int]]:
    parts = {"qkv": (3, 1), "out": (1, 1), "up": (4, 1), "down": (1, 4)}
    shapes = {"embedding": [words, width]}
    for layer in range(layers):
        for part, (rows, columns) in parts.items():
            shapes[f"{layer}.{part}.weight"] = [rows * width, columns * width]
            shapes[f"{layer}.{part}.bias"] = [rows * width]
    return shapes


def plot(rows: ipusim.Rows, tile_bytes: int) -> Figure:
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for row in rows:
        colour, marker = f"C{KINDS.index(row['kind'])}", MARKERS[row["type"], row["state_type"]]
        face = colour if row["max_tile_bytes"] <= tile_bytes else "none"
        point = row["max_tile_bytes"] / 1024, row["seconds"] * 1e3
        axes.scatter(*point, marker=marker, s=60, facecolors=face, edgecolors=colour)
    axes.axvline(tile_bytes / 1024, color="grey", linestyle="--")
    axes.set_xlabel("Fullest tile, KiB. Hollow points, right of the line, do not fit")
    axes.set_ylabel("One simulated step, ms")
    axes.set_yscale("log")
    keys = [Line2D([], [], color=f"C{number}", linewidth=6, label=kind) for number, kind in enumerate(KINDS)]
    for (weights, state), marker in MARKERS.items():
        label = f"{weights} weights, {state} state"
        keys.append(Line2D([], [], color="grey", linestyle="", marker=marker, label=label))
    figure.legend(handles=keys, loc="outside right upper", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description="Plots optimizers' time against their memory.")
    parser.add_argument("checkpoint", nargs="?", help="a .safetensors file or a model folder")
    parser.add_argument("--output", default="tradeoff.png")
    arguments = parser.parse_args()

    vary = {"kind": KINDS, "type": ["f32", "f16"], "state_type": ["f32", "f16"]}
    rows = ipusim.sweep_optimizer(arguments.checkpoint or encoder(), vary, allow_oversize=True)
    for row in rows:
        if row["status"] != "ok":
            raise SystemExit(row["message"])

    tile_bytes = ipusim.run(ipusim.Graph()).memory["limit_bytes"]
    plot(rows, tile_bytes).savefig(arguments.output, dpi=120)
    fitting = sum(row["max_tile_bytes"] <= tile_bytes for row in rows)
    print(f"{fitting} of {len(rows)} choices fit. Wrote {arguments.output}")


if __name__ == "__main__":
    main()
