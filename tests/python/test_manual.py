"""Runs what the manual shows, and holds it to what it says is printed."""

import csv
import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, ROOT
from pages import PAGES, blocks, shell

ENVIRONMENT = {**os.environ, "PATH": f"{BINARY.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}

# `test_install.py` runs the first, and the others show no commands.
RUN_HERE = [
    page
    for page in PAGES
    if page.name not in ("install.md", "accuracy.md", "model-accuracy.md", "glossary.md", "CHANGELOG.md")
]

RUST_BLOCKS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, (language, _, code) in enumerate(blocks(page.read_text()))
    if language == "rust"
}
# The blocks leave this function to the reader.
READERS_OWN = 'unsafe extern "Rust" { safe fn build_graph() -> ipusim::Graph; }'


def run_transcript(text, folder):
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        stated = re.search(r"# exits with (\d+)$", line)
        printed = shell(line, folder, ENVIRONMENT, exit_code=int(stated[1]) if stated else 0)
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"$ {line}\n{printed}"


def run_session(text, names):
    failures = []
    session = doctest.DocTestParser().get_doctest(text, names, "page", None, 0)
    # By default it takes pytest's `-v` for its own, and then reports what passes too.
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    runner.run(session, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)
    names.update(session.globs)


def cycles_in_tables(text):
    """Each count of cycles, under its point: its row's first cells, and whether its column is a merged one."""
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *rows = [
            [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()
        ]
        columns = [at for at, title in enumerate(header) if title in ("cycles", "merged: cycles")]
        for row in rows:
            for at in columns:
                yield (*row[: columns[0]], header[at].startswith("merged")), row[at].replace(",", "")


def cycles_in_csv(printed):
    """The cycles of each point of a sweep that was printed, keyed as `cycles_in_tables` keys them."""
    lines, cycles = printed.splitlines(), {}
    header = next((at for at, line in enumerate(lines) if ",total_cycles," in line), len(lines))
    for row in csv.DictReader(lines[header:]):
        merged = row.pop("merge_updates", "false") == "true"
        varied = list(row.values())[: list(row).index("total_cycles")]
        cycles[(*varied, merged)] = row["total_cycles"]
    return cycles


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_a_pages_commands_run(page, tmp_path, monkeypatch, checkpoint):
    if page.name == "tutorial.md":
        # Its reader has only what pip installed.
        monkeypatch.setitem(ENVIRONMENT, "PATH", ENVIRONMENT["PATH"].partition(":")[2])
    else:
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "model.safetensors").symlink_to(checkpoint("timm/resnet50.a1_in1k"))
    monkeypatch.chdir(tmp_path)
    text, names, swept = page.read_text(), {"__name__": "__main__"}, {}
    for language, title, code in blocks(text):
        if title:
            (tmp_path / title).write_text(code)
        elif language == "sh" and code.startswith("cargo run"):
            # Cargo has built the binary already, and the second line is what is running these tests.
            run, test = code.splitlines()
            shell(run.replace("cargo run --release --", "ipusim"), tmp_path, ENVIRONMENT)
            assert test.startswith("scripts/test ")
        elif language == "sh":
            swept |= cycles_in_csv(shell(code, tmp_path, ENVIRONMENT))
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
    shown = dict(cycles_in_tables(text))
    assert shown == {point: swept.get(point) for point in shown}


@pytest.mark.parametrize("code", RUST_BLOCKS.values(), ids=RUST_BLOCKS)
def test_a_rust_block_compiles_or_is_quoted_from_the_source(code):
    if quoted := re.match(r"// From (\S+)\n", code):
        parts = re.split(r"^ *// \.\.\.\n", code[quoted.end() :], flags=re.MULTILINE)
        assert re.search(".*".join(map(re.escape, parts)), (ROOT / quoted[1]).read_text(), re.DOTALL)
        return
    # The library that the binary was built with is at hand, so `rustc` has only the block to check.
    built = BINARY.parent / "deps"
    library = max(built.glob("libipusim-*.rlib"), key=lambda path: path.stat().st_mtime)
    rustc = ["rustc", "-", "--edition=2024", "--test", "--emit=metadata=-", f"--extern=ipusim={library}"]
    done = subprocess.run(
        [*rustc, f"-Ldependency={built}"], input=(code + READERS_OWN).encode(), capture_output=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()
    ] == []
