"""The ops of a `Graph` that draw random bits. Each has the keys that it has in a program file."""

from ._control import View
from ._ops import Number, Ops, Scalar


class Random(Ops):
    def dropout(
        self, x: View, p: Number, seed: Scalar, *, out: View | None = None, name: str | None = None
    ) -> None:
        """Zeroes each element with probability `p` and divides the rest by `1 - p`, in place without `out`."""
        self._append("dropout", name, x=x, p=p, seed=seed, out=out)

    def dropout_grad(
        self, grad: View, x: View, out: View, p: Number, seed: Scalar, *, name: str | None = None
    ) -> None:
        """Applies to `grad` the mask that the last `dropout` with this `seed` drew."""
        self._append("dropout_grad", name, grad=grad, x=x, out=out, p=p, seed=seed)

    def random_uniform(
        self, dst: View, *, low: Number = 0, high: Number = 1, seed: Scalar = 0, name: str | None = None
    ) -> None:
        """Fills `dst` evenly from `low` up to, but without, `high`, with new values at each execution."""
        self._append("random_uniform", name, dst=dst, low=low, high=high, seed=seed)

    def random_normal(
        self, dst: View, *, mean: Number = 0, std: Number = 1, seed: Scalar = 0, name: str | None = None
    ) -> None:
        """Fills `dst` from a normal distribution, with new values at each execution."""
        self._append("random_normal", name, dst=dst, mean=mean, std=std, seed=seed)
