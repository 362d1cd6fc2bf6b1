"""The Python builder, against NumPy and the program file."""

import functools
import inspect
import json
import operator
import pickle

import numpy as np
import pytest
from conftest import command

import ipusim
from ipusim import fn


def outputs(graph, *tensors, **options):
    graph.output(*tensors)
    return [array.tolist() for array in ipusim.run(graph, **options).outputs.values()]


def test_every_op_and_key_of_the_schema_has_a_method_and_an_argument():
    variants = json.loads(command("schema"))["definitions"]["op"]["allOf"]
    assert len(variants) > 20
    for variant in variants:
        op = variant["if"]["properties"]["op"]["const"]
        arguments = inspect.signature(getattr(ipusim.Graph, "if_" if op == "if" else op)).parameters
        blocks = {"op", "body", "cond", "then", "else", "cases", "default", "values"}
        assert set(arguments) - {"self"} == set(variant["then"]["properties"]) - blocks, op


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: x - (y - 1) - -2 * (x + y) / (y * 4),
        lambda x, y: (-x) ** 2 + -(x**2) + (y**2) ** 0.5 + 2**-y + (-2) ** y,
        lambda x, y: np.sqrt(abs(-x)) + np.maximum(x, y) * np.float32(0.5) - np.float64(3) * x,
        lambda x, y: ((x < 2) | (y >= 2) & ~(x == y)) != (3 > x),
        lambda x, y: (
            x[::-1, None, 1:][:, 0].T.reshape(-1)[..., -3:].transpose() + x.reshape((6, 1))[np.int64(2)]
        ),
        lambda x, y: np.where(x > 2, np.clip(x, 1, 4), np.round(x / 2)) + np.fmod(-x, 2),
        lambda x, y: sum([x] * 500),
    ],
)
def test_expressions_and_views_are_numpys(formula):
    x, y = np.arange(6, dtype="f4").reshape(2, 3), np.array([3, 2, 1], "f4")
    wanted, graph = formula(x, y), ipusim.Graph()
    out = graph.tensor("out", np.float32, wanted.shape)
    graph.map(out, formula(graph.tensor("a.`x`", "f32", init=x), graph.tensor("not", "f32", init=y)))
    np.testing.assert_allclose(outputs(graph, out)[0], wanted, rtol=1e-6)


def test_blocks_nest_and_steer():
    graph = ipusim.Graph()
    n, trips, p, m = (graph.tensor(name, "u32") for name in ["n", "trips", "p", "m"])
    lengths, kinds = graph.tensor("lengths", "u32", 8), graph.tensor("kinds", "u32", 3)
    with graph.function("count") as count:
        graph.map(trips, trips + 1)
    with graph.counted_loop(9, begin=1) as start:
        graph.copy(n, start)
        graph.fill(trips, 0)
        with graph.repeat_while_false(p):
            with graph.cond():
                graph.map(p, n == 1)
            graph.map(m, n % 2)
            with graph.if_(m):
                graph.map(n, 3 * n + 1)
            with graph.else_():
                graph.map(n, n >> 1)
            graph.call(count)
        graph.copy(lengths[start - 1], trips)
        with graph.switch(start):
            with graph.case(1):
                graph.fill(kinds[0], 5)
            with graph.default(), graph.repeat(2), graph.sequence("inner"):
                graph.map(kinds[1], kinds[1] + 1)
    with graph.counted_for_loop(trips):
        graph.map(kinds[2], kinds[2] + 10)
    assert outputs(graph, lengths, kinds) == [[0, 1, 7, 2, 5, 8, 16, 3], [5, 14, 30]]


def training():
    graph = ipusim.Graph(target={"tiles": 16}, stochastic_rounding=True)
    n = graph.param("n", 4)
    w = graph.tensor("w", "f32", [fn.ceil_div(2 * n + 1, 2) - 1], init={"iota": {}})
    g = graph.tensor("g", "f32", np.maximum(abs(-n), 1), mapping={"like": w})
    scale = graph.tensor("scale", "f32", init=np.array(0.5))
    opt = graph.optimizer("opt", "sgd0", [w], [g], learning_rate=scale)
    with graph.repeat(n // 2, name="train"):
        with graph.execute([{"tile": 0, "cycles": 100 * n, "writes": [g]}]):
            graph.map(g, w - n % 3)
        graph.optimizer_step(opt)
    graph.output(w)
    return graph


def test_a_graph_has_parameters_and_is_saved_whole(tmp_path):
    graph = training()
    assert ipusim.run(graph).outputs["w"].tolist() == [0.75, 1, 1.25, 1.5]
    graph.save(tmp_path / "p.json")
    saved = json.loads(command("run", tmp_path / "p.json", "--json", "--set", "n=6"))
    for form in [graph, graph.to_dict(), pickle.loads(pickle.dumps(graph))]:
        assert ipusim.run(form, params={"n": 6}).summary == saved


def test_an_error_names_the_line_that_added_the_op():
    graph = ipusim.Graph()
    x = graph.tensor("x", "f32", [4])
    with graph.repeat(2):
        graph.copy(x, x[:3])
        line = inspect.currentframe().f_lineno - 1
    with pytest.raises(ipusim.InputError, match=f"test_graph.py:{line}$"):
        ipusim.run(graph)


def test_a_block_that_raises_leaves_no_trace():
    graph = training()
    before = graph.to_dict()
    with pytest.raises(ZeroDivisionError), graph.repeat(2), graph.function("f"):
        graph.fill("w", 1 / 0)
    assert graph.to_dict() == before


@pytest.mark.parametrize(
    ("slip", "mention"),
    [
        (lambda graph, x: graph.repeat(3), "write it as a `with`"),
        (lambda graph, x: graph.else_(), "right after"),
        (lambda graph, x: graph.case(0), "directly inside"),
        (lambda graph, x: graph.tensor("x", "f32"), "already a tensor"),
        (lambda graph, x: graph.output(x[0]), "is a view"),
        (lambda graph, x: x > 0 and x < 1, "no value until the run"),
        (lambda graph, x: x + np.ones(4), "declare it as a tensor"),
        (lambda graph, x: np.mean(x), "`numpy.mean` is no element-wise"),
        (lambda graph, x: np.add.reduce(x), "`numpy.add` is no element-wise"),
        (lambda graph, x: x @ x, "`matmul`"),
        (lambda graph, x: np.asarray(x), "no values until the run"),
        (lambda graph, x: np.mod(x, 2), "C's remainder"),
        (lambda graph, x: operator.iadd(x, 1), "would add no op"),
        (lambda graph, x: operator.setitem(x, 0, 1), "would add no op"),
        (lambda graph, x: functools.reduce(lambda e, _: e + x / e, range(60), x), "too long"),
        (lambda graph, x: x[[1, 2]], "not a whole number"),
    ],
)
def test_a_slip_is_named(slip, mention):
    graph = ipusim.Graph()
    with pytest.raises(ipusim.InputError, match=mention):
        slip(graph, graph.tensor("x", "f32", [4]))
        ipusim.run(graph)


def test_a_function_takes_arguments(tmp_path):
    graph = ipusim.Graph()
    with graph.function("scale"):
        x, by = graph.argument("x", "f32", [2]), graph.argument("by", "f32")
        graph.map(x, x * by)
    rows = graph.tensor("rows", "f32", init=np.ones((2, 2)))
    factors = graph.tensor("factors", "f32", init=np.array([3, 5]))
    for row in range(2):
        graph.call("scale", {"x": rows[row], "by": factors[row]})
    graph.output(rows)
    graph.save(tmp_path / "saved.json")
    for program in (graph, tmp_path / "saved.json"):
        assert ipusim.run(program).outputs["rows"].tolist() == [[3, 3], [5, 5]]
    with pytest.raises(ipusim.InputError, match="belongs inside"):
        graph.argument("y", "f32")
