"""Real models from the hub, against their own outputs."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from architectures import fresh
from huggingface_hub import hf_hub_download

import ipusim
from ipusim.__main__ import main

# Few tiles compute values quickly.
ROOMY = {"params": {"target.tiles": 16}, "allow_oversize": True}
TEXT = {
    "input_ids": torch.tensor([[101, 7592, 2088, 2003, 2307, 102], [101, 2748, 102, 0, 0, 0]]),
    "attention_mask": torch.tensor([[1] * 6, [1] * 3 + [0] * 3]),
}
PICTURE = {"pixel_values": torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))}


@pytest.fixture
def export(monkeypatch, tmp_path):
    """Runs `ipusim export` in this process, which has imported PyTorch already."""

    def run(name, *flags, exit_code=0):
        monkeypatch.setattr(sys, "argv", ["ipusim", "export", str(name), str(tmp_path / "m.onnx"), *flags])
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == exit_code
        return tmp_path / "m.onnx"

    return run


def test_minilm_matches_onnxruntime():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = {name: tensor.numpy() for name, tensor in TEXT.items()}
    inputs["token_type_ids"] = np.zeros_like(inputs["input_ids"])
    [wanted] = onnxruntime.InferenceSession(path).run(None, inputs)
    got = ipusim.model(path, inputs=inputs).outputs["last_hidden_state"]
    print(f"the greatest error is {np.abs(got - wanted).max():.2g}")
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-3)


DOWNLOADS = {
    "distilbert/distilbert-base-uncased": TEXT,
    "distilbert/distilgpt2": TEXT,
    "google/vit-base-patch16-224": PICTURE,
    "microsoft/resnet-50": PICTURE,
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_an_exported_model_matches_its_own_outputs(export, name):
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(name).architectures[0])
    module, inputs = kind.from_pretrained(name), DOWNLOADS[name]
    with torch.no_grad():
        wanted = module(**inputs).logits
    path = export(name)
    result = ipusim.model(path, inputs=inputs, **ROOMY)
    path.with_name("m.onnx.data").unlink()
    print(f"the greatest error is {np.abs(result.outputs['logits'] - wanted.numpy()).max():.2g}")
    np.testing.assert_allclose(result.outputs["logits"], wanted, rtol=1e-4, atol=1e-3)
    assert result.model["weights"] == module.num_parameters()


def test_smollm2_is_timed_without_its_weights(export, tmp_path):
    path = export("HuggingFaceTB/SmolLM2-135M-Instruct", "--no-weights")
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_size < 5e6
    result = ipusim.model(path, dims={"batch": 1, "seq": 32}, type="f16")
    assert result.fits and result.model["weights"] == 134_515_008
    assert result.model["flops"] == pytest.approx(2 * 32 * result.model["weights"], rel=0.02)


def test_a_folder_is_exported_for_training(export, tmp_path):
    module, example = fresh("whisper")
    del example["decoder_attention_mask"]
    module.config.dropout = 0.1
    module.save_pretrained(tmp_path / "whisper")
    path = export(tmp_path / "whisper", "--train")
    axes = {
        value.name: [axis.dim_param for axis in value.type.tensor_type.shape.dim]
        for value in onnx.load(path).graph.input
    }
    assert axes == {"input_features": ["batch", "", ""], "decoder_input_ids": ["batch", "seq"]}
    first, second = (
        ipusim.model(path, inputs=example, seed=seed, **ROOMY).outputs["logits"] for seed in (1, 2)
    )
    assert not np.allclose(first, second)
    export(tmp_path / "whisper", "--no-weights", exit_code=2)


def test_a_folder_without_a_model_is_refused(export, tmp_path, capsys):
    assert not export(tmp_path, exit_code=2).exists()
    assert "config.json" in capsys.readouterr().err
