"""Writes `digits.onnx`: a small residual network for 8 × 8 pictures of digits, not yet trained."""

from pathlib import Path

import torch
from torch import nn

CHANNELS = 8


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.norm = nn.GroupNorm(2, CHANNELS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + nn.functional.gelu(self.norm(self.conv(x)))


class Digits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, CHANNELS, 2, stride=2)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(CHANNELS * 4 * 4, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # A pixel is from 0 to 16.
        return self.head(self.blocks(self.stem(images / 8 - 1)).flatten(1))


if __name__ == "__main__":
    torch.manual_seed(0)
    exported = torch.onnx.export(
        Digits().eval(),
        (torch.zeros(2, 1, 8, 8),),
        output_names=["scores"],
        dynamic_shapes=[{0: "batch"}],
        opset_version=21,
        # The optimiser would merge the two norms' weights, which start equal.
        optimize=False,
    )
    # The rest of the metadata is stack traces.
    for node in exported.model.graph:
        for key in node.metadata_props.keys() - {"pkg.torch.onnx.name_scopes"}:
            del node.metadata_props[key]
    exported.save(Path(__file__).with_name("digits.onnx"), external_data=False)
