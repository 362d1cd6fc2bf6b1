"""A sweep's progress, as one line on stderr."""

import sys
import time
from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], object]


def reporter(progress: bool | Progress | None, is_total_known: bool = True) -> Progress:
    """By default it shows in a terminal or a notebook, once the sweep has proved long."""
    if callable(progress):
        return progress
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (is_watched if progress is None else progress):
        return lambda done, total: None
    started = time.monotonic()
    due, has_shown = started + (0 if progress else 0.5), False

    def show(done: int, total: int) -> None:
        nonlocal due, has_shown
        now = time.monotonic()
        if now >= due or (has_shown and done == total):
            due, has_shown = now + 0.2, True
            count = f"{done:,}/{total:,}" if is_total_known else f"{done:,}"
            end = "\n" if done == total and is_total_known else ""
            print(f"\r{count} points, {now - started:.0f} s", end=end, file=sys.stderr, flush=True)

    return show
