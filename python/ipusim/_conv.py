"""The convolutions of a `Graph`. Each has the keys that it has in a program file."""

from collections.abc import Sequence
from typing import TypeAlias

from ._control import View, Whole
from ._expr import Expr
from ._ops import Number, Ops, Word
from ._pooling import Extents

Padding: TypeAlias = Sequence[Whole | Sequence[Whole]]
"""For each spatial axis, the zeros on both sides, or a pair of those before and after."""


class Convolutions(Ops):
    def conv(
        self,
        out: View,
        x: View,
        weights: View,
        bias: View | None = None,
        *,
        stride: Extents | None = None,
        dilation: Extents | None = None,
        padding: Padding | None = None,
        groups: Whole | None = None,
        partials: Word | None = None,
        available_memory: Number | None = None,
        wide_weight_loads: bool | Expr | None = None,
        name: str | None = None,
    ) -> None:
        """Convolves `x`, which is `[batch, channels, ...]` with one to three spatial axes, as PyTorch does."""
        self._append_call("conv", locals())

    def conv_transpose(
        self,
        out: View,
        x: View,
        weights: View,
        bias: View | None = None,
        *,
        stride: Extents | None = None,
        dilation: Extents | None = None,
        padding: Padding | None = None,
        groups: Whole | None = None,
        output_padding: Extents | None = None,
        partials: Word | None = None,
        available_memory: Number | None = None,
        wide_weight_loads: bool | Expr | None = None,
        name: str | None = None,
    ) -> None:
        """The transpose of `conv`. The weights are `[input channels, output channels / groups, ...]`."""
        self._append_call("conv_transpose", locals())

    def conv_grad(
        self,
        grad: View,
        weights: View,
        out: View,
        *,
        stride: Extents | None = None,
        dilation: Extents | None = None,
        padding: Padding | None = None,
        groups: Whole | None = None,
        partials: Word | None = None,
        available_memory: Number | None = None,
        wide_weight_loads: bool | Expr | None = None,
        name: str | None = None,
    ) -> None:
        """Writes the gradient of the input of `conv` to `out`."""
        self._append_call("conv_grad", locals())

    def conv_weights_grad(
        self,
        grad: View,
        x: View,
        out: View,
        *,
        stride: Extents | None = None,
        dilation: Extents | None = None,
        padding: Padding | None = None,
        groups: Whole | None = None,
        partials: Word | None = None,
        available_memory: Number | None = None,
        wide_weight_loads: bool | Expr | None = None,
        name: str | None = None,
    ) -> None:
        """Writes the gradient of the weights of `conv` to `out`."""
        self._append_call("conv_weights_grad", locals())
