"""Which tensors of a module, a dict or a folder are trained, against PyTorch and `transformers`."""

import zipfile

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from conftest import command

import ipusim

ONES = np.ones(2, "f4")


def test_nested_dicts_are_flattened_with_dots():
    weights = {"block": {"dense": {"kernel": ONES}, "scale": 3 * ONES}, "bias": ONES}
    grads = {"block": {"dense.kernel": ONES, "scale": ONES}, "bias": 2 * ONES}
    outputs = ipusim.optimizer(weights, "sgd0", grads=grads, learning_rate=0.5).outputs
    assert {name: new[0] for name, new in outputs.items()} == {
        "block.dense.kernel": 0.5,
        "block.scale": 2.5,
        "bias": 0,
    }
    with pytest.raises(ipusim.InputError, match=r"two tensors called `a\.b`"):
        ipusim.optimizer({"a": {"b": ONES}, "a.b": ONES}, "sgd0")


def test_frozen_parameters_and_buffers_are_left_and_named():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    model[0].bias.requires_grad_(False)
    model.register_buffer("table", torch.ones(3))
    model.register_parameter("soft_mask", torch.nn.Parameter(torch.ones(3)))
    for given in model, model.state_dict(keep_vars=True), dict(model.named_parameters()):
        exclude = ["table"] if isinstance(given, dict) and "table" in given else []
        result = ipusim.optimizer(given, "sgd0", exclude=exclude)
        assert result.outputs.keys() == {"0.weight", "1.weight", "1.bias", "soft_mask"}
        assert result.summary["checkpoint"]["left"]["0.bias"] == "frozen"
    notes = "\n".join(ipusim.optimizer({"net": model}, "sgd0").notes)
    assert all(word in notes for word in ["`net.table`", "`net.1.running_var`", "made up"]), notes


@pytest.mark.parametrize("form", [lambda model: model, torch.nn.Module.state_dict], ids=["module", "dict"])
def test_tied_weights_are_trained_once_as_pytorch_does(form):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    model(torch.arange(5)).square().sum().backward()
    grads = {name: parameter.grad for name, parameter in model.named_parameters()}
    result = ipusim.optimizer(form(model), "sgd0", grads=grads, learning_rate=0.01)
    assert result.cycles == ipusim.optimizer({"w": [5, 4]}, "sgd0", learning_rate=0.01).cycles
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    for name, expected in model.state_dict().items():
        torch.testing.assert_close(torch.from_numpy(result.outputs[name]), expected)


def test_numpys_scalars_are_numbers():
    graph = ipusim.Graph(replicas=np.int8(1))
    x = graph.tensor("x", "f32", [np.int64(2)], init=np.float32(1.5))
    with graph.repeat(np.uint16(2)):
        graph.map(x, np.float64(2) * x + graph.param("shift", np.float16(0)))
    graph.output(x)
    assert ipusim.run(graph, params={"shift": np.int32(1)}, seed=np.int64(3)).outputs["x"].tolist() == [9, 9]
    result = ipusim.optimizer(
        {"w": ONES}, "sgd0", grads={"w": ONES}, steps=np.int64(2), learning_rate=np.float32(0.25)
    )
    assert result.outputs["w"].tolist() == [0.5, 0.5]


def test_a_list_of_whole_floats_is_neither_a_shape_nor_values():
    assert ipusim.optimizer({"w": [np.int64(300), 2]}, "sgd0").summary["checkpoint"]["weights"] == 600
    assert ipusim.optimizer({"w": [0.5, 2.0]}, "sgd0", steps=0).outputs["w"].tolist() == [0.5, 2]
    with pytest.raises(ipusim.InputError, match="a shape or values"):
        ipusim.optimizer({"w": [3e2, 2]}, "sgd0")


def test_state_resumes_to_the_same_bits_and_only_in_its_own_kind():
    weights = {"w": np.linspace(1, 2, 999, dtype="f2")}
    choices = {"grads": weights, "learning_rate": 1e-4, "params": {"float.stochastic_rounding": True}}
    half = ipusim.optimizer(weights, "adam", steps=3, keep_state=True, **choices)
    resumed = ipusim.optimizer(half.outputs, "adam", steps=3, inputs=half.state, **choices)
    assert np.array_equal(
        resumed.outputs["w"], ipusim.optimizer(weights, "adam", steps=6, **choices).outputs["w"]
    )
    with pytest.raises(ipusim.InputError, match="saved by `adam`"):
        ipusim.optimizer(half.outputs, "lamb", inputs=half.state)


def test_state_can_be_remote_and_sharded_beside_a_narrow_accumulator():
    weights = {"w": np.linspace(1, 2, 999, dtype="f4")}
    choices = {"grads": weights, "replicas": 2, "accumulation_steps": 2, "keep_state": True}
    plain = ipusim.optimizer(weights, "adam", **choices)
    choices |= {"state_location": "remote_sharded", "shard_threshold": 0, "accumulator_type": "f16"}
    moved = ipusim.optimizer(weights, "adam", **choices)
    assert np.allclose(moved.state["opt.m.w"], plain.state["opt.m.w"], rtol=2e-3)
    assert not np.array_equal(moved.state["opt.m.w"], plain.state["opt.m.w"])
    assert moved.summary["cycles"]["host"] > 0


def test_the_builder_refuses_a_lost_constant_and_a_stray_index():
    def gathered(scale, **choice):
        graph = ipusim.Graph()
        out = graph.tensor("out", "f16", [2])
        graph.gather(
            out, graph.tensor("x", "f16", [2], init=3), graph.tensor("i", "u32", [2], init=[1, 2]), **choice
        )
        graph.map(out, out * scale)
        graph.output(out)
        return ipusim.run(graph).outputs["out"].tolist()

    assert gathered(2, out_of_range="ignore") == [6, 0]
    with pytest.raises(ipusim.FaultError, match="out_of_range"):
        gathered(2)
    with pytest.raises(ipusim.InputError, match="would become 0"):
        gathered(1e-9, out_of_range="ignore")


def test_an_archive_is_read_as_numpy_reads_it(tmp_path):
    path = tmp_path / "model.npz"
    np.savez(path, w=ONES, names=np.array(["a"]), when=np.array(["2020"], "M8[Y]"))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "trained twice")
        with archive.open("plain", "w") as member:
            np.lib.format.write_array(member, 2 * ONES, version=(3, 0))
    result = ipusim.optimizer(path, "sgd0", steps=0)
    assert {name: new.tolist() for name, new in result.outputs.items()} == {"w": [1, 1], "plain": [2, 2]}


def test_a_header_with_space_before_it_is_read_as_safetensors_reads_it(tmp_path):
    plain = safetensors.numpy.save({"w": ONES})
    length = int.from_bytes(plain[:8], "little")
    (tmp_path / "m.safetensors").write_bytes((length + 8).to_bytes(8, "little") + b" " * 8 + plain[8:])
    expected = safetensors.numpy.load_file(tmp_path / "m.safetensors")["w"]
    assert np.array_equal(
        ipusim.optimizer(tmp_path / "m.safetensors", "sgd0", steps=0).outputs["w"], expected
    )


def test_raw_bytes_that_may_be_a_weight_must_be_excluded(tmp_path):
    np.savez(tmp_path / "model.npz", w=ONES, packed=np.zeros(3, "V2"))
    with pytest.raises(ipusim.InputError, match="`packed`"):
        ipusim.optimizer(tmp_path / "model.npz", "sgd0")
    assert ipusim.optimizer(tmp_path / "model.npz", "sgd0", exclude="packed").outputs.keys() == {"w"}


def small_gpt2():
    sizes = {"n_layer": 1, "n_embd": 8, "n_head": 2, "n_positions": 8, "vocab_size": 16}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def small_resnet():
    return transformers.ResNetModel(transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))


@pytest.mark.parametrize("build", [small_gpt2, small_resnet])
def test_transformers_loads_the_output_of_its_own_shards(tmp_path, build):
    model = build()
    model.save_pretrained(tmp_path / "old", max_shard_size="1KB")
    model.config.save_pretrained(tmp_path / "new")
    assert len(list(tmp_path.glob("old/*.safetensors"))) > 1
    grads = {name: np.ones(parameter.shape, "f4") for name, parameter in model.named_parameters()}
    np.savez(tmp_path / "grads.npz", **grads)
    flags = "--kind sgd0 --set learning_rate=0.25 --grads grads.npz --output new/model.safetensors"
    command("optimizer", "old", *flags.split(), cwd=tmp_path)

    loaded, report = type(model).from_pretrained(tmp_path / "new", output_loading_info=True)
    assert not any(report.values()), report
    for parameter in model.parameters():
        parameter.data -= 0.25
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
