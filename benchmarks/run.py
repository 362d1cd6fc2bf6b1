"""Runs each benchmark beside its peer, on the same threads, and prints a Markdown table."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import compiling
import convolutions
import engine
import optimizers
import scaling
import torch
from measure import Bench

GROUPS = {
    "optimizers": optimizers.rows,
    "engine": engine.rows,
    "scaling": scaling.rows,
    "compiling": compiling.rows,
    "convolutions": convolutions.rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)"
    )
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/ipusim")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--repeats", type=int, default=7, help="runs of each command, of which the best counts"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    torch.set_num_threads(options.threads)

    print(f"PyTorch {torch.__version__}, CPython {sys.version.split()[0]}, {options.threads} threads\n")
    print("| work | ipusim | peer | peer's figure | ratio | target |\n|---|--:|---|--:|--:|---|")
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.binary.resolve(), options.threads, options.repeats, Path(folder))
        for group in options.groups or GROUPS:
            for row in GROUPS[group](bench):
                print(row.markdown(), flush=True)
                missed += not row.holds
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
