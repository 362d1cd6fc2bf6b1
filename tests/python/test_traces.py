"""Traces, as Perfetto's real trace processor and UI read them."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from conftest import BINARY
from huggingface_hub import hf_hub_download
from perfetto_tools import TraceProcessor, open_in_ui, serve_perfetto

PHASES = ["compute", "exchange", "sync", "control", "host", "link"]
ODD_NAME = 'étape "l\'une" <b>重み\\'
TENSORS = {
    "x": {"type": "f32", "shape": [4000], "mapping": {"tile": 3}, "init": 1},
    "y": {"type": "f32", "shape": [4000], "mapping": {"tile": 900}, "init": 1},
    "p": {"type": "bool"},
}
AXPY = {"op": "scaled_add", "dst": "x", "src": "y", "scale": 0.5}

# Every slice, with the names of its track and its IPU.
SLICES = """(select s.*, t.name track, g.name ipu from slice s
    join track t on t.id = s.track_id join track g on g.id = t.parent_id)"""


def busy(name, tile, cycles):
    return {"op": "execute", "name": name, "vertices": [{"tile": tile, "cycles": cycles}]}


def repeat(count, *body):
    return {"op": "repeat", "name": "train", "count": count, "body": list(body)}


def branch(test, then, otherwise):
    return [
        {"op": "map", "out": "p", "expr": test},
        {"op": "if", "predicate": "p", "then": [then], "else": [otherwise]},
    ]


def branching_loop(trips):
    body = branch("i % 3 == 0", {**AXPY, "name": ODD_NAME}, busy("other", 7, 500))
    return {"op": "counted_loop", "name": "train", "end": trips, "index": "i", "body": body}


@pytest.fixture(scope="module")
def perfetto_address():
    with serve_perfetto() as address:
        yield address


@pytest.fixture(scope="module")
def trace_processor(chromium, perfetto_address):
    with chromium.new_page() as page:
        yield TraceProcessor(page, perfetto_address)


@pytest.fixture
def trace(simulate, trace_processor, tmp_path):
    """Loads a program's trace, checks what must hold of every trace, and returns the summary and stderr."""

    def load(ops, *flags, replicas=1):
        program = {"tensors": TENSORS, "program": ops, "replicas": replicas}
        summary, notes = simulate(program, "--timing-only", "--trace", "t.pftrace", *flags)
        trace_processor.load(tmp_path / "t.pftrace")
        assert (
            trace_processor.rows("select name from stats where value > 0 and name not like '%duration_ns'")
            == []
        )
        assert trace_processor.rows("select id from slice where name is null or dur < 0") == []
        if "--trace-real-time" not in flags:
            wrong = "select name from slice where dur is not extract_arg(arg_set_id, 'debug.cycles')"
            assert trace_processor.rows(wrong) == []
        return summary, notes

    return load


def assert_totals(processor, summary):
    total = summary["cycles"]["total"]
    tracks = processor.rows(f"select sum(dur), max(ts + dur) from {SLICES} where depth = 0 group by track_id")
    assert len(tracks) >= 3
    assert set(tracks) == {(total, total)}
    for phase in PHASES:
        cycles = f"iif(name = '{phase}', dur, ifnull(extract_arg(arg_set_id, 'debug.{phase}'), 0))"
        drawn = processor.value(f"select sum({cycles}) from {SLICES} where track = 'Phases'")
        assert drawn == summary["cycles"][phase], phase


def test_loops_and_branches_match_the_summary(trace, trace_processor):
    summary, notes = trace([branching_loop(10)])
    assert notes == ""
    assert_totals(trace_processor, summary)

    names = Counter(
        name for (name,) in trace_processor.rows(f"select name from {SLICES} where track = 'Program'")
    )
    assert (names["train"], names["trip 0"], names["trip 9"], names[ODD_NAME], names["other"]) == (
        1,
        1,
        1,
        4,
        6,
    )
    step = "extract_arg(arg_set_id, 'debug.step')"
    drawn = trace_processor.rows(
        f"select {step}, name, sum(dur) from {SLICES} where track = 'Phases' group by 1, 2"
    )
    assert set(drawn) == {
        (s["name"], s["kind"], s["critical_cycles"]) for s in summary["steps"] if s["critical_cycles"]
    }


def test_a_while_loop_shows_its_trips(trace, trace_processor):
    loop = {
        "op": "repeat_while_true",
        "predicate": "p",
        "cond": [{"op": "map", "out": "p", "expr": "x[0] < 3"}],
    }
    summary, _ = trace([{**loop, "body": [AXPY]}])
    assert_totals(trace_processor, summary)
    assert trace_processor.value("select count(*) from slice where category = 'trip'") == 4


def test_an_exchange_has_its_flow_counters_and_annotations(trace, trace_processor):
    summary, _ = trace([AXPY])
    flows = f"""select a.track, b.track, a.name from flow
        join {SLICES} a on a.id = slice_out join {SLICES} b on b.id = slice_in"""
    assert trace_processor.rows(flows) == [("Tile 900", "Tile 3", "exchange")]

    facts = ", ".join(f"extract_arg(arg_set_id, 'debug.{key}')" for key in ["bytes", "vertex", "tensors"])
    [(moved, vertex, tensors)] = trace_processor.rows(f"select {facts} from slice where name = 'scaled_add'")
    assert moved == summary["exchanged_bytes"] == 16000
    assert "ScaledAdd" in vertex and "x" in tensors and "y" in tensors

    peaks = dict(
        trace_processor.rows(
            "select name, max(value) from counter join track t on t.id = track_id group by 1"
        )
    )
    assert peaks["Live memory"] == summary["memory"]["max_tile_bytes"]
    assert peaks["Active tiles"] == 2
    assert peaks["Exchange bandwidth"] == pytest.approx(16000 / summary["cycles"]["exchange"], rel=0.05)


@pytest.mark.parametrize(
    "loop", [repeat(10**9, AXPY), repeat(10**9, busy("a", 1, 10)), branching_loop(50_000)]
)
def test_a_long_loop_is_folded_and_still_adds_up(trace, trace_processor, loop):
    summary, notes = trace([loop])
    assert "folded trips 2 to" in notes and "`train`" in notes and "--trace-window" in notes
    assert_totals(trace_processor, summary)
    assert trace_processor.value("select count(*) from slice") < 500


def test_a_window_deep_in_a_loop_is_unfolded(trace, trace_processor):
    start, end = 10**12, 10**12 + 100_000
    summary, notes = trace([repeat(10**9, AXPY)], "--trace-window", f"{start}:{end}")
    assert notes == ""
    assert trace_processor.rows("select min(ts), max(ts + dur) from slice") == [(start, end)]
    trip = summary["cycles"]["total"] // 10**9
    expected = [(f"trip {n:,}",) for n in range(start // trip, -(-end // trip))]
    assert trace_processor.rows("select name from slice where category = 'trip' order by ts") == expected


@pytest.mark.parametrize(("choice", "tiles"), [("0:3,100", [0, 1, 2, 100]), ("all", range(1472))])
def test_chosen_tiles_get_tracks(trace, trace_processor, choice, tiles):
    summary, _ = trace([busy("slow", 1, 9000), busy("quick", 2, 1000), AXPY], "--trace-tiles", choice)
    assert_totals(trace_processor, summary)
    names = trace_processor.rows("select name from track where name like 'Tile %'")
    assert sorted(names) == sorted((f"Tile {tile}",) for tile in tiles)
    assert (
        trace_processor.value(
            f"select dur from {SLICES} where track = 'Tile 2' and category = 'waiting' order by ts limit 1"
        )
        == 8000
    )


def test_replicas_that_go_different_ways_wait_for_each_other(trace, trace_processor):
    body = branch("replica_index() == 1", busy("slow", 0, 9000), busy("quick", 0, 1000))
    summary, _ = trace([repeat(3, *body, {"op": "all_reduce", "x": "x", "kind": "sum"})], replicas=2)
    ends = trace_processor.rows(f"select substr(ipu, 1, 5), max(ts + dur) from {SLICES} group by 1")
    assert ends == [(f"IPU {replica}", summary["cycles"]["total"]) for replica in range(2)]
    waits = f"select substr(ipu, 1, 5), dur from {SLICES} where track = 'Phases' and name = 'waiting for other IPUs'"
    assert trace_processor.rows(waits) == [("IPU 0", 8000)] * 3


def save_chain(path, layers, width):
    """A model of square matmuls, called `layer0` and so on."""
    make = onnx.helper
    nodes = [make.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"layer{i}") for i in range(layers)]
    weights = [onnx.numpy_helper.from_array(np.eye(width, dtype="f"), f"w{i}") for i in range(layers)]
    x, y = (make.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [1024, width]) for i in (0, layers))
    graph = make.make_graph(nodes, "chain", [x], [y], weights)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)]), path)


def test_a_pipeline_has_a_slice_for_each_stage_and_micro_batch(ipusim, trace_processor, tmp_path):
    save_chain(tmp_path / "m.onnx", 3, 64)
    stages = ["--ipus=3", "--stage=layer1", "--stage=layer2", "--micro-batches=5", "--replicas=4"]
    summary, _ = ipusim("model", "m.onnx", *stages, "--io=none", "--timing-only", "--trace=t.pftrace")
    trace_processor.load(tmp_path / "t.pftrace")
    rows, total = trace_processor.rows, summary["cycles"]["total"]

    phases = f"select substr(ipu, 1, 6), sum(dur) from {SLICES} where track = 'Phases' group by 1 order by 1"
    assert rows(phases) == [(f"IPU {number:02}", total) for number in range(12)]
    second = rows(f"select name, dur from {SLICES} where ipu like 'IPU 01%' and name like 'stage %, micro%'")
    assert [name for name, _ in second] == [f"stage 1, micro-batch {number}" for number in range(5)]
    assert sum(cycles for _, cycles in second) == summary["ipus"][1]["busy_cycles"]
    arrows = f"""select substr(o.ipu, 5, 2), substr(i.ipu, 5, 2), count(*) from flow
        join {SLICES} o on o.id = slice_out join {SLICES} i on i.id = slice_in
        where o.name = 'link' group by 1, 2 order by 1 limit 3"""
    assert rows(arrows) == [("00", "01", 7), ("01", "02", 7), ("03", "04", 7)]


def test_a_models_replicas_share_their_machines_host_link(ipusim, tmp_path):
    save_chain(tmp_path / "m.onnx", 1, 1024)

    def host(*flags):
        return ipusim("model", "m.onnx", "--io=blocking", "--timing-only", *flags)[0]["cycles"]["host"]

    assert host("--replicas=2") == host()
    assert host("--replicas=16") / host() == pytest.approx(4 * 5.5 / 12.5, rel=0.02)


def test_labelled_traces_open_side_by_side(trace, trace_processor, tmp_path):
    totals, joined, flows = {}, b"", 0
    for label, trips in ("before", 3), ("after", 5):
        summary, _ = trace([repeat(trips, AXPY)], "--trace-label", label)
        totals[f"{label}: IPU 0 (1 ns = 1 cycle)"] = summary["cycles"]["total"]
        joined += (tmp_path / "t.pftrace").read_bytes()
        flows += trace_processor.value("select count(*) from flow")
    (tmp_path / "both.pftrace").write_bytes(joined)
    trace_processor.load(tmp_path / "both.pftrace")
    assert dict(trace_processor.rows(f"select ipu, dur from {SLICES} where name = 'train'")) == totals
    assert trace_processor.value("select count(*) from flow") == flows > 0


def test_live_memory_shows_its_mean_across_a_fold(trace, trace_processor):
    def mean_live_bytes(trips):
        body = [
            {"op": "fill", "dst": "x", "value": 1},
            {"op": "copy", "dst": "y", "src": "x"},
            busy("rest", 3, 900),
        ]
        summary, _ = trace([repeat(trips, *body)])
        samples = trace_processor.rows(
            "select ts, value from counter join track on track.id = track_id where name = 'Live memory' order by ts"
        )
        times, values = np.array(samples, dtype=float).T
        return np.average(values, weights=np.diff(times, append=summary["cycles"]["total"]))

    assert mean_live_bytes(1_000_000) == pytest.approx(mean_live_bytes(100), rel=0.01)


def test_real_time_scales_by_the_clock(trace, trace_processor):
    summary, _ = trace([branching_loop(10)], "--trace-real-time")
    assert trace_processor.value("select max(ts + dur) from slice") == round(summary["seconds"] * 1e9)


def test_a_thousand_adam_steps_on_resnet_50_make_a_small_trace(trace_processor, tmp_path):
    model, file = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"), tmp_path / "t.pftrace"
    flags = ["--kind", "adam", "--steps", "1000", "--timing-only", "--json", "--trace", file]
    summary = json.loads(subprocess.check_output([BINARY, "optimizer", model, *flags]))
    assert file.stat().st_size < 10_000_000
    trace_processor.load(file)
    assert_totals(trace_processor, summary)
    assert trace_processor.value("select count(*) from slice where name = 'fc.weight'") == 3


def test_peak_memory_does_not_grow_with_the_trips(tmp_path):
    # A child's peak starts from its parent's, so the parent is a fresh, small process.
    launcher = (
        "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2].ru_maxrss)"
    )

    def peak(trips):
        program = {"format": 1, "tensors": TENSORS, "program": [branching_loop(trips)]}
        (tmp_path / "p.json").write_text(json.dumps(program))
        command = [
            sys.executable,
            "-S",
            "-c",
            launcher,
            BINARY,
            "run",
            "p.json",
            "--timing-only",
            "--trace",
            "t.pftrace",
        ]
        lines = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8").splitlines()
        assert lines[-2] == "Wrote t.pftrace"
        return int(lines[-1])

    assert peak(1_000_000) < 1.2 * peak(100)


def test_the_ui_opens_a_trace_on_its_tracks(simulate, chromium, perfetto_address, tmp_path):
    simulate({"tensors": TENSORS, "program": [branching_loop(4)]}, "--trace", "t.pftrace")
    with chromium.new_page(service_workers="block") as page:
        open_in_ui(page, perfetto_address, tmp_path / "t.pftrace")
        titles = page.locator(".pf-track__title-popup")
        titles.filter(has_text="Tile 900").wait_for(state="attached")
        assert titles.all_text_contents()[:4] == [
            "IPU 0 (1 ns = 1 cycle)",
            "Program",
            "Phases",
            "Live memory",
        ]


def test_times_past_what_a_float_holds_are_exact(trace, trace_processor):
    summary, _ = trace([repeat(2**20 + 1, busy("long", 0, 2**40 + 1))])
    [(end,)] = trace_processor.rows("select 'cycle ' || max(ts + dur) from slice")
    assert end == f"cycle {summary['cycles']['total']}" and summary["cycles"]["total"] > 2**60
