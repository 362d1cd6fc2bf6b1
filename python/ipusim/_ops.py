"""The ops of a `Graph` that compute. Each has the keys that it has in a program file."""

from collections.abc import Sequence
from typing import TypeAlias

from ._control import Control, View, Whole
from ._expr import Expr

Number: TypeAlias = float | Expr | str
Scalar: TypeAlias = Number
"""A constant, or a tensor of one element."""
Word: TypeAlias = str | Expr


class Ops(Control):
    def copy(self, dst: View, src: View, *, name: str | None = None) -> None:
        """Copies, with broadcasting. It alone reaches `host` and `remote` tensors, and takes run-time indices."""
        self._append("copy", name, dst=dst, src=src)

    def fill(self, dst: View, value: Number, *, name: str | None = None) -> None:
        """Sets every element to a constant."""
        self._append("fill", name, dst=dst, value=value)

    def map(self, out: View, expr: Expr | str | float, *, name: str | None = None) -> None:
        """Evaluates an element-wise expression."""
        self._append("map", name, out=out, expr=str(expr))

    def scaled_add(self, dst: View, src: View, scale: Scalar, *, name: str | None = None) -> None:
        """`dst += scale * src`"""
        self._append("scaled_add", name, dst=dst, src=src, scale=scale)

    def reduce(
        self, out: View, x: View, kind: Word, *, axes: Sequence[Whole] | None = None, name: str | None = None
    ) -> None:
        """The `sum`, `square_sum`, `max`, `min` or `product` along some axes, or all."""
        self._append("reduce", name, out=out, x=x, kind=kind, axes=axes)

    def gather(
        self,
        out: View,
        x: View,
        indices: View,
        *,
        axis: Whole = 0,
        out_of_range: Word | None = None,
        name: str | None = None,
    ) -> None:
        """As `numpy.take`. An index out of range is a fault, or gives zeros with `out_of_range="ignore"`."""
        self._append("gather", name, out=out, x=x, indices=indices, axis=axis, out_of_range=out_of_range)

    def matmul(
        self,
        out: View,
        a: View,
        b: View,
        *,
        transpose_a: bool | Expr = False,
        transpose_b: bool | Expr = False,
        partials: Word | None = None,
        available_memory: Number | None = None,
        wide_weight_loads: bool | Expr = False,
        name: str | None = None,
    ) -> None:
        """`out = a @ b`, where leading axes are a batch."""
        self._append(
            "matmul",
            name,
            out=out,
            a=a,
            b=b,
            transpose_a=transpose_a,
            transpose_b=transpose_b,
            partials=partials,
            available_memory=available_memory,
            wide_weight_loads=wide_weight_loads,
        )

    def accumulate(
        self, kind: Word, accum: View, update: View, factor: Scalar = 1, *, name: str | None = None
    ) -> None:
        """Combines an update with an accumulator, by a `kind` such as `moving_average`."""
        self._append("accumulate", name, kind=kind, accum=accum, update=update, factor=factor)

    def rescale_accumulate(
        self, kind: Word, accum: View, update: View, factor: Scalar, ratio: View, *, name: str | None = None
    ) -> None:
        """As `accumulate`, with the old state multiplied by `ratio`."""
        self._append(
            "rescale_accumulate", name, kind=kind, accum=accum, update=update, factor=factor, ratio=ratio
        )

    def sparse_accumulate(
        self,
        kind: Word,
        accum: View,
        update: View,
        indices: View,
        *,
        axis: Whole = 0,
        factor: Scalar = 1,
        out_of_range: Word | None = None,
        name: str | None = None,
    ) -> None:
        """Adds slices of an update at the indices: the gradient of `gather`."""
        self._append(
            "sparse_accumulate",
            name,
            kind=kind,
            accum=accum,
            update=update,
            indices=indices,
            axis=axis,
            factor=factor,
            out_of_range=out_of_range,
        )

    def sgd1_accl_update(
        self, accl: View, weights: View, smm1: Scalar, swd1: Scalar, *, name: str | None = None
    ) -> None:
        """`accl = smm1 * accl + swd1 * weights`"""
        self._append("sgd1_accl_update", name, accl=accl, weights=weights, smm1=smm1, swd1=swd1)

    def increment_mod(
        self, x: View, increment: Number, modulus: Number, *, out: View | None = None, name: str | None = None
    ) -> None:
        """`(x + increment) % modulus`, in place without `out`."""
        self._append("increment_mod", name, x=x, increment=increment, modulus=modulus, out=out)

    def thresholded_relu(
        self, x: View, *, out: View | None = None, alpha: Number = 1, name: str | None = None
    ) -> None:
        """`where(x <= alpha, 0, x)`, in place without `out`."""
        self._append("thresholded_relu", name, x=x, out=out, alpha=alpha)

    def thresholded_relu_grad(
        self, grad: View, x: View, out: View, *, alpha: Number = 1, name: str | None = None
    ) -> None:
        """`where(x <= alpha, 0, 1) * grad`"""
        self._append("thresholded_relu_grad", name, grad=grad, x=x, out=out, alpha=alpha)

    def all_reduce(self, x: View, kind: Word, *, name: str | None = None) -> None:
        """The `sum` or `mean` over the replicas, in place."""
        self._append("all_reduce", name, x=x, kind=kind)

    def optimizer_accumulate(self, optimizer: str, *, name: str | None = None) -> None:
        """Adds the current gradients to those of the next step."""
        self._append("optimizer_accumulate", name, optimizer=optimizer)

    def optimizer_step(self, optimizer: str, *, name: str | None = None) -> None:
        """Updates the weights."""
        self._append("optimizer_step", name, optimizer=optimizer)
