"""Tiny `transformers` models with random weights, and inputs for them."""

import torch
import transformers as hf

BATCH, VOCABULARY = 2, 40
ATTENTION = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}


def tokens(length):
    return torch.randint(3, VOCABULARY, (BATCH, length))


def text():
    mask = torch.ones(BATCH, 6, dtype=torch.int64)
    mask[1, 4:] = 0
    return {"input_ids": tokens(6), "attention_mask": mask}


def pictures(side):
    return {"pixel_values": torch.randn(BATCH, 3, side, side)}


def t5():
    config = hf.T5Config(
        vocab_size=VOCABULARY, d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2, dropout_rate=0
    )
    return hf.T5ForConditionalGeneration(config), {**text(), "decoder_input_ids": tokens(5)}


def whisper():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    config = hf.WhisperConfig(
        vocab_size=VOCABULARY,
        num_mel_bins=8,
        d_model=16,
        max_source_positions=6,
        max_target_positions=8,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1),
    )
    example = {"input_features": torch.randn(BATCH, 8, 12), "decoder_input_ids": tokens(5)}
    example["decoder_attention_mask"] = torch.ones(BATCH, 5, dtype=torch.int64)
    return hf.WhisperForConditionalGeneration(config), example


def qwen():
    config = hf.Qwen2Config(
        vocab_size=VOCABULARY, num_key_value_heads=1, tie_word_embeddings=True, **ATTENTION
    )
    return hf.Qwen2ForCausalLM(config), text()


def swin():
    config = hf.SwinConfig(
        image_size=16,
        patch_size=2,
        embed_dim=8,
        depths=[2, 1],
        num_heads=[2, 2],
        window_size=4,
        drop_path_rate=0,
    )
    return hf.SwinForImageClassification(config), pictures(16)


def convnext():
    config = hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 12], depths=[1, 2], layer_scale_init_value=0.5)
    return hf.ConvNextForImageClassification(config), pictures(16)


def mobilenet():
    config = hf.MobileNetV2Config(
        depth_multiplier=0.1, expand_ratio=2, finegrained_output=False, classifier_dropout_prob=0
    )
    model = hf.MobileNetV2ForImageClassification(config)
    # Four of its sixteen blocks have every kind of layer.
    body = model.mobilenet_v2
    body.layer = body.layer[:4]
    body.conv_1x1 = type(body.conv_1x1)(config, 8, model.classifier.in_features, kernel_size=1)
    return model, pictures(32)


ARCHITECTURES = {make.__name__: make for make in (t5, whisper, qwen, swin, convnext, mobilenet)}


def fresh(name):
    """The weights are shaken, since some start at 0 or too small for a fault to show."""
    torch.manual_seed(0)
    model, example = ARCHITECTURES[name]()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model, example
