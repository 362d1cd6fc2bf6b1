"""ONNX's own tests of its ops, and its light models, from the `onnx` package."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import ROOT
from onnx.backend.test.case.node import collect_testcases
from onnx_models import SMALL_CHIP

import ipusim

LISTED = (ROOT / "docs/models.md").read_text().partition("\n## Ops\n")[2].partition("\n## ")[0]
OPS = {op for row in re.findall(r"^\|.*", LISTED, re.MULTILINE) for op in re.findall(r"`([A-Z]\w+)`", row)}
TYPES = "FLOAT FLOAT16 DOUBLE BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32".split()
UNFIT = re.compile(
    # These spell an op out in others; expect NumPy's random bits; and disagree with onnxruntime and PyTorch.
    "expanded|training_dropout|count_include_pad_is_1_ceil_mode_is_True"
    # These are modes that the manual leaves out.
    "|resize.*(cubic|antialias|tf_crop|not_larger|not_smaller)|maxpool_with_argmax"
    "|attention.*(past|present|window|softcap|nonpad|padded_kv|qk_matmul)"
)
LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def is_in_scope(case):
    graph = case.model.graph
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    types += [attribute.i for node in graph.node for attribute in node.attribute if attribute.name == "to"]
    return (
        not UNFIT.search(case.name)
        and case.model.opset_import[0].version >= 7
        and all(node.op_type in OPS and not node.domain for node in graph.node)
        and all(onnx.TensorProto.DataType.Name(number) in TYPES for number in types)
    )


def by_name(values, arrays):
    plain = [
        onnx.numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else np.asarray(a) for a in arrays
    ]
    return {value.name: array for value, array in zip(values, plain, strict=True)}


def run(model, inputs):
    """An input that has to be known when compiling becomes an initializer, as the error asks."""
    while True:
        try:
            return ipusim.model(model, inputs=inputs, params=SMALL_CHIP, threads=1).outputs
        except ipusim.InputError as error:
            if not (asked := re.search("its input `(.*?)` must be a constant", str(error))):
                raise
            model.graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(asked[1]), asked[1]))


def agrees(got, wanted):
    tolerance = 0 if wanted.dtype.kind != "f" else 5e-3 if wanted.dtype == np.float16 else 1e-4
    wide = got.astype(float), wanted.astype(float)
    return got.shape == wanted.shape and np.allclose(*wide, 10 * tolerance, tolerance, equal_nan=True)


def test_no_case_is_wrong_and_nearly_all_pass():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if case.data_sets and is_in_scope(case)]
    passed, wrong, refused = [], [], {}
    for case in cases:
        graph = case.model.graph
        inputs, wanted = map(by_name, (graph.input, graph.output), case.data_sets[0])
        # The IPU's `f16` saturates.
        if any(array.dtype == np.float16 and np.isinf(array).any() for array in wanted.values()):
            continue
        try:
            got = run(case.model, inputs)
        except ipusim.InputError as error:
            refused[case.name] = str(error)
        else:
            (passed if all(agrees(got[name], wanted[name]) for name in wanted) else wrong).append(case.name)
    print(f"{len(passed)} pass, and these are refused: {refused}")
    assert not wrong
    assert len(passed) > 700 and len(refused) <= 0.02 * len(passed), refused


def test_the_manual_lists_the_ops_that_the_importer_has():
    tables = "".join(path.read_text() for path in (ROOT / "sim/model/src/onnx/ops").glob("*.rs"))
    assert set(re.findall(r'"(\w+)",\s+(?:Unary|Binary|Map|One|Many|Sequence)\(', tables)) == OPS


def test_there_are_nine_light_models():
    assert len(LIGHT) == 9


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_a_light_model_is_timed_and_f16_is_quicker(path):
    rows = ipusim.sweep(
        path, {"model.type": ["f32", "f16"]}, allow_oversize=True, params={"target.tiles": 64}
    )
    assert [row["status"] for row in rows] == ["ok", "ok"], rows
    wide, narrow = rows
    assert 0 < narrow["total_cycles"] < wide["total_cycles"]
    assert narrow["max_tile_bytes"] < wide["max_tile_bytes"]
    assert all(0 < row["peak_share"] < 1 for row in rows)
