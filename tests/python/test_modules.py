"""PyTorch modules in `ipusim.model` and `ipusim.sweep`."""

import copy
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import torch
from onnx_models import SMALL_CHIP
from torch import nn

import ipusim


class Fresh(nn.Module):
    """It has all that an exporter may lose: equal weights, ties, a frozen weight, a scalar one and buffers."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(10, 8), nn.Linear(8, 10, bias=False)
        self.head.weight = self.embedding.weight
        self.layers = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)) for _ in range(2)))
        self.layers[0][0].weight.requires_grad = False
        self.twice = nn.LayerNorm(8)
        self.statistics = nn.BatchNorm1d(3)
        self.plain = nn.Sequential(
            nn.Tanh(),
            nn.BatchNorm1d(3, affine=False),
            nn.Tanh(),
            nn.BatchNorm1d(3, track_running_stats=False),
        )
        self.temperature = nn.Parameter(torch.tensor(0.5))
        self.register_buffer("offsets", torch.linspace(0, 1, 8))

    def forward(self, ids):
        hidden = self.twice(self.layers(self.twice(self.embedding(ids) + self.offsets)))
        return self.head(self.plain(self.statistics(hidden))) * self.temperature


IDS = torch.arange(12).reshape(4, 3) % 10


def test_a_fresh_module_trains_as_in_pytorch():
    torch.manual_seed(0)
    module, labels = Fresh(), IDS.flip(0)
    before = copy.deepcopy(module.state_dict())
    result = ipusim.model(
        module,
        example=(IDS,),
        inputs={"labels": labels},
        train="sgd0",
        loss="cross_entropy",
        steps=2,
        keep_state=True,
        params=SMALL_CHIP,
    )
    assert module.training and all(
        torch.equal(before[name], now) for name, now in module.state_dict().items()
    )

    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(IDS).flatten(0, 1), labels.flatten()).backward()
        optimizer.step()
    wanted = {name: weight.detach() for name, weight in module.named_parameters() if weight.requires_grad}
    wanted |= {name: buffer for name, buffer in module.named_buffers() if name.endswith("running_mean")}
    # ONNX moves the variance by the batch's own, and PyTorch by its unbiased one.
    assert result.outputs.keys() == {*wanted, "loss", "statistics.running_var", "plain.1.running_var"}
    for name, tensor in wanted.items():
        np.testing.assert_allclose(result.outputs[name], tensor, atol=1e-5, err_msg=name)
    assert result.model["weights"] == sum(weight.numel() for weight in module.parameters())
    assert result.state["opt.runs"] == 2
    assert "layers.1" in result.explain(
        next(step["name"] for step in result.steps if "layers.1" in step["name"])
    )
    assert pickle.loads(pickle.dumps(result)).model == result.model


class Stopping(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.linear = nn.Embedding(10, 4, padding_idx=1), nn.Linear(4, 4)

    def forward(self, ids):
        rows = self.embedding(ids)
        with torch.no_grad():
            target = self.linear(rows * 2)
        return ((self.linear(rows) - target) * rows.detach().exp()).mean()


def test_gradients_stop_where_pytorch_stops_them():
    torch.manual_seed(0)
    module = Stopping()
    new = ipusim.model(module, example=IDS, train="sgd0", learning_rate=1, params=SMALL_CHIP).outputs
    module(IDS).backward()
    for name, weight in module.named_parameters():
        np.testing.assert_allclose(weight.detach().numpy() - new[name], weight.grad, atol=1e-5, err_msg=name)


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0.5)

    def forward(self, left, right, scale):
        return {"sum": left + scale * right, "dropped": self.dropout(left)}


def test_keywords_name_the_inputs_keys_name_the_outputs_and_the_mode_holds():
    ones = torch.ones(1, 200)
    example = {"right": ones, "left": ones, "scale": 2}
    inputs = {"left": np.ones((3, 200)), "right": np.full((3, 200), 5)}
    trained = ipusim.model(Pair(), example=example, inputs=inputs).outputs
    assert trained["sum"].shape == (3, 200) and (trained["sum"] == 11).all()
    assert set(trained["dropped"].flat) == {0, 2}
    assert (ipusim.model(Pair().eval(), example=example).outputs["dropped"] == 1).all()


def test_a_module_on_the_meta_device_is_timed_without_its_weights():
    side = 2**18
    with torch.device("meta"):
        module = nn.Linear(side, side)
    result = ipusim.model(
        module, example=(torch.zeros(1, side),), dims={"batch": 2}, allow_oversize=True, params=SMALL_CHIP
    )
    assert result.model["weights"] == side * side + side and result.model["flops"] == 4 * side * side
    assert not result.outputs


def test_a_modules_sweep_gives_the_rates_of_single_runs_in_any_process():
    module, example = nn.Linear(64, 64), (torch.zeros(4, 64),)
    settings = {
        "example": example,
        "train": "adam",
        "loss": "mse",
        "type": torch.float16,
        "params": SMALL_CHIP,
    }
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        rows = ipusim.sweep(module, {"dim.batch": [8, 10**7]}, executor=executor, **settings)
    assert [row["status"] for row in rows] == ["ok", "does_not_fit"]
    single = ipusim.model(module, dims={"batch": 8}, **settings)
    assert rows[0]["samples_per_second"] == single.model["samples_per_second"]


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


MISTAKES = [
    (lambda: ipusim.model(nn.ReLU()), "needs `example`"),
    (lambda: ipusim.model(Branching(), example=torch.ones(2)), "PyTorch cannot export this Branching"),
    (lambda: ipusim.model("m.onnx", example=(1,)), "is for a PyTorch module"),
    (lambda: ipusim.model("m.onnx", micro_batch=2), "`micro_batch` is no key.*micro_batches"),
    (lambda: ipusim.model(7), "not this int"),
    (lambda: ipusim.run("m.onnx"), "use `ipusim.model`"),
    (lambda: ipusim.sweep({"format": 1, "program": []}, {}, type="f16"), "`type` is for a model"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES, ids=[mistake[1] for mistake in MISTAKES])
def test_a_mistake_is_named(call, message):
    with pytest.raises(ipusim.InputError, match=message):
        call()


def test_a_missing_package_gets_the_line_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ipusim.InputError, match=r"`onnxscript`: run `pip install 'ipusim\[torch\]'`"):
        ipusim.model(nn.ReLU(), example=torch.ones(2))
