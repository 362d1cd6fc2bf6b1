"""The search for a model's best set-up, and the plots of searches and sweeps."""

import html
import json
import os
import signal
import subprocess

import onnx
import pytest
import torch
from conftest import BINARY, command, example
from distributed import Client, LocalCluster
from onnx_models import SMALL_CHIP
from test_pipelines import chain

import ipusim

TRAINING = {"train": "adam", "loss": "mse", "params": {**SMALL_CHIP, "target.tile_bytes": 96 * 1024}}
FLAGS = ["--train", "adam", "--loss", "mse", "--set", "target.tiles=16", "--set", "target.tile_bytes=98304"]
GOAL = {"ipus": 2, "global_batch": 512}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tune") / "chain.onnx"
    onnx.save(chain(width=128), path)
    return path


@pytest.fixture(scope="module")
def tuned(path):
    return ipusim.tune(path, **GOAL, **TRAINING, threads=1)


def test_it_finds_what_an_exhaustive_sweep_does(path, tuned):
    choices = {
        "model.recompute": [False, True],
        "model.available_memory": [0.6, 0.3, 0.15],
        "model.io": ["blocking"],
        "opt.state_location": ["sram", "sharded", "remote", "remote_sharded"],
    }
    rows = []
    for ipus, replicas in (1, 2), (2, 1):
        for batch in (2**power for power in range(10) if 2**power * replicas <= 512):
            shape = {"ipus": ipus, "replicas": replicas, "micro_batches": 512 // batch // replicas}
            rows += ipusim.sweep(path, choices, dims={"batch": batch}, **shape, **TRAINING)
    rates = [row["samples_per_second"] for row in rows if row["status"] == "ok"]
    assert 0 < len(rates) < len(rows), "memory should rule some out"
    assert tuned["best"]["samples_per_second"] == max(rates)
    assert tuned["tried"] < len(rows) / 4


def test_the_best_set_ups_flags_and_settings_give_its_rate(path, tuned):
    best = tuned["best"]
    again = json.loads(command("model", path, *best["flags"], "--json"))["model"]
    assert (again["samples_per_second"], again["samples"]) == (best["samples_per_second"], 512)
    settings = {**TRAINING, "params": {**TRAINING["params"], **best["settings"]}}
    assert ipusim.model(path, **settings).model["samples_per_second"] == best["samples_per_second"]


def test_the_command_on_other_threads_has_the_same_answer(path, tuned):
    printed = json.loads(
        command("tune", path, *FLAGS, "--ipus", "2", "--global-batch", "512", "--threads", "3", "--json")
    )
    assert [found["settings"] for found in printed["candidates"]] == [
        found["settings"] for found in tuned["candidates"]
    ]


def test_a_cluster_that_loses_a_worker_has_the_same_answer(path, tuned, tmp_path):
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(local_directory=str(tmp_path), **settings) as cluster, Client(cluster) as client:
        [(victim, process), _], killed = client.run(os.getpid).items(), []

        def kill_one(done, started):
            if done >= 5 and done < started and not killed:
                killed.append(done)
                os.kill(process, signal.SIGKILL)

        spread = ipusim.tune(path, **GOAL, **TRAINING, executor=client.get_executor(), progress=kill_one)
        assert killed[0] < spread["tried"] and victim not in client.nthreads()
    assert spread == tuned


def test_a_latency_bounds_the_batch(path):
    free = ipusim.tune(path, params=SMALL_CHIP)["best"]
    bound = free["latency_seconds"] / 4
    quick = ipusim.tune(path, params=SMALL_CHIP, max_latency=bound)["best"]
    assert (
        quick["latency_seconds"] <= bound and quick["settings"]["dim.batch"] < free["settings"]["dim.batch"]
    )


def test_a_modules_example_does_not_fix_the_batch():
    tuned = ipusim.tune(
        torch.nn.Linear(8, 8), example=(torch.ones(2, 8),), params=SMALL_CHIP, vary={"dim.batch": [1, 64]}
    )
    assert tuned["best"]["settings"]["dim.batch"] == 64


def test_if_nothing_fits_it_names_the_fewest_ipus_that_do():
    model, settings = (
        chain(blocks=8, width=256),
        {"params": {"target.tiles": 16, "target.tile_bytes": 96 * 1024}},
    )
    with pytest.raises(ipusim.DoesNotFitError, match="the fewest that would do are 2 IPUs"):
        ipusim.tune(model, ipus=1, **settings)
    assert ipusim.tune(model, ipus=2, **settings)["best"]["fits"]


@pytest.mark.parametrize("ipus", [1, 2, 4])
def test_a_model_that_only_just_fits_is_not_refused(path, ipus):
    frugal = {"dims": {"batch": 1}, "micro_batches": 4, "recompute": True, "available_memory": 0.15}
    settings = {"train": "adam", "loss": "mse", "ipus": ipus, "replicas": 1}
    sizes = {"target.tile_bytes": range(16 * 1024, 96 * 1024, 1024)}
    rows = ipusim.sweep(path, sizes, **settings, **frugal, state_location="remote", params=SMALL_CHIP)
    tight = {
        **SMALL_CHIP,
        "target.tile_bytes": min(row["target.tile_bytes"] for row in rows if row["status"] == "ok"),
    }
    assert ipusim.tune(path, **settings, global_batch=4, params=tight)["best"]["fits"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (TRAINING, "global.batch"),
        ({"ipus": 0}, "1 or more"),
        ({"ipus": 4, "replicas": 3}, "whole machine"),
        ({"max_latency": "5ms"}, "in seconds"),
        ({"stages": ["nothing"], "params": SMALL_CHIP}, "nothing"),
    ],
    ids=str,
)
def test_a_search_that_makes_no_sense_is_refused(path, settings, words):
    with pytest.raises(ipusim.InputError, match=words):
        ipusim.tune(path, **settings)


def test_ctrl_c_gives_the_best_so_far(path, tuned):
    def interrupt(done, started):
        if done == tuned["tried"]:
            raise KeyboardInterrupt

    stopped = ipusim.tune(path, **GOAL, **TRAINING, progress=interrupt)
    assert not stopped["complete"] and stopped["tried"] < tuned["tried"] and "best so far" in str(stopped)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_ctrl_c_ends_the_command_with_its_answer(path, threads):
    # It would log more lines than the pipe holds, so it cannot finish before the signal.
    flags = "--train adam --loss mse --ipus 64 --global-batch 720720 --json"
    arguments = [BINARY, "tune", path, *flags.split(), "--threads", threads]
    environment = {**os.environ, "RUST_LOG": "ipusim::jobs::tune=info"}
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
    ) as search:
        search.stderr.readline()
        search.send_signal(signal.SIGINT)
        printed, _ = search.communicate(timeout=120)
    assert search.returncode == 130 and json.loads(printed)["complete"] is False


def test_a_sweeps_page_marks_what_does_not_fit_and_sorts(chromium, tmp_path):
    page, report = chromium.new_page(), tmp_path / "sweep.html"
    command(
        "sweep",
        example("thresholded_relu"),
        "--vary",
        "n=1e6,1e9,1e5",
        "--vary",
        "type=f32",
        "--report",
        report,
    )
    page.goto(report.as_uri())
    assert page.locator("figure").count() == page.locator("svg .unfit").count() == 3

    def column(number):
        return page.locator(f"tbody td:nth-child({number})").all_inner_texts()

    assert column(4)[:2] == ["1.00×", ""] and float(column(4)[2][:-1]) > 2
    page.get_by_role("button", name="time").click()
    assert column(1) == ["1e5", "1e6", "1e9"]
    page.get_by_role("button", name="time").click()
    assert column(1) == ["1e6", "1e5", "1e9"]


def test_a_notebook_shows_the_page_that_is_saved(tuned, tmp_path):
    for shown in tuned, ipusim.sweep(example("thresholded_relu"), {"n": [10, 1e9]}):
        shown.save_report(tmp_path / "page.html")
        saved = (tmp_path / "page.html").read_text()
        assert html.escape(saved) in shown._repr_html_() and "<circle" in saved


@pytest.mark.parametrize(
    "subcommand", [["tune"], ["model", "--vary", "dim.batch=1,2"]], ids=lambda words: words[0]
)
def test_a_page_does_not_replace_the_model(path, subcommand, tmp_path):
    before, link = path.read_bytes(), tmp_path / "link.html"
    link.symlink_to(path)
    done = subprocess.run(
        [BINARY, *subcommand, path, "--report", link], capture_output=True, text=True, check=False
    )
    assert done.returncode == 2 and "model" in done.stderr and path.read_bytes() == before
