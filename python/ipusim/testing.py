"""Pins cycle counts in tests, with the baselines of `ipusim check`."""

import os
from typing import Literal

from . import _native
from ._errors import InputError
from ._job import Program
from ._result import Result
from ._run import run
from ._values import FilePath

__all__ = ["assert_cycles"]


def blesses(choice: bool | None) -> bool:
    return os.environ.get("IPUSIM_BLESS") in ("1", "true") if choice is None else bool(choice)


def assert_cycles(
    subject: Program | Result,
    baseline: FilePath | None = None,
    *,
    tolerance: str = "0%",
    fail_on: Literal["change", "increase"] = "change",
    bless: bool | None = None,
) -> None:
    """Fails, with the steps that moved, if the cycles, seconds or bytes are not a baseline's.

    Args:
        subject: A result, a `Graph`, a dict or a program file. Without `baseline`, it is a program file or a
            folder of them, which is checked as `ipusim check` does.
        tolerance: The drift allowed, such as `2%`.
        fail_on: `increase` lets gains pass.
        bless: Write the baseline instead. By default, whether `IPUSIM_BLESS` is `1`.
    """
    __tracebackhide__ = True
    if fail_on not in ("change", "increase"):
        raise InputError(f"`fail_on` is 'change' or 'increase', not {fail_on!r}")
    bless = blesses(bless)
    choices = str(tolerance), fail_on == "increase", bless
    if baseline is not None:
        result = subject if isinstance(subject, Result) else run(subject, timing_only=True)
        if bless:
            os.makedirs(os.path.dirname(os.path.abspath(baseline)), exist_ok=True)
        report = result._record().check(baseline, choices)
    elif isinstance(subject, str | os.PathLike):
        report = _native.check_programs(subject, choices)
    else:
        raise InputError("only a program file has a baseline of its own: give the path of one")
    if report:
        hint = "To accept a change, run the test with IPUSIM_BLESS=1."
        raise AssertionError(f"the cycle check failed:\n{report}\n{hint}")
