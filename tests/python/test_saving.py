"""What the package saves: it spares the files that a run read, and means what was built."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import command

import ipusim

STEP = {"kind": "adam", "learning_rate": 0.5, "eps": 1e-9, "grads": "grads.npz", "keep_state": True}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("model.npz", w=np.full(3, 2, "f4"), labels=np.array(["cat", "dog"]))
    np.savez("grads.npz", w=np.ones(3, "f4"))


def assert_refused(save, path, mention):
    before = Path(path).read_bytes()
    with pytest.raises(ipusim.InputError, match=mention):
        save(path)
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("method", ["save_state", "save_summary", "save_report", "save_trace"])
@pytest.mark.parametrize("path", ["model.npz", "grads.npz"])
def test_a_result_replaces_nothing_that_its_run_read(method, path):
    assert_refused(getattr(ipusim.optimizer("model.npz", **STEP), method), path, "this run reads")


def test_a_file_is_still_known_from_another_folder(tmp_path, monkeypatch):
    result = ipusim.optimizer("model.npz", **STEP)
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir("sub")
    assert_refused(result.save_outputs, "../grads.npz", "the gradients")


def test_weights_and_state_do_not_share_a_file():
    result = ipusim.optimizer("model.npz", **STEP)
    result.save_outputs("new.npz")
    assert_refused(result.save_state, "./new.npz", "also for the outputs")


def test_weights_and_state_are_replaced_together_or_not_at_all():
    result = ipusim.optimizer("model.npz", **STEP)
    assert_refused(lambda path: result.save_outputs(path, state="grads.npz"), "model.npz", "this run reads")
    result.save_outputs("model.npz", state="state.npz")
    np.testing.assert_allclose(np.load("model.npz")["w"], 1.5)
    assert np.load("state.npz")["opt.steps"] == 1


def test_an_update_in_place_needs_real_gradients_and_keeps_the_rest():
    assert_refused(ipusim.optimizer("model.npz", "adam").save_outputs, "model.npz", "made up")
    assert_refused(ipusim.optimizer("model.npz", type="f16", **STEP).save_outputs, "model.npz", "become f16")
    ipusim.optimizer("model.npz", **STEP).save_outputs("model.npz")
    saved = np.load("model.npz")
    np.testing.assert_allclose(saved["w"], 1.5, rtol=1e-5)
    assert saved["labels"].tolist() == ["cat", "dog"]


def test_a_pickled_result_saves_its_summary_with_the_same_care():
    result = pickle.loads(pickle.dumps(ipusim.optimizer("model.npz", **STEP)))
    result.save_summary("summary.json")
    assert json.loads(Path("summary.json").read_text()) == result.summary
    assert_refused(result.save_summary, "grads.npz", "this run reads")


def test_a_sweeps_rows_spare_its_files():
    Path("p.json").write_text('{"format": 1, "program": []}')
    assert_refused(ipusim.sweep("p.json", {"replicas": [1]}).save_csv, "p.json", "this run reads")
    rows = ipusim.sweep_optimizer("model.npz", {"kind": ["sgd0"]})
    assert_refused(rows.save_csv, "model.npz", "this run reads")


def test_a_saved_graph_is_strict_json_with_the_graphs_values():
    graph = ipusim.Graph()
    edges = np.array([[np.nan, np.inf, -np.inf], [-0.0, 1e-45, 0.1]], "f4")
    graph.output(graph.tensor("edges", "f32", init=edges))
    graph.output(graph.tensor("turned", "i32", init=np.arange(6).reshape(2, 3).T))
    lowest = graph.tensor("lowest", "f16", [2])
    graph.fill(lowest, np.float16("-inf"))
    graph.output(lowest)
    graph.save("graph.json")
    json.loads(Path("graph.json").read_text(), parse_constant=pytest.fail)
    command("run", "graph.json", "--output", "out.npz")
    direct, saved = ipusim.run(graph).outputs, np.load("out.npz")
    assert {name: saved[name].tobytes() for name in direct} == {n: x.tobytes() for n, x in direct.items()}
    assert saved["turned"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_an_init_of_another_shape_is_not_reshaped_by_saving():
    graph = ipusim.Graph()
    graph.tensor("x", "f32", [4, 2], init=np.ones((2, 4)))
    with pytest.raises(ipusim.InputError, match=r"shape \[2, 4\]"):
        graph.save("graph.json")

    graph = ipusim.Graph()
    graph.tensor("x", "f32", [graph.param("rows", 4), 2], init=np.ones((2, 4)))
    graph.save("graph.json")
    with pytest.raises(ipusim.InputError):
        ipusim.run("graph.json")


def test_a_graph_saved_in_another_folder_keeps_its_target():
    Path("chip.json").write_text('{"tiles": 8}')
    Path("sub").mkdir()
    Path("sub/chip.json").write_text('{"tiles": 4}')
    graph = ipusim.Graph(target="chip.json")
    graph.save("sub/graph.json")
    assert ipusim.run("sub/graph.json").summary["target"]["tiles"] == 8
    assert_refused(graph.save, "chip.json", "this run reads")
