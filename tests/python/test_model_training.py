"""Imported models with the optimizers, against PyTorch."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_models import SMALL_CHIP, normal, parse

import ipusim

STEPS, MICRO_BATCHES, REPLICAS, WORDS = 3, 2, 2, 12
AT_RANDOM = {"float.stochastic_rounding": True}
WEIGHTS = {
    "table": normal(WORDS, 8),
    "positions": normal(5, 8),
    **{f"block.{n}.weight": normal(8, 8, seed=n) / 3 for n in range(2)},
    **{f"block.{n}.bias": normal(8, seed=n) for n in range(2)},
}


def language_model(drops=False):
    """`table` is tied to the head, and `positions` is only looked up."""
    block = """
        ["/block.{n}/MatMul"] p{n} = MatMul(h{n}, "block.{n}.weight")
        ["/block.{n}/Add"] s{n} = Add(p{n}, "block.{n}.bias")
        ["/block.{n}/Dropout"] d{n} = Dropout(s{n}, ratio, drops)
        ["/block.{n}/Tanh"] h{next} = Tanh(d{n})
    """
    text = f"""(int64[batch,3] ids) => (float[batch,3,{WORDS}] scores) {{
        words = Gather(table, ids) places = Gather(positions, order) h0 = Add(words, places)
        {"".join(block.format(n=n, next=n + 1) for n in range(2))}
        head = Transpose(table) scores = MatMul(h2, head)
    }}"""
    return parse(text, {**WEIGHTS, "order": [0, 1, 1], "ratio": np.float32(0.25), "drops": drops})


def loss_of(weights, ids, labels):
    hidden = weights["table"][ids] + weights["positions"][[0, 1, 1]]
    for n in range(2):
        hidden = (hidden @ weights[f"block.{n}.weight"] + weights[f"block.{n}.bias"]).tanh()
    return F.cross_entropy((hidden @ weights["table"].T).flatten(0, 1), labels.flatten())


def batches(runs):
    ids, labels = np.random.default_rng(0).integers(0, WORDS, (2, runs, 4, 3))
    labels[:, 0, 0] = -100
    return {"ids": ids, "labels": labels}


def train(kind, inputs, model=None, params=SMALL_CHIP, **settings):
    settings = {"steps": STEPS, "micro_batches": MICRO_BATCHES, "replicas": REPLICAS, **settings}
    return ipusim.model(
        model or language_model(), inputs=inputs, train=kind, loss="cross_entropy", params=params, **settings
    )


class AdamLike(torch.optim.Optimizer):
    """The kinds that PyTorch lacks, as `docs/optimizers.md` defines them."""

    def __init__(self, parameters, lr, eps, corrects, trusts):
        super().__init__(parameters, {"lr": lr})
        self.eps, self.corrects, self.trusts, self.steps = eps, corrects, trusts, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        [group] = self.param_groups
        for weight in group["params"]:
            state = self.state[weight]
            m = state["m"] = 0.9 * state.get("m", 0) + 0.1 * weight.grad
            v = state["v"] = 0.999 * state.get("v", 0) + 0.001 * weight.grad**2
            if self.corrects:
                m, v = m / (1 - 0.9**self.steps), v / (1 - 0.999**self.steps)
            direction = m / (v.sqrt() + self.eps)
            weight -= (
                group["lr"]
                * direction
                * (weight.norm().clamp(max=10) / direction.norm() if self.trusts else 1)
            )


SGD, ADAPTIVE = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}, {"lr": 0.01, "eps": 1e-4}
KINDS = {
    "sgd0": (torch.optim.SGD, {"lr": 0.1, "weight_decay": 0.01}),
    "sgd1": (torch.optim.SGD, SGD),
    "sgd2": (torch.optim.SGD, {**SGD, "nesterov": True}),
    "adam": (torch.optim.AdamW, {**ADAPTIVE, "weight_decay": 0.1}),
    "adam_no_bias": (partial(AdamLike, corrects=False, trusts=False), ADAPTIVE),
    "adamax": (torch.optim.Adamax, {"lr": 0.01, "eps": 1e-12}),
    "lamb": (partial(AdamLike, corrects=True, trusts=True), ADAPTIVE),
    "lamb_no_bias": (partial(AdamLike, corrects=False, trusts=True), ADAPTIVE),
    "adagrad": (torch.optim.Adagrad, ADAPTIVE),
    "rmsprop": (torch.optim.RMSprop, {**ADAPTIVE, "momentum": 0.5}),
    "centered_rmsprop": (partial(torch.optim.RMSprop, centered=True), ADAPTIVE),
    "adadelta": (partial(torch.optim.Adadelta, rho=0.99), {"lr": 1, "eps": 1e-4}),
}


def reference(optimizer_of, data, clip_norm=None):
    weights = {name: torch.tensor(weight, requires_grad=True) for name, weight in WEIGHTS.items()}
    optimizer, losses = optimizer_of(weights), []
    for step in zip(*(torch.tensor(array).chunk(STEPS) for array in data.values()), strict=True):
        optimizer.zero_grad()
        each = torch.stack([loss_of(weights, *run) for run in zip(*step, strict=True)])
        each.mean().backward()
        if clip_norm:
            assert torch.nn.utils.clip_grad_norm_(weights.values(), clip_norm) > clip_norm
        optimizer.step()
        losses += each.tolist()
    return {"loss": losses, **{name: weight.detach() for name, weight in weights.items()}}


def assert_follows(kind, tolerance=2e-5, micro_batches=MICRO_BATCHES, replicas=REPLICAS, **settings):
    peer, shared = KINDS[kind]
    data = batches(STEPS * micro_batches * replicas)
    wanted = reference(lambda weights: peer(weights.values(), **shared), data, settings.get("clip_norm"))
    own = {"learning_rate" if key == "lr" else key: value for key, value in shared.items()}
    got = train(kind, data, micro_batches=micro_batches, replicas=replicas, **own, **settings).outputs
    assert_close(got, wanted, tolerance)


def assert_close(got, wanted, tolerance=2e-5):
    assert got.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(got[name], wanted[name], rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("location", ["sram", "remote", "sharded", "remote_sharded"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_follows_pytorch_wherever_its_state_is(kind, location):
    assert_follows(kind, state_location=location, shard_threshold=50)


VARIANTS = [
    {"micro_batches": 1, "replicas": 1},
    {"micro_batches": 3, "replicas": 1},
    {"micro_batches": 1},
    {"accumulation": "running_mean"},
    {"clip_norm": 0.1},
    {"clip_norm": 0.1, "loss_scaling": 64, "micro_batches": 1},
    {"loss_scaling": 128},
    {"merge_updates": True},
    {"recompute": True},
    {"type": "f16", "loss_scaling": 128, "tolerance": 2e-2},
    {
        "type": "f16",
        "loss_scaling": 128,
        "accumulation": "running_mean",
        "accumulator_type": "f16",
        "tolerance": 2e-2,
    },
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
@pytest.mark.parametrize("kind", ["sgd0", "sgd2", "adam", "lamb"])
def test_each_setting_follows_pytorch(kind, settings):
    assert_follows(kind, **settings)


@pytest.mark.parametrize("settings", [VARIANTS[at] for at in (0, 1, 2, 5, 6, 7, 8, 9)], ids=str)
def test_gradients_that_go_straight_into_the_velocity_follow_pytorch(settings):
    assert_follows("sgd1", **settings)


def test_groups_have_their_own_hyperparameters():
    def optimizer(weights):
        groups = [
            {"params": [weight], "lr": 0.5 if "bias" in name else 0.1} for name, weight in weights.items()
        ]
        return torch.optim.SGD(groups)

    data = batches(STEPS * MICRO_BATCHES * REPLICAS)
    got = train("sgd2", data, groups=[{"weights": ["*.bias"], "learning_rate": 0.5}]).outputs
    assert_close(got, reference(optimizer, data))


def test_frozen_weights_stay_and_cost_no_gradient():
    data = batches(STEPS * MICRO_BATCHES * REPLICAS)
    trained = [name for name in WEIGHTS if name.startswith("block.1")]
    wanted = reference(lambda weights: torch.optim.SGD([weights[name] for name in trained], lr=0.1), data)
    frozen = train("sgd0", data, freeze=["table", "positions", "block.0"])
    assert_close(frozen.outputs, {name: wanted[name] for name in ["loss", *trained]})
    assert frozen.model["flops"] < train("sgd0", data).model["flops"]


def same_bits(first, second, names=WEIGHTS):
    return all(first[name].tobytes() == second[name].tobytes() for name in names)


def test_dropout_follows_the_seed_and_recomputing_repeats_it():
    data, model = batches(STEPS * MICRO_BATCHES * REPLICAS), language_model(drops=True)
    first, recomputed, other = (
        train("adam", data, model, **settings)
        for settings in [{"seed": 1}, {"seed": 1, "recompute": True}, {"seed": 2}]
    )
    assert_close(recomputed.outputs, first.outputs, 1e-5)
    assert not np.allclose(first.outputs["loss"], other.outputs["loss"])
    assert any("recomputed" in step["name"] for step in recomputed.steps)


@pytest.mark.parametrize("type", ["f32", "f16"])
@pytest.mark.parametrize("kind", ["sgd0", "sgd1", "adam", "adadelta"])
def test_training_resumes_to_the_same_bits(kind, type):
    runs, model = MICRO_BATCHES * REPLICAS, language_model(drops=True)
    data = batches(3 * runs)
    early, late = (
        {name: array[part] for name, array in data.items()} for part in (np.s_[:runs], np.s_[runs:])
    )
    run = partial(train, kind, model=model, type=type, seed=3, keep_state=True, params=SMALL_CHIP | AT_RANDOM)
    whole, first = run(data, steps=3), run(early, steps=1)
    resumed = run({**late, **first.outputs, **first.state}, steps=2)
    assert same_bits(whole.outputs, resumed.outputs) and same_bits(whole.state, resumed.state, whole.state)
    assert not same_bits(whole.outputs, first.outputs)


def test_stochastic_rounding_keeps_updates_that_f16_would_lose():
    model = parse(
        "(float[4096] x) => (float loss) { y = Mul(x, w) loss = ReduceSum(y) }",
        {"w": np.full(4096, 1.5, np.float32)},
    )
    run = partial(
        ipusim.model,
        model,
        inputs={"x": np.ones(4096)},
        train="sgd0",
        type="f16",
        learning_rate=1e-4,
        steps=20,
    )
    assert (run().outputs["w"] == 1.5).all()
    assert run(params=AT_RANDOM).outputs["w"].mean(dtype=float) == pytest.approx(1.498, abs=1e-4)


def test_loss_scaling_keeps_gradients_that_f16_would_lose():
    text = (
        "(float[8] x) => (float loss) { a = Mul(x, w) b = Mul(a, tiny) c = Mul(b, tiny) loss = ReduceSum(c) }"
    )
    model = parse(text, {"w": np.zeros(8, np.float32), "tiny": np.float32(1e-4)})
    run = partial(ipusim.model, model, inputs={"x": np.ones(8)}, train="sgd2", type="f16", learning_rate=1e4)
    assert (run().outputs["w"] == 0).all()
    np.testing.assert_allclose(run(loss_scaling=16384).outputs["w"], -1e-4, rtol=0.01)
