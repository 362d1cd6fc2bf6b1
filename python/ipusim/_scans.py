"""The ops of a `Graph` that scan along one axis. Each has the keys that it has in a program file."""

from ._control import View, Whole
from ._expr import Expr
from ._ops import Ops


class Scans(Ops):
    def argmax(self, out: View, x: View, *, axis: Whole | None = None, name: str | None = None) -> None:
        """The first position of the greatest element along `axis`, or else in all of `x`."""
        self._append("argmax", name, out=out, x=x, axis=axis)

    def argmin(self, out: View, x: View, *, axis: Whole | None = None, name: str | None = None) -> None:
        """The first position of the least element along `axis`, or else in all of `x`."""
        self._append("argmin", name, out=out, x=x, axis=axis)

    def cumsum(
        self,
        x: View,
        axis: Whole,
        *,
        out: View | None = None,
        reverse: bool | Expr = False,
        name: str | None = None,
    ) -> None:
        """The running sums along `axis`, in place without `out`. With `reverse` it is its own gradient."""
        self._append("cumsum", name, x=x, axis=axis, out=out, reverse=reverse)
