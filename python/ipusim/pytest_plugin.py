"""The `assert_cycles` fixture and the `--ipusim-bless` flag, which pytest finds by itself."""

import hashlib
import os
import re
from collections.abc import Callable
from typing import Any

import pytest

from . import testing


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--ipusim-bless", action="store_true", help="write ipusim's cycle baselines")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--ipusim-bless"):
        patch = pytest.MonkeyPatch()
        patch.setenv("IPUSIM_BLESS", "1")
        config.add_cleanup(patch.undo)


@pytest.fixture
def assert_cycles(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`ipusim.testing.assert_cycles`, with a baseline named after the test, in `cycles/` beside its file."""
    calls = 0

    def check(subject: Any, baseline: Any = None, **choices: Any) -> None:
        __tracebackhide__ = True
        nonlocal calls
        if baseline is None and not isinstance(subject, str | os.PathLike):
            calls += 1
            test = request.node.nodeid.partition("::")[2].replace("::", ".") + (
                f".{calls}" if calls > 1 else ""
            )
            baseline = request.path.parent / "cycles" / f"{request.path.stem}.{_file_name(test)}.cycles.json"
        testing.assert_cycles(subject, baseline, **choices)

    return check


def _file_name(test: str) -> str:
    """Tests whose names differ only in what a file's name cannot hold still get a file each."""
    safe = re.sub(r"[^\w.=\[\]-]", "_", test, flags=re.ASCII)[:120]
    return safe if safe == test else f"{safe}-{hashlib.sha256(test.encode()).hexdigest()[:8]}"
