"""The losses of a `Graph`. Each has the keys that it has in a program file."""

from ._control import View, Whole
from ._ops import Ops, Word


class Losses(Ops):
    def nll_loss(
        self,
        out: View,
        x: View,
        labels: View,
        *,
        reduction: Word | None = None,
        ignore_index: Whole | None = None,
        name: str | None = None,
    ) -> None:
        """The negative log-likelihood, from log-probabilities. The `reduction` is `mean`, `sum` or `none`."""
        self._append(
            "nll_loss", name, out=out, x=x, labels=labels, reduction=reduction, ignore_index=ignore_index
        )

    def nll_loss_grad(
        self,
        grad: View,
        x: View,
        labels: View,
        out: View,
        *,
        reduction: Word | None = None,
        ignore_index: Whole | None = None,
        name: str | None = None,
    ) -> None:
        """The gradient of `nll_loss` with respect to `x`."""
        self._append(
            "nll_loss_grad",
            name,
            grad=grad,
            x=x,
            labels=labels,
            out=out,
            reduction=reduction,
            ignore_index=ignore_index,
        )
