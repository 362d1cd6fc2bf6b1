"""Sweeps: on threads, on processes, on a Dask cluster, and from the command."""

import contextlib
import json
import multiprocessing
import os
import pty
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from conftest import BINARY, ENDLESS, command, example
from distributed import Client, LocalCluster

import ipusim

RELU = example("thresholded_relu")


def test_rows_are_the_commands_and_a_failure_is_a_row(tmp_path):
    (tmp_path / "small.json").write_text('{"tiles": 4}')
    vary = {"target": ["bow", str(tmp_path / "small.json")], "n": np.array([1000, 10**9, -1])}
    seen = []
    rows = ipusim.sweep(RELU, vary, progress=lambda *counts: seen.append(counts))
    assert [row["status"] for row in rows] == ["ok", "does_not_fit", "invalid"] * 2
    assert rows[0]["total_cycles"] == ipusim.run(RELU, params={"n": 1000}, target="bow").cycles["total"]
    assert rows[1]["total_cycles"] is None and rows[1]["max_tile_bytes"] > 10**6
    assert seen == [(done, 6) for done in range(1, 7)]

    rows.save_csv(tmp_path / "rows.csv")
    printed = command("sweep", RELU, *(f"--vary={key}={','.join(map(str, v))}" for key, v in vary.items()))
    assert (tmp_path / "rows.csv").read_text() == printed.replace("--allow-oversize", "allow_oversize=True")


def test_a_saved_row_is_no_formula(tmp_path):
    ipusim.sweep(RELU, {"type": ["=1+1"]}).save_csv(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text().splitlines()[1].startswith("'=1+1,")


def test_optimizers_are_swept_from_a_files_shapes(tmp_path):
    np.savez(tmp_path / "m.npz", w=np.ones((300, 40), "f2"), steps=np.arange(3))
    vary = {"kind": ["sgd1", "lamb", "adamw"], "target": [{"tiles": 8}, "gc2"]}
    rows = ipusim.sweep_optimizer(tmp_path / "m.npz", vary, steps=3, target="bow")
    assert [row["status"] for row in rows] == ["ok"] * 4 + ["invalid"] * 2
    for row in rows[:4]:
        alone = ipusim.optimizer(tmp_path / "m.npz", row["kind"], steps=3, target=row["target"])
        assert (row["total_cycles"], row["max_tile_bytes"]) == (
            alone.cycles["total"],
            alone.memory["max_tile_bytes"],
        )


@pytest.mark.parametrize(
    ("vary", "mention"),
    [
        ({"m": [1]}, "unknown parameter `m`"),
        ({"type": "f16"}, "list of values"),
        ({"n": range(10**12)}, "points"),
    ],
)
def test_what_would_fail_at_every_point_is_raised(vary, mention):
    with pytest.raises(ipusim.InputError, match=mention):
        ipusim.sweep(RELU, vary)


def test_points_run_side_by_side():
    # If the first point held up the second, nothing would ever be reported.

    def leave(done, total):
        raise StopIteration

    with pytest.raises(StopIteration):
        ipusim.sweep(ENDLESS, {"endless": [True, False]}, threads=2, progress=leave)


def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_rows(tmp_path):
    vary = {"kind": ["adam", "lamb", "none"], "batch": [32, 64, 128, 256], "inputs": [16, 64, 128]}
    with ThreadPoolExecutor(1) as serial:
        expected = ipusim.sweep(example("train"), vary, executor=serial)
    assert [row["status"] for row in expected] == ["ok"] * 24 + ["invalid"] * 12

    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        workers, killed = client.run(os.getpid), []
        assert os.getpid() not in workers.values()

        def kill_one(done, total):
            busy = [address for address, tasks in client.processing().items() if tasks] if done >= 4 else []
            if busy and not killed:
                killed.append((busy[0], done))
                os.kill(workers[busy[0]], signal.SIGKILL)

        rows = ipusim.sweep(example("train"), vary, executor=client.get_executor(), progress=kill_one)
        [(victim, done)] = killed
        assert done < len(rows) and victim not in client.nthreads()
    assert rows == expected


def test_a_pool_that_breaks_loses_its_points_but_not_the_sweep():
    def kill_all(done, total):
        for worker in multiprocessing.active_children():
            worker.kill()

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rows = ipusim.sweep(ENDLESS, {"endless": [False, True, True]}, executor=pool, progress=kill_all)
    assert [row["status"] for row in rows] == ["ok", "lost", "lost"]
    assert list(rows[1]) == list(rows[0]) and "BrokenProcessPool" in rows[1]["message"]


def test_the_command_shows_progress_past_a_slow_point(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(ENDLESS))
    ours, theirs = pty.openpty()
    arguments = [BINARY, "sweep", "p.json", "--vary", "n=1,-1,-2", "--threads", "2"]
    options = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "env": {**os.environ, "TERM": "xterm"}}
    with subprocess.Popen(arguments, stderr=theirs, **options) as sweep:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while b"2/3 points" not in shown and len(shown) < 20_000:
                shown += os.read(ours, 1000)
        sweep.kill()
    assert b"2/3 points" in shown
