"""The manual's pages, and the blocks of code on them."""

import re
import subprocess

from conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(text):
    """The language, the title and the text of each fenced block."""
    return re.findall(r'^```(\w*)(?: title="(.*)")?\n((?s:.*?))^```', text, re.MULTILINE)


def shell(script, folder, environment, exit_code=0):
    """What a script prints, on either stream. It must exit with `exit_code`."""
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == exit_code, f"{script}\nexited with {done.returncode}\n{done.stdout[-5000:]}"
    return done.stdout
