"""Runs each benchmark beside its peer, on the same threads, and prints a Markdown table."""

import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import compiling
import convolutions
import engine
import many_ipus
import models
import optimizers
import report
import scaling
import slow_cases
import torch
import values
from measure import Bench

GROUPS = {
    "values": values.rows,
    "optimizers": optimizers.rows,
    "engine": engine.rows,
    "scaling": scaling.rows,
    "compiling": compiling.rows,
    "convolutions": convolutions.rows,
    "models": models.rows,
    "report": report.rows,
    "many_ipus": many_ipus.rows,
    "slow_cases": slow_cases.rows,
}


def processor() -> str:
    """A virtual machine may hide the processor's full name, so its family and model are given too."""
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)", info.read_text(), re.MULTILINE)) if info.exists() else {}
    if not {"model name", "cpu family", "model"} <= fields.keys():
        return platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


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

    software = f"{platform.system()}, PyTorch {torch.__version__} and CPython {platform.python_version()}"
    print(f"Measured on {options.threads} threads of {processor()}, with {software}.\n")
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
