"""The Python package's runs, results and errors, against the command and PyTorch."""

import json
import pickle
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from conftest import ENDLESS, ROOT, command, example

import ipusim


def holding(type, shape, *ops):
    tensors = {"x": {"type": type, "shape": shape}}
    return {"format": 1, "tensors": tensors, "program": list(ops), "outputs": ["x"]}


def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 2))


def test_a_run_gives_what_the_command_gives(tmp_path):
    result = ipusim.run(example("train"), params={"steps": np.int64(3), "target.tiles": 64}, target="bow")
    result.save_trace(tmp_path / "ours.pftrace", tiles=range(3), window=(100, 5e4))
    result.save_report(tmp_path / "ours.html")
    result.save_outputs(tmp_path / "ours.npz")
    result.save_summary(tmp_path / "ours.json")
    flags = "--set steps=3 --set target.tiles=64 --target bow".split()
    files = "--trace its.pftrace --trace-tiles 0:3 --trace-window 100:5e4 --report its.html --output its.npz"
    summary = json.loads(command("run", example("train"), "--json", *flags, *files.split(), cwd=tmp_path))
    assert result.summary == summary == json.loads((tmp_path / "ours.json").read_text())
    assert result.cycles["total"] == summary["cycles"]["total"]
    assert (
        result.outputs["loss"].shape == ()
        and [result.outputs["loss"]] == summary["outputs"]["loss"]["values"]
    )
    for ending in ["pftrace", "html", "npz"]:
        assert (tmp_path / f"ours.{ending}").read_bytes() == (tmp_path / f"its.{ending}").read_bytes()
    assert result.explain("forward") == command("explain", example("train"), "forward", *flags)
    assert repr(result) == command("run", example("train"), *flags).rstrip()


@pytest.mark.parametrize(
    ("type", "dtype"),
    list(zip("f32 f16 i32 u32 i16 u16 i8 u8 bool".split(), "f4 f2 i4 u4 i2 u2 i1 u1 ?".split(), strict=True)),
)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_arrays_make_the_round_trip(type, dtype, shape):
    x = np.random.default_rng(0).uniform(0, 100, shape).astype(dtype)
    back = ipusim.run(holding(type, shape), inputs={"x": x}).outputs["x"]
    np.testing.assert_array_equal(back, x, strict=True)
    assert back.flags.writeable


def test_inputs_of_any_order_type_and_library_are_converted(tmp_path):
    x = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "all.npz", x=x)
    tensor = torch.tensor(x.T.copy(), requires_grad=True).T
    arrays = [
        np.asfortranarray(x),
        x.astype(">i8"),
        np.repeat(x, 2, 1)[:, ::2],
        x.tolist(),
        tmp_path / "x.npy",
    ]
    tensors = [tensor, tensor.bfloat16(), tensor.to(torch.float8_e4m3fn), tensor.to_sparse(), tensor.long()]
    for inputs in [*({"x": value} for value in arrays + tensors), tmp_path / "all.npz"]:
        assert ipusim.run(holding("f16", [2, 3]), inputs=inputs).outputs["x"].tolist() == x.tolist()


def test_a_state_dict_is_taken_as_inputs():
    state = model().state_dict()
    graph = ipusim.Graph()
    weight = graph.tensor("0.weight", "f32", [16, 8])
    graph.map(weight, weight * 2)
    graph.output(weight)
    with pytest.raises(ipusim.InputError, match="partial_input=True"):
        ipusim.run(graph, inputs=state)
    doubled = ipusim.run(graph, inputs=state, partial_input=True).outputs["0.weight"]
    np.testing.assert_array_equal(doubled, 2 * state["0.weight"].numpy())


def test_an_optimizer_follows_pytorch_and_resumes():
    network = model()
    grads = {name: torch.randn_like(value.float()) for name, value in network.state_dict().items()}
    settings = {"kind": "adam", "grads": grads, "learning_rate": 0.01, "eps": 1e-8}
    whole = ipusim.optimizer(network.state_dict(), steps=10, **settings)
    first = ipusim.optimizer(network, steps=4, keep_state=True, **settings)
    rest = ipusim.optimizer(first.outputs, steps=6, inputs=first.state, partial_input=True, **settings)
    assert "num_batches_tracked" in whole.notes[1] and "opt.m.0.weight" in first.state

    theirs = torch.optim.Adam(network.parameters(), lr=0.01)
    for name, parameter in network.named_parameters():
        parameter.grad = grads[name]
    for _ in range(10):
        theirs.step()
    for name, parameter in network.named_parameters():
        np.testing.assert_allclose(whole.outputs[name], parameter.detach(), atol=1e-5)
        np.testing.assert_array_equal(rest.outputs[name], whole.outputs[name])


def test_shapes_alone_are_timed_as_the_values_are():
    with torch.device("meta"):
        ghost = model().state_dict()
    state = model().state_dict()
    shapes = {name: list(value.shape) for name, value in state.items() if value.is_floating_point()}
    results = [ipusim.optimizer(checkpoint, "lamb") for checkpoint in (state, ghost, shapes)]
    assert results[0].cycles == results[1].cycles == results[2].cycles
    assert [len(result.outputs) for result in results] == [6, 0, 0]


def test_an_optimizer_passes_over_no_slip_in_silence():
    weights = {"w": np.ones(2), "bias": np.ones(2)}
    result = ipusim.optimizer(weights, "adam")
    for slip, error, mention in [
        (lambda: ipusim.optimizer(weights, "adam", exclude=["bais"]), ipusim.InputError, "`bais` matches no"),
        (lambda: result.state, ipusim.InputError, "keep_state=True"),
        (lambda: result.outputs["b"], KeyError, "they are 'bias', 'w'"),
        (lambda: ipusim.optimizer({**weights, "b": [3]}, "adam"), ipusim.InputError, "`b` has only a shape"),
        (
            lambda: ipusim.optimizer(weights, "adam", grads={"w": [1, 1], "bias": None}),
            ipusim.InputError,
            "no gradient for `bias`",
        ),
    ]:
        with pytest.raises(error, match=mention):
            slip()


DIVIDING = holding("i32", [4], {"op": "map", "name": "divide", "out": "x", "expr": "1 / x"})


@pytest.mark.parametrize(
    ("program", "options", "error", "mention"),
    [
        (holding("f33", []), {}, ipusim.InputError, "did you mean `f32`"),
        ("missing.json", {}, ipusim.FileError, "missing.json"),
        (holding("f32", [1] * 33), {}, ipusim.LimitError, "32 axes"),
        (holding("f32", [10**9]), {}, ipusim.DoesNotFitError, "allow_oversize=True"),
        (DIVIDING, {}, ipusim.FaultError, "divide"),
        (ENDLESS, {"max_cycles": 1e5}, ipusim.MaxCyclesError, "`max_cycles`"),
        (holding("f16", []), {"inputs": {"x": 1e9}}, ipusim.InputError, "does not fit in f16"),
        (DIVIDING, {"inputs": {"x": np.zeros(3)}}, ipusim.InputError, r"shape \[3\]"),
        (DIVIDING, {"inputs": {"x": np.zeros(4, complex)}}, ipusim.InputError, "complex128"),
        (DIVIDING, {"inputs": {"x": [1, [2]]}}, ipusim.InputError, "cannot be made an array"),
        (DIVIDING, {"inputs": [1]}, ipusim.InputError, "must be a dict"),
        (ENDLESS, {"params": {"n": None}}, ipusim.InputError, "cannot set `n`"),
        ({"w": np.ones(3)}, {}, ipusim.InputError, "weights, not a program"),
        (holding("--type f16", []), {}, ipusim.InputError, "unknown type `--type f16`"),
        (DIVIDING, {"params": {"n": 1}}, ipusim.InputError, "unknown parameter"),
        (DIVIDING, {"params": {"replicas": 10**400}}, ipusim.InputError, "cannot use"),
        (DIVIDING, {"target": {"tiles": 0}}, ipusim.InputError, "tiles"),
        (DIVIDING, {"seed": -1}, ipusim.InputError, "`seed`"),
        (DIVIDING, {"max_cycles": 10**400}, ipusim.InputError, "`max_cycles`"),
        (holding("f32", [object()]), {}, ipusim.InputError, "of type object"),
        (7, {}, ipusim.InputError, "a program is"),
    ],
)
def test_each_failure_has_its_exception(program, options, error, mention):
    with pytest.raises(ipusim.Error, match=mention) as caught:
        ipusim.run(program, **options)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert type(caught.value) is type(copy) is error
    assert (str(copy), vars(copy)) == (str(caught.value), vars(caught.value))


def test_a_program_that_contains_itself_is_refused():
    program = holding("f32", [])
    program["program"].append({"op": "sequence", "body": program["program"]})
    with pytest.raises(ipusim.LimitError):
        ipusim.run(program)


def large_training():
    graph = ipusim.Graph()
    w, g = (graph.tensor(name, "f32", 80_000_000) for name in "wg")
    graph.optimizer_step(graph.optimizer("opt", "adam", [w], [g]))
    return graph


@pytest.mark.parametrize(
    "attempt",
    [
        partial(ipusim.optimizer, {"w": [80_000_000]}, "adam"),
        partial(ipusim.run, large_training(), timing_only=True),
    ],
)
def test_out_of_memory_suggestions_can_be_pasted(attempt):
    with pytest.raises(ipusim.DoesNotFitError) as caught:
        attempt()
    memory = caught.value.memory
    assert memory["max_tile_bytes"] > memory["limit_bytes"] and memory["suggestions"]
    for suggestion in memory["suggestions"]:
        assert f"`{suggestion}`" in str(caught.value)
        assert attempt(**eval(f"dict({suggestion})")).fits


def test_a_notebook_shows_names_as_text():
    result = ipusim.run(holding("f32", [4], {"op": "fill", "name": "<img src=x>", "dst": "x", "value": 1}))
    text = "".join(ElementTree.fromstring(result._repr_html_()).itertext())
    assert "<img src=x>" in text and f"{result.cycles['total']:,} cycles" in text


def test_a_pickled_result_keeps_its_figures_and_values():
    result = ipusim.run(example("accumulate"))
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.summary, repr(copy)) == (result.summary, repr(result))
    np.testing.assert_array_equal(copy.outputs["g"], result.outputs["g"])
    with pytest.raises(ipusim.InputError, match="pickled"):
        copy.explain("accumulate")


def test_the_types_are_true_and_reach_a_users_code(tmp_path):
    def mypy(*arguments):
        return subprocess.run(
            [sys.executable, "-m", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    stubs = mypy("mypy.stubtest", "ipusim._native")
    assert stubs.returncode == 0, stubs.stdout
    (tmp_path / "user.py").write_text("import ipusim\ntotal: str = ipusim.run('p.json').cycles['total']\n")
    assert 'has type "int", variable has type "str"' in mypy("mypy", "user.py").stdout


def test_the_installed_package_is_this_checkouts():
    for source in (ROOT / "python/ipusim").glob("*.py*"):
        installed = type(source)(ipusim.__file__).with_name(source.name)
        assert installed.read_bytes() == source.read_bytes(), "run scripts/wheel"
