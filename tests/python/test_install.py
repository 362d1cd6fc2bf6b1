"""One install of each kind that the manual shows, from a copy of the checkout into an empty place.

Most are whole builds. The manual's other commands differ from these only in where they find the source.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from conftest import ROOT, command, example
from pages import blocks, shell

PAGE = (ROOT / "docs/install.md").read_text()
SHOWN = [code for _, _, code in blocks(PAGE)] + re.findall(r"In a checkout, `(.*?)`", PAGE)
MAIN_JOB = "run train.json --set steps=2 --set target.tiles=16 --json"


def shown(*starts):
    return [code for code in SHOWN if code.startswith(starts)]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    for name in subprocess.check_output(
        "git ls-files -zco --exclude-standard".split(), cwd=ROOT, text=True
    ).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = "-c user.name=ipusim -c user.email=ipusim@localhost -c commit.gpgsign=false"
    shell(f"git init --quiet; git add --all; git {author} commit --quiet --message copy", copy, os.environ)
    return copy


@pytest.fixture(scope="module")
def builds():
    """The folder that the builds share. Cargo can take an earlier run's build of our crates for this source's."""
    folder = ROOT / "target/installs"
    for fingerprint in list(folder.glob("*/.fingerprint/ipusim*")):
        shutil.rmtree(fingerprint)
    return folder


@pytest.fixture
def environment(repository, builds, tmp_path):
    shutil.copy(example("train"), tmp_path)
    return {
        **os.environ,
        "REPOSITORY": repository.as_uri(),
        "CARGO_INSTALL_ROOT": str(tmp_path / "installed"),
        "PATH": f"{tmp_path / 'installed/bin'}:{os.environ['PATH']}",
        # Builds share their dependencies, and skip the optimizer, to keep this to a few minutes.
        "CARGO_TARGET_DIR": str(builds),
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
        "CARGO_PROFILE_DEV_DEBUG": "false",
        "CARGO_INCREMENTAL": "0",
    }


def assert_runs_the_main_job(folder, environment):
    expected = command(*MAIN_JOB.split(), cwd=folder)
    assert shell(f"installed/bin/ipusim {MAIN_JOB}", folder, environment) == expected
    return json.loads(expected)


def default_members(repository):
    """The packages that Cargo works on when it is given no names."""
    query = "cargo metadata --no-deps --format-version 1".split()
    metadata = json.loads(subprocess.check_output(query, cwd=repository))
    return [each for each in metadata["packages"] if each["id"] in metadata["workspace_default_members"]]


def test_every_command_of_the_page_is_of_a_kind_that_is_run_here():
    assert shown("cargo install", "pip", "cargo add", "cargo package", "source <(ipusim") == SHOWN


def test_cargo_finds_the_command_in_a_checkout(repository):
    """`cargo run` needs there to be only one binary, and `cargo install --path` needs its folder."""
    [script] = shown("cargo install --locked --path")
    binaries = [
        (target["name"], package["manifest_path"])
        for package in default_members(repository)
        for target in package["targets"]
        if target["kind"] == ["bin"]
    ]
    assert binaries == [("ipusim", str(repository / script.split()[-1] / "Cargo.toml"))]


def test_cargo_installs_the_command(environment, tmp_path):
    [script] = shown("cargo install --locked --git")
    shell(script, tmp_path, environment)
    assert_runs_the_main_job(tmp_path, environment)
    [completions] = shown("source")
    assert "_ipusim" in shell(f"{completions}complete -p ipusim", tmp_path, environment)


def test_pip_installs_the_package_and_the_command(repository, environment, tmp_path):
    # `pip install` of a checkout or a URL builds this same wheel, and then installs it.
    [script] = shown("pip wheel")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "installed"], check=True)
    shell(script, repository, environment)
    summary = assert_runs_the_main_job(tmp_path, environment)
    code = "import ipusim; r = ipusim.run('train.json', params={'steps': 2, 'target.tiles': 16})"
    printed = shell(
        f"installed/bin/python -c \"{code}; print(r.cycles['total'], r.outputs['loss'].item())\"",
        tmp_path,
        environment,
    )
    assert printed == f"{summary['cycles']['total']} {summary['outputs']['loss']['values'][0]}\n"
    [wheel] = (repository / "dist").iterdir()
    assert "-cp310-abi3-" in wheel.name


def test_another_crate_uses_the_library(environment, tmp_path):
    [script] = shown("cargo add")
    shell("cargo init --quiet --name mine --vcs none", tmp_path, environment)
    (tmp_path / "src/main.rs").write_text("""
        fn main() -> ipusim::Result<()> {
            let mut program = ipusim::Program::load("train.json")?;
            program.set("steps", 2)?;
            program.set("target.tiles", 16)?;
            Ok(print!("{}", program.run(&ipusim::RunOptions::default())?.summary_json()))
        }""")
    shell(script, tmp_path, environment)
    printed = shell("cargo run --quiet --release", tmp_path, environment)
    assert json.loads(printed) == json.loads(command(*MAIN_JOB.split(), cwd=tmp_path))


def test_the_crates_are_packed_and_compile_from_their_packages(repository, builds, environment, tmp_path):
    """Cargo's own verification builds the dependencies again for each crate, so this checks them all at once."""
    [script] = shown("cargo package")
    packages, unpacked = builds / "package", tmp_path / "unpacked"
    shutil.rmtree(packages, ignore_errors=True)
    shell(f"{script.strip()} --no-verify", repository, environment)
    folders = {each["name"]: f"{each['name']}-{each['version']}" for each in default_members(repository)}
    assert {path.stem for path in packages.glob("*.crate")} == set(folders.values())
    for package in packages.glob("*.crate"):
        with tarfile.open(package) as crate:
            crate.extractall(unpacked, filter="data")
    assert all((unpacked / folders["ipusim"] / name).exists() for name in ("README.md", "LICENSE"))

    members = f'[workspace]\nresolver = "3"\nmembers = {json.dumps(list(folders.values()))}\n'
    patches = "".join(f'{name} = {{ path = "{folder}" }}\n' for name, folder in folders.items())
    (unpacked / "Cargo.toml").write_text(f"{members}[patch.crates-io]\n{patches}")
    shutil.copy(repository / "Cargo.lock", unpacked)
    shell("cargo check --quiet --release --workspace", unpacked, environment)
