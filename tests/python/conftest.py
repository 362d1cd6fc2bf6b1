"""Fixtures that the tests share: the binary, real checkpoints and a browser."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("IPUSIM", ROOT / "target/release/ipusim")).resolve()

pytest_plugins = ["pytester"]


def command(*arguments, **options):
    """Runs the binary, and returns what it printed."""
    done = subprocess.run([BINARY, *arguments], capture_output=True, encoding="utf-8", timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def example(name):
    return str(ROOT / "examples" / f"{name}.json")


ENDLESS = {
    "format": 1,
    "params": {"n": 1, "endless": True},
    "tensors": {
        "x": {"type": "u32", "shape": ["$n"], "init": 1},
        "odd": {"type": "bool", "init": "$endless"},
    },
    "program": [
        {
            "op": "repeat_while_true",
            "predicate": "odd",
            "body": [
                {"op": "map", "out": "x", "expr": "x + 2"},
                {"op": "map", "out": "odd", "expr": "x[0] % 2 == 1"},
            ],
        }
    ],
    "outputs": ["x"],
}
"""Its loop never ends, and the simulator cannot tell."""


@pytest.fixture
def ipusim(tmp_path):
    """Runs a command in `tmp_path`, and returns its JSON summary and its stderr."""

    def run(*arguments, exit_code=0):
        command = [BINARY, *arguments, "--json"]
        done = subprocess.run(
            command, check=False, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300
        )
        assert done.returncode == exit_code, done.stderr
        return json.loads(done.stdout), done.stderr

    return run


@pytest.fixture
def simulate(ipusim, tmp_path):
    """As `ipusim`, for a program."""

    def run(program, *flags, exit_code=0):
        (tmp_path / "p.json").write_text(json.dumps({"format": 1, **program}))
        return ipusim("run", "p.json", *flags, exit_code=exit_code)

    return run


@pytest.fixture(scope="session")
def checkpoint():
    """The path of a Hugging Face model's weights, which are downloaded once."""
    from huggingface_hub import hf_hub_download

    return lambda model: hf_hub_download(model, "model.safetensors")


def find_chromium(playwright):
    """The browser that `CHROMIUM` names, or else the system's, or else the one that Playwright installed."""
    usual = ["chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path]
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else usual
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"no Chromium among {names}: run `playwright install chromium`, or set CHROMIUM to its path"
    return path


@pytest.fixture(scope="session")
def chromium():
    # Imported here, so that the tests with no browser run without Playwright.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(playwright))
