"""Models split over several IPUs: their values, their time, and what is refused."""

import numpy as np
import pytest
from onnx_models import SMALL_CHIP, normal, parse
from test_model_training import MICRO_BATCHES, REPLICAS, STEPS, batches, language_model, train

import ipusim


def chain(blocks=4, width=64):
    """Each block adds its input to its result, so a value crosses the cut between a block's two halves."""
    block = """
        ["/block.{n}/up/MatMul"] p{n} = MatMul(h{n}, "block.{n}.weight")
        ["/block.{n}/down/Tanh"] t{n} = Tanh(p{n})
        ["/block.{n}/down/Add"] h{next} = Add(t{n}, h{n})
    """
    body = "".join(block.format(n=n, next=n + 1) for n in range(blocks))
    weights = {f"block.{n}.weight": normal(width, width, seed=n) / 8 for n in range(blocks)}
    return parse(f"(float[batch,{width}] h0) => (float[batch,{width}] h{blocks}) {{ {body} }}", weights)


def assert_same_outputs(actual, expected):
    assert actual.outputs.keys() == expected.outputs.keys()
    for name, array in expected.outputs.items():
        np.testing.assert_allclose(actual.outputs[name], array, rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("micro_batches", [1, 2, 7])
@pytest.mark.parametrize(
    "split",
    [
        {"ipus": 4},
        {"ipus": 3, "stages": ["block.0.down", "block.3"]},
        {"io": "overlapped", "io_tiles": 2, "ipus": 2},
    ],
    ids=str,
)
def test_inference_has_the_values_of_one_ipu(micro_batches, split):
    settings = {
        "inputs": {"h0": normal(micro_batches, 3, 64)},
        "micro_batches": micro_batches,
        "params": SMALL_CHIP,
    }
    assert_same_outputs(ipusim.model(chain(), **settings, **split), ipusim.model(chain(), **settings))


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("micro_batches", [1, 3, 9])
def test_training_has_the_values_of_one_ipu(micro_batches, recompute):
    inputs = {"h0": normal(2 * micro_batches, 3, 64), "labels": normal(2 * micro_batches, 3, 64, seed=1)}
    settings = {"inputs": inputs, "train": "sgd1", "loss": "mse", "steps": 2, "micro_batches": micro_batches}
    split = ipusim.model(
        chain(),
        **settings,
        params=SMALL_CHIP,
        recompute=recompute,
        ipus=3,
        stages=["block.1.down", "block.3"],
    )
    assert len(split.summary["ipus"]) == 3
    assert_same_outputs(split, ipusim.model(chain(), **settings, params=SMALL_CHIP))


@pytest.mark.parametrize(
    "settings",
    [{"clip_norm": 0.1}, {"state_location": "sharded"}, {"state_location": "remote_sharded"}],
    ids=str,
)
def test_tied_weights_dropout_and_replicas_train_as_on_one_ipu(settings):
    inputs = batches(STEPS * MICRO_BATCHES * REPLICAS)
    whole, split = (
        train("sgd2", inputs, language_model(drops=True), recompute=True, **settings, **more)
        for more in ({}, {"ipus": 3, "stages": ["block.0", "block.1", "Transpose*@0"]})
    )
    assert_same_outputs(split, whole)


def timed(model=None, **settings):
    settings = {"dims": {"batch": 64}, "io": "none", "params": SMALL_CHIP, **settings}
    return ipusim.model(model or chain(), **settings, timing_only=True)


def test_each_further_micro_batch_costs_one_round():
    settings = {"train": "adam", "loss": "mse", "ipus": 4}
    few, more, most = (timed(**settings, micro_batches=count).cycles["total"] for count in (100, 200, 10**9))
    assert most == few + (more - few) * (10**9 - 100) // 100


def test_chosen_stages_balance_the_time_and_their_flags_give_the_same_run():
    model = chain(blocks=8, width=256)
    chosen, alone = (timed(model, ipus=ipus, micro_batches=1000) for ipus in (4, 1))
    assert 3.3 < chosen.model["samples_per_second"] / alone.model["samples_per_second"] <= 4.1
    assert (
        timed(model, ipus=4, stages=chosen.model["stage_flags"][1::2], micro_batches=1000).cycles
        == chosen.cycles
    )


def test_overlapped_io_hides_the_hosts_transfers():
    settings = {"dims": {"batch": 4096}, "micro_batches": 100, "params": {"target.tiles": 512}}
    free, blocking, overlapped = (
        timed(**settings, io=io).cycles["total"] for io in ("none", "blocking", "overlapped")
    )
    assert max(free, blocking - free) <= overlapped < blocking


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ipus": 2, "stages": ["blokc.1"]}, "blokc.1"),
        ({"ipus": 3, "stages": ["block.1", "block.0"]}, "order"),
        ({"ipus": 2, "stages": ["block.1"]}, "table"),
        ({"ipus": 64}, "IPUs"),
    ],
    ids=str,
)
def test_a_bad_split_is_refused(settings, words):
    with pytest.raises(ipusim.InputError, match=words):
        timed(language_model(), train="adam", loss="cross_entropy", **settings)
