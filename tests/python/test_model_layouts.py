"""Which way a model's tensors lie, and what is paid to turn them."""

from measured_models import bert
from onnx_models import normal, parse

import ipusim

ROWS, WIDTH = 512, 256


def compute_cycles(result, ending, figure="cycles"):
    steps = result.summary["steps"]
    return [step[figure] for step in steps if step["kind"] == "compute" and step["name"].endswith(ending)]


def timed(nodes):
    """`h` is a matmul's result, and `v` is a second weight."""
    weights = {"w": normal(WIDTH, WIDTH), "v": normal(WIDTH, WIDTH, seed=1)}
    model = parse(f"(float[{ROWS},{WIDTH}] x) => (float y) {{ h = MatMul(x, w) {nodes} }}", weights)
    return ipusim.model(model, type="f16", io="none", params={"target.tiles": 64})


def timed_bert(**options):
    model = bert(False, 3, 768, **options)
    return ipusim.model(model, dims={"batch": 8, "seq": 256}, type="f16")


def test_a_result_is_transposed_to_be_the_next_left_operand_but_not_the_right():
    assert len(compute_cycles(timed("y = MatMul(h, v)"), "/transpose")) == 1
    assert compute_cycles(timed("t = Transpose(h) y = MatMul(t, h)"), "/transpose") == []


def test_joining_results_transposes_nothing():
    joined = timed("r = Relu(h) y = Concat<axis=1>(h, r)")
    assert any("concat" in step["name"] for step in joined.summary["steps"])
    assert sum(compute_cycles(joined, "concat/copy")) < 2 * ROWS * WIDTH / 64


def test_only_the_first_layers_input_is_turned_as_it_is_copied_in():
    first, *later = compute_cycles(timed_bert(), "/copy_in")
    assert len(later) == 2 and all(2 * cycles < first for cycles in later)


def test_a_mask_for_each_query_is_copied_an_element_at_a_time_on_every_tile():
    [one_row], [each_query] = (
        compute_cycles(timed_bert(masks_each_query=each), "layer.1/attention/add_mask", "mean_cycles")
        for each in (False, True)
    )
    even_share_of_scores = 8 * 12 * 256 * 256 / 1472
    assert one_row < 2 * even_share_of_scores and each_query > 21 * even_share_of_scores
