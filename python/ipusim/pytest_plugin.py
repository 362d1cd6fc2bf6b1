"""The `assert_cycles` fixture and the `--ipusim-bless` flag, which pytest finds by itself."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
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
            baseline = _baseline(request, calls, testing.blesses(choices.get("bless")))
        testing.assert_cycles(subject, baseline, **choices)

    return check


def _baseline(request: pytest.FixtureRequest, call: int, blessing: bool) -> Path:
    """A name that could be another test's too, even where file names ignore case, gets a hash."""
    test, stem = request.node.nodeid.partition("::")[2], request.path.stem
    dotted = test.replace("::", ".") + (f".{call}" if call > 1 else "")
    safe = re.sub(r"[^\w.=\[\]-]", "_", dotted, flags=re.ASCII)[:120]
    is_plain = safe == dotted and "::" not in test and f"{stem}{safe}".islower()
    own = safe if is_plain else f"{safe}-{_digest(f'{stem}::{test}#{call}')}"
    older = safe if safe == dotted else f"{safe}-{_digest(dotted)}"
    own_path, older_path = (
        request.path.parent / "cycles" / f"{stem}.{name}.cycles.json" for name in (own, older)
    )
    # Baselines that users stored under the shorter name still open.
    return older_path if not blessing and not own_path.exists() and older_path.exists() else own_path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
