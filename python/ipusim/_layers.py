"""The layers of networks. Each has the keys that it has in a program file."""

from collections.abc import Sequence

from ._control import View, Whole
from ._ops import Number, Ops, Word


class Layers(Ops):
    def activation(self, kind: Word, x: View, *, out: View | None = None, name: str | None = None) -> None:
        """`relu`, `sigmoid`, `tanh`, `gelu` or `gelu_tanh`, in place unless `out` is given."""
        self._append("activation", name, kind=kind, x=x, out=out)

    def activation_grad(
        self,
        kind: Word,
        grad: View,
        out: View,
        *,
        x: View | None = None,
        y: View | None = None,
        name: str | None = None,
    ) -> None:
        """The gradient of the input, from the input `x` for a GELU, and otherwise from the result `y`."""
        self._append("activation_grad", name, kind=kind, grad=grad, out=out, x=x, y=y)

    def softmax(self, x: View, *, out: View | None = None, axis: Whole = -1, name: str | None = None) -> None:
        """`exp(x) / sum(exp(x))` along an axis, in place unless `out` is given."""
        self._append("softmax", name, x=x, out=out, axis=axis)

    def softmax_grad(
        self, grad: View, y: View, out: View, *, axis: Whole = -1, name: str | None = None
    ) -> None:
        """The gradient of a softmax's input, from that of its result `y`."""
        self._append("softmax_grad", name, grad=grad, y=y, out=out, axis=axis)

    def log_softmax(
        self, x: View, *, out: View | None = None, axis: Whole = -1, name: str | None = None
    ) -> None:
        """The logarithm of a softmax, in place unless `out` is given."""
        self._append("log_softmax", name, x=x, out=out, axis=axis)

    def log_softmax_grad(
        self, grad: View, x: View, out: View, *, axis: Whole = -1, name: str | None = None
    ) -> None:
        """The gradient of a log-softmax's input `x`."""
        self._append("log_softmax_grad", name, grad=grad, x=x, out=out, axis=axis)

    def norm(
        self,
        kind: Word,
        x: View,
        out: View,
        *,
        axis: Whole | None = None,
        groups: Whole | None = None,
        scale: View | None = None,
        bias: View | None = None,
        mean: View | None = None,
        inv_std: View | None = None,
        eps: Number | None = None,
        stable: bool | Word | None = None,
        training: bool | Word | None = None,
        running_mean: View | None = None,
        running_var: View | None = None,
        momentum: Number | None = None,
        name: str | None = None,
    ) -> None:
        """A `layer`, `rms`, `group` or `batch` norm. It writes `mean` and `inv_std`, for the gradient."""
        self._append(
            "norm",
            name,
            kind=kind,
            x=x,
            out=out,
            axis=axis,
            groups=groups,
            scale=scale,
            bias=bias,
            mean=mean,
            inv_std=inv_std,
            eps=eps,
            stable=stable,
            training=training,
            running_mean=running_mean,
            running_var=running_var,
            momentum=momentum,
        )

    def norm_grad(
        self,
        kind: Word,
        grad: View,
        x: View,
        out: View,
        *,
        axis: Whole | None = None,
        groups: Whole | None = None,
        scale: View | None = None,
        mean: View | None = None,
        inv_std: View | None = None,
        training: bool | Word | None = None,
        scale_grad: View | None = None,
        bias_grad: View | None = None,
        name: str | None = None,
    ) -> None:
        """The gradients of a norm's input, scale and bias."""
        self._append(
            "norm_grad",
            name,
            kind=kind,
            grad=grad,
            x=x,
            out=out,
            axis=axis,
            groups=groups,
            scale=scale,
            mean=mean,
            inv_std=inv_std,
            training=training,
            scale_grad=scale_grad,
            bias_grad=bias_grad,
        )

    def concat(self, out: View, inputs: Sequence[View], *, axis: Whole = 0, name: str | None = None) -> None:
        """As `numpy.concatenate`."""
        self._append("concat", name, out=out, inputs=inputs, axis=axis)

    def pad(
        self,
        out: View,
        x: View,
        before: Sequence[Whole],
        after: Sequence[Whole],
        *,
        value: Number = 0,
        name: str | None = None,
    ) -> None:
        """As `numpy.pad` with a constant. `before` and `after` have a count for each axis."""
        self._append("pad", name, out=out, x=x, before=before, after=after, value=value)
