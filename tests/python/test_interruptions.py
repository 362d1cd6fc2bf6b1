"""Ctrl-C, other signals and a full disk: the work stops, and no file is left half written."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from conftest import BINARY, ENDLESS, example

WHEEL_COMMAND = Path(sys.executable).with_name("ipusim")

# Each would take from minutes to for ever, in a different part of the simulator.
WORK = {
    "scalar loop": "ipusim.run(ENDLESS)",
    "loop of tasks": "ipusim.run(ENDLESS, params={'n': 100_000})",
    "counted loop": "ipusim.run(repeating([]))",
    "queued maps": "ipusim.run(repeating([5_000_000]))",
    "optimizer": "ipusim.optimizer({'w': numpy.ones(10**6, 'f4')}, 'adam', steps=1e9)",
    "compiling": "ipusim.run(TRANSPOSE, timing_only=True)",
    "sweep": "ipusim.sweep(ENDLESS, {'n': range(1, 50)})",
}

PREAMBLE = f"""
import os, signal, threading, time
import ipusim, numpy
signal.signal(signal.SIGINT, signal.default_int_handler)
ENDLESS = {ENDLESS!r}
TRANSPOSE = dict(
    format=1, target=dict(tiles=65536), tensors={{name: dict(type="f32", shape=[60000, 60000]) for name in "xy"}},
    program=[dict(op="copy", dst="y", src="x.T")],
)
def repeating(shape):
    body = [dict(op="map", out="x", expr="x * 0.5 + 1")]
    tensors = dict(x=dict(type="f32", shape=shape))
    return dict(format=1, tensors=tensors, program=[dict(op="repeat", count=1e14, body=body)], outputs=["x"])
"""


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_ctrl_c_stops_a_run_in_python(work):
    # The timer is Python code, so it can fire only if the run has released the GIL.
    script = f"""
        threads = len(os.listdir("/proc/self/task"))
        threading.Timer(0.4, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {work}
        except KeyboardInterrupt:
            while len(os.listdir("/proc/self/task")) > threads:
                time.sleep(0.01)
            print(ipusim.run(ENDLESS, params=dict(endless=False)).outputs["x"])
    """
    done = subprocess.run(
        [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)], capture_output=True, timeout=60
    )
    assert (done.stdout, done.stderr) == (b"[1]\n", b"")


def bytes_in_temporary_files(process, folder):
    """They have no names, so they are found among the process's open files."""
    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    targets = {descriptor: descriptor.readlink() for descriptor in descriptors}
    return sum(
        descriptor.stat().st_size
        for descriptor, target in targets.items()
        if target.parent == folder.resolve() and target.name not in ("p.json", "out.npz")
    )


def signalled_while_writing(binary, folder, handler, ending):
    """The exit code of a command that gets a signal when its output is half written."""
    large = {
        "format": 1,
        "tensors": {"x": {"type": "f32", "shape": [10**8]}},
        "program": [],
        "outputs": ["x"],
    }
    (folder / "p.json").write_text(json.dumps(large))
    (folder / "out.npz").write_text("old")
    arguments = [binary, "run", "p.json", "--output", "out.npz"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        arguments, cwd=folder, preexec_fn=lambda: handler is None or signal.signal(ending, handler), **pipes
    ) as process:
        written = 0
        while not written:
            assert process.poll() is None
            time.sleep(0.001)
            with contextlib.suppress(FileNotFoundError):
                written = bytes_in_temporary_files(process, folder)
        process.send_signal(ending)
        assert process.communicate(timeout=120)[1] == b""
    return process.returncode


@pytest.mark.parametrize("binary", [BINARY, WHEEL_COMMAND], ids=["cargo", "wheel"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_write_leaves_the_old_file_and_no_other(tmp_path, binary, ending):
    assert signalled_while_writing(binary, tmp_path, signal.SIG_DFL, ending) == -ending
    assert sorted(os.listdir(tmp_path)) == ["out.npz", "p.json"]
    assert (tmp_path / "out.npz").read_bytes() == b"old"


def test_even_a_killed_command_leaves_no_temporary_file(tmp_path):
    assert signalled_while_writing(BINARY, tmp_path, None, signal.SIGKILL) == -signal.SIGKILL
    assert sorted(os.listdir(tmp_path)) == ["out.npz", "p.json"]
    assert (tmp_path / "out.npz").read_bytes() == b"old"


def test_a_signal_that_nohup_ignores_stays_ignored(tmp_path):
    assert signalled_while_writing(BINARY, tmp_path, signal.SIG_IGN, signal.SIGHUP) == 0
    assert (tmp_path / "out.npz").stat().st_size > 4 * 10**8
    (tmp_path / "out.npz").unlink()


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("run p.json --output", "out.npz"),
        ("run p.json --output", "out.safetensors"),
        ("run p.json --trace", "out.pftrace"),
        ("run p.json --report", "out.html"),
        ("check p.json --junit", "out.xml"),
        ("check --bless", "p.cycles.json"),
        ("optimizer shapes.json --kind adam --emit", "out.json"),
    ],
)
def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, arguments, name):
    (tmp_path / "p.json").write_bytes(Path(example("accumulate")).read_bytes())
    (tmp_path / "shapes.json").write_text('{"w": [10]}')
    (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    # A limit on the size of files fails a write half way, as a full disk does, and needs no privilege.
    done = subprocess.run(
        [BINARY, *arguments.split(), name],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and f"error: cannot write `{name}`" in done.stderr, done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "arguments", [["run", example("control")], ["sweep", example("control"), "--vary=replicas=1"]]
)
def test_a_full_stdout_is_an_error_and_a_full_stderr_no_panic(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([BINARY, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 2 and "cannot write to stdout" in done.stderr
        assert subprocess.run([BINARY, *arguments], stdout=full, stderr=full).returncode == 2


def test_a_closed_pipe_ends_a_sweep_with_points_still_running(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(ENDLESS))
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [BINARY, "sweep", "p.json", "--vary", "endless=false,true,true"]
    done = subprocess.run(arguments, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
