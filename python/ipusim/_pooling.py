"""The pooling ops of a `Graph`. Each has the keys that it has in a program file."""

from collections.abc import Sequence
from typing import TypeAlias

from ._control import View, Whole
from ._expr import Expr
from ._ops import Ops

Extents: TypeAlias = Sequence[Whole]
"""A number for each of the last one to three axes."""


class Pooling(Ops):
    def max_pool(
        self,
        out: View,
        x: View,
        kernel: Extents,
        *,
        stride: Extents | None = None,
        padding: Extents | None = None,
        name: str | None = None,
    ) -> None:
        """The greatest element of each window. The `stride` is the `kernel` by default."""
        self._append_call("max_pool", locals())

    def max_pool_grad(
        self,
        grad: View,
        x: View,
        out: View,
        kernel: Extents,
        *,
        stride: Extents | None = None,
        padding: Extents | None = None,
        name: str | None = None,
    ) -> None:
        """The gradient of `max_pool`. At a tie, the first of a window's greatest elements gets it all."""
        self._append_call("max_pool_grad", locals())

    def avg_pool(
        self,
        out: View,
        x: View,
        kernel: Extents,
        *,
        stride: Extents | None = None,
        padding: Extents | None = None,
        count_include_pad: bool | Expr | None = None,
        name: str | None = None,
    ) -> None:
        """The mean of each window. The padding counts as zeros unless `count_include_pad` is false."""
        self._append_call("avg_pool", locals())

    def avg_pool_grad(
        self,
        grad: View,
        x: View,
        out: View,
        kernel: Extents,
        *,
        stride: Extents | None = None,
        padding: Extents | None = None,
        count_include_pad: bool | Expr | None = None,
        name: str | None = None,
    ) -> None:
        """The gradient of `avg_pool`."""
        self._append_call("avg_pool_grad", locals())
