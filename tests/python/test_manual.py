"""Runs what the manual shows, and holds it to what it says is printed."""

import doctest
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conftest import BINARY, ROOT
from pages import PAGES, blocks, shell

ENVIRONMENT = {**os.environ, "PATH": f"{BINARY.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}

# `test_install.py` runs the first, and the second shows no commands.
RUN_HERE = [page for page in PAGES if page.name not in ("install.md", "accuracy.md")]


def run_transcript(text, folder):
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        printed = shell(line, folder, ENVIRONMENT, check=False)
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"$ {line}\n{printed}"


def run_session(text, names):
    failures = []
    session = doctest.DocTestParser().get_doctest(text, names, "page", None, 0)
    doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)
    names.update(session.globs)


def cycles_in_tables(text):
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *rows = [line.split("|") for line in table.splitlines()]
        columns = [at for at, title in enumerate(header) if title.strip() in ("cycles", "merged: cycles")]
        yield from (row[at].strip().replace(",", "") for row in rows for at in columns)


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_a_pages_commands_run(page, tmp_path, monkeypatch, checkpoint):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "model.safetensors").symlink_to(checkpoint("timm/resnet50.a1_in1k"))
    monkeypatch.chdir(tmp_path)
    text, names, printed = page.read_text(), {"__name__": "__main__"}, ""
    for language, title, code in blocks(text):
        if title:
            (tmp_path / title).write_text(code)
        elif language == "sh" and code.startswith("cargo run"):
            # `test_install.py` runs the first, and the second is what is running these tests.
            assert [line.split()[0] for line in code.splitlines()] == ["cargo", "scripts/test"]
        elif language == "sh":
            printed += shell(code, tmp_path, ENVIRONMENT)
        elif language == "console":
            run_transcript(code, tmp_path)
        elif language == "python":
            exec(code, names)
        elif language == "pycon":
            run_session(code, names)
        elif language == "yaml":
            [line] = re.findall(r"- (?:run: )?(ipusim .*)", code)
            shell(line, tmp_path, ENVIRONMENT)
        else:
            assert language in ("json", "rust", "sql", "text"), "say which language a block is in"
    for cycles in cycles_in_tables(text):
        assert f",{cycles}," in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
