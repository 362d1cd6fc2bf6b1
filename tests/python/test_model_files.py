"""The forms that real ONNX files take, and the errors that bad ones get."""

import json
import resource
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import BINARY
from onnx import TensorProto, helper
from onnx_models import SMALL_CHIP, normal, parse

import ipusim

X = normal(2, 3, 4)
LINEAR = "(float[batch,4] x) => (float[batch,5] y) { y = MatMul(x, w) }"


def on_x(nodes, **other):
    return parse(f"(float[2,3,4] x) => (float y) {{ {nodes} }}", **other)


def assert_as_onnxruntime(model, **inputs):
    model.graph.output[0].type.tensor_type.ClearField("shape")
    [wanted] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    got = ipusim.model(model, inputs=inputs, params=SMALL_CHIP).outputs["y"]
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, strict=True)


INTEGERS = {"one": [1], "back": [-1], "most": [2**63 - 1], "least": [-(2**63)], "rows": [[-1, 0], [-3, 2]]}
FORMS = [
    (7, "y = Softmax(x)"),
    (12, "y = LogSoftmax<axis=1>(x)"),
    (13, "y = Softmax(x)"),
    (13, "y = Softmax<axis=1>(x)"),
    (11, "u = Unsqueeze<axes=[0,-1]>(x) s = Squeeze<axes=[0]>(u) y = ReduceSum<axes=[1]>(s)"),
    (13, "u = Unsqueeze(x, back) s = Squeeze(u, back) y = ReduceSum(s, one)"),
    (17, "y = ReduceMean<axes=[1]>(x)"),
    (18, "y = ReduceMean(x, one)"),
    (9, "y = Slice<starts=[1], ends=[9223372036854775807], axes=[2]>(x)"),
    (9, "y = Clip<min=0.1>(x)"),
    (9, "y = Pad<pads=[0,1,0,0,0,2], value=3.0>(x)"),
    (11, "a, y = Split<axis=2, split=[1,3]>(x)"),
    (7, "y = Dropout<ratio=0.9>(x)"),
    (13, "high = Constant<value_float=0.5>() y = Clip(x, , high)"),
    (13, "y = Gather<axis=1>(x, rows)"),
    (13, "y = Slice(x, one, most, back)"),
    (13, "y = Slice(x, most, least, one, back)"),
    (13, "y = Slice(x, least, most, one, most)"),
]


@pytest.mark.parametrize(("opset", "nodes"), FORMS)
def test_each_opset_has_its_own_meaning(opset, nodes):
    used = {name: value for name, value in INTEGERS.items() if name in nodes}
    assert_as_onnxruntime(on_x(nodes, opset=opset, weights=used), x=X)


def test_local_functions_nest_and_take_attributes():
    header = '<domain: "local", opset_import: ["": 20, "local": 1]>'
    functions = f"""
        {header} Inner<slope>(a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
        {header} Outer(a) => (b) {{ t = local.Inner<slope=0.5>(a) b = local.Inner<slope=0.25>(t) }}
    """
    assert_as_onnxruntime(on_x("t = local.Outer(x) y = local.Outer(t)", functions=functions), x=X)


def test_weights_may_be_listed_as_inputs_and_be_in_typed_fields():
    model = parse(
        "(float[2,3,4] x, float[4] w) => (float y) { c = Cast<to=1>(h) s = Mul(x, w) y = Add(s, c) }"
    )
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [4], [1, 2, 3, 4]))
    model.graph.initializer.append(helper.make_tensor("h", TensorProto.FLOAT16, [4], [0.5, -1, 2, 8]))
    assert not any(tensor.raw_data for tensor in model.graph.initializer)
    assert_as_onnxruntime(model, x=X)


def save_apart(folder):
    folder.mkdir(exist_ok=True)
    model = parse(LINEAR, {"w": normal(4, 5)})
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    return folder / "model.onnx"


def test_external_data_is_found_behind_a_hubs_links(tmp_path):
    blobs, snapshot = save_apart(tmp_path / "blobs").parent, tmp_path / "snapshot/onnx"
    snapshot.mkdir(parents=True)
    for number, name in enumerate(["model.onnx", "w.data"]):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / str(number)))
    result = ipusim.model(snapshot.parent, inputs={"x": normal(2, 4)})
    np.testing.assert_allclose(result.outputs["y"], normal(2, 4) @ normal(4, 5), rtol=1e-5)


def test_a_model_without_its_weights_or_inputs_is_timed_and_says_so(tmp_path):
    path, inputs = save_apart(tmp_path), {"x": normal(2, 4)}
    whole, without_inputs = ipusim.model(path, inputs=inputs), ipusim.model(path, dims={"batch": 2})
    (tmp_path / "w.data").unlink()
    for result, missing in (without_inputs, "`x`"), (ipusim.model(path, inputs=inputs), "w.data"):
        assert result.cycles == whole.cycles and not result.outputs
        assert any(missing in warning["message"] for warning in result.warnings)


def capped(folder, *arguments):
    """The exit code and the JSON of a command that has 2 GB, and ten seconds of a core."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [BINARY, "model", *arguments, "--json", "--threads=2"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=limit)
    assert done.stdout, (done.returncode, done.stderr)
    return done.returncode, json.loads(done.stdout), done.stderr


def test_timing_reads_no_external_weights_and_keeps_a_fill_lazy(tmp_path):
    side = 2**15
    text = (
        f"(float[1,{side}] x) => (float y) {{ f = ConstantOfShape(shape) t = MatMul(x, w) y = MatMul(t, f) }}"
    )
    model = parse(text, {"shape": [side, side]})
    weight = model.graph.initializer.add(name="w", dims=[side, side], data_type=1, data_location=1)
    weight.external_data.add(key="location", value="w.data")
    onnx.save(model, tmp_path / "m.onnx")
    with open(tmp_path / "w.data", "wb") as sparse:
        sparse.truncate(4 * side**2)
    code, summary, _ = capped(
        tmp_path, "m.onnx", "--timing-only", "--allow-oversize", "--set=target.tiles=16"
    )
    assert code == 0 and summary["memory"]["max_tile_bytes"] >= 2 * 4 * side**2 / 16


def outside(location):
    model = parse(LINEAR.replace("batch", "2"))
    weight = model.graph.initializer.add(name="w", dims=[4, 5], data_type=1, data_location=1)
    weight.external_data.add(key="location", value=location)
    return model


def short_weight():
    model = parse(LINEAR.replace("batch", "2"), {"w": normal(4, 5)})
    model.graph.initializer[0].raw_data = bytes(12)
    return model


def doubling(depth, leaf="b = Neg(a)"):
    """Each function calls the one before it twice."""
    header = '<domain: "local", opset_import: ["": 20, "local": 1]>'
    calls = [f"t = local.F{level}(a) b = local.F{level}(t)" for level in range(depth)]
    functions = " ".join(
        f"{header} F{level}(a) => (b) {{ {body} }}" for level, body in enumerate([leaf, *calls])
    )
    return on_x(f"y = local.F{depth}(x)", functions=functions)


def with_wide_leaf():
    model = doubling(16, "b = Transpose<perm=[0]>(a)")
    model.functions[0].node[0].attribute[0].ints.extend([0] * 100_000)
    return model


def many_nodes():
    one = onnx.ModelProto(graph=onnx.GraphProto(node=[helper.make_node("Neg", ["x"], ["y"])]))
    # A message that is repeated is merged, so each copy adds its node.
    return on_x("y = Neg(x)").SerializeToString() + one.SerializeToString() * 500_000


RANGE = {"zero": np.int64(0), "one": np.int64(1), "far": np.int64(2**40)}
# A file, and what its error must say.
INVALID = {
    "ops": (
        lambda: on_x("[first] a = Det(x) b = Det(a) [other] y = local.Fused(b)"),
        ["Det (ai.onnx): 2 nodes, the first `first`", "Fused (local): 1 node, `other`", "docs/models.md"],
    ),
    "open": (
        lambda: parse("(float[batch,seq] x) => (float y) { y = Neg(x) }"),
        ["--dim batch=N --dim seq=N"],
    ),
    "nameless": (lambda: parse("(float[?,4] x) => (float y) { y = Neg(x) }"), ["--shape x="]),
    "shapes": (
        lambda: on_x("[head] y = MatMul(x, w)", weights={"w": normal(5, 5)}),
        ["`head`", "[2, 3, 4]", "[5, 5]"],
    ),
    "circle": (lambda: on_x("[sum] a = Add(x, y) y = Neg(a)"), ["circle"]),
    "unknown": (lambda: on_x("[sum] y = Add(x, z)"), ["`sum`", "`z`"]),
    "truncated": (lambda: short_weight().SerializeToString()[:60], ["cut short"]),
    "empty": (lambda: b"", ["no ONNX model"]),
    "checkpoint": (lambda: b"PK\3\4" + bytes(99), ["torch.onnx.export"]),
    "pointer": (lambda: b"version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
    "short": (short_weight, ["`w`", "12 bytes"]),
    "above": (lambda: outside("../w.data"), ["`w`", "outside the model's folder"]),
    "absolute": (lambda: outside("/w.data"), ["`w`", "outside the model's folder"]),
    "opset": (lambda: on_x("y = Neg(x)", opset=6), ["opset is 6", "version_converter"]),
    "dynamic": (
        lambda: parse("(float[4] x, int64[2] s) => (float y) { y = Reshape(x, s) }"),
        ["`s` must be a constant"],
    ),
    "wide": (lambda: parse("(int64[4] x) => (int64 y) { y = Add(x, far) }", RANGE), ["does not fit"]),
}
PAST_A_LIMIT = {
    "nodes": (many_nodes, "500000 nodes"),
    "calls": (lambda: doubling(40), "functions"),
    "copies": (with_wide_leaf, "functions expand"),
    "recursion": (lambda: doubling(1, "b = local.F1(a)"), "calls itself"),
    "constants": (lambda: on_x("y = Range(zero, far, one)", weights=RANGE), "constants fold"),
    "elements": (lambda: on_x("y = ConstantOfShape(s)", weights={"s": [2**40, 2**40]}), "elements"),
    "padding": (lambda: on_x('y = Pad<mode="wrap">(x, p)', weights={"p": [2**32] + [0] * 5}), "repeats"),
    "axes": (lambda: on_x("y = Expand(x, s)", weights={"s": [1] * 40}), "axes"),
}


def refusal(folder, made):
    (folder / "m.onnx").write_bytes(made if isinstance(made, bytes) else made.SerializeToString())
    code, answer, printed = capped(folder, "m.onnx")
    assert code == 2 and "m.onnx" in answer["error"]["message"], printed
    return answer["error"]["kind"], printed


@pytest.mark.parametrize(("make", "parts"), INVALID.values(), ids=INVALID)
def test_a_bad_file_gets_a_clear_error(tmp_path, make, parts):
    kind, printed = refusal(tmp_path, make())
    assert kind == "invalid" and all(part in printed for part in parts), printed


@pytest.mark.parametrize(("make", "part"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_quickly(tmp_path, make, part):
    kind, printed = refusal(tmp_path, make())
    assert kind == "limit" and part in printed, printed


def test_external_data_that_is_cut_short_is_named(tmp_path):
    path = save_apart(tmp_path)
    (tmp_path / "w.data").write_bytes(bytes(10))
    with pytest.raises(ipusim.InputError, match="w.data"):
        ipusim.model(path, inputs={"x": normal(2, 4)})


def test_f16_refuses_a_weight_that_overflows_and_names_a_step_that_does():
    inputs = {"x": np.full((1, 4), 200, np.float32)}
    with pytest.raises(ipusim.InputError, match="`w`"):
        ipusim.model(parse(LINEAR, {"w": np.full((4, 5), 1e5, np.float32)}), inputs=inputs, type="f16")
    model = parse("(float[1,4] x) => (float y) { [fine] a = Mul(x, x) [large] y = Mul(a, x) }")
    warnings = ipusim.model(model, inputs=inputs, type="f16").warnings
    assert any("large" in warning["message"] and "overflow" in str(warning) for warning in warnings), warnings
