"""Views, expressions and parameters. Each is the text that a program file would have for it."""

from __future__ import annotations

import numbers
import operator
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from ._errors import InputError, LimitError

# Loosest first, as in Python, whose grammar the simulator has.
_LEVELS = ["< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %", "sign", "**", "atom"]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_SIGN, ATOM = _PRECEDENCE["sign"], _PRECEDENCE["atom"]

_UFUNC_SYMBOLS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "power": "**",
}
_NUMPY_NAMES = {"absolute": "abs", "maximum": "max", "minimum": "min", "round": "rint"}

# Far past the simulator's limit on operators. A part that is used twice is written twice, so text can double at each step.
_LONGEST = 1 << 22


def _operator(symbol: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def apply(self: Expr, other: Operand) -> Expr:
        return _binary(symbol, other, self) if reflected else _binary(symbol, self, other)

    return apply


class Expr:
    """An element-wise expression for `Graph.map`, made with Python's operators, `ipusim.fn` and NumPy's ufuncs.

    The operators mean what they do in a program file: `%` is C's remainder, and `/` truncates integers.
    """

    def __init__(self, text: str, precedence: int = -1) -> None:
        if len(text) > _LONGEST:
            raise LimitError("this expression is too long: `map` a part that it reuses into a tensor first")
        self._text, self._precedence = text, precedence

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __bool__(self) -> NoReturn:
        raise InputError(f"`{self}` has no value until the run: use `&`, `|`, `fn.where` or `Graph.if_`")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Operand, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ == "matmul":
            raise _not_element_wise(f"this use of `numpy.{ufunc.__name__}`")
        if ufunc.__name__ == "remainder":
            if not _are_constant([_term(operand) for operand in operands]):
                raise InputError(
                    "the IPU has only C's remainder: write `numpy.fmod`, or `%` with a plain number"
                )
            return _binary("%", *operands)
        if ufunc.__name__ in _UFUNC_SYMBOLS:
            return _binary(_UFUNC_SYMBOLS[ufunc.__name__], *operands)
        return getattr(fn, _NUMPY_NAMES.get(ufunc.__name__, ufunc.__name__))(*operands)

    # Without these two, NumPy would take it for a scalar, so that `numpy.mean(x)` would be `x`.
    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Expr:
        name = function.__name__
        if options or len(arguments) != {"where": 3, "clip": 3, "round": 1}.get(name):
            raise _not_element_wise(f"this use of `numpy.{name}`")
        return getattr(fn, _NUMPY_NAMES.get(name, name))(*arguments)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(f"`{self}` has no values until the run: find them in the result's `outputs`")

    def __matmul__(self, other: Any) -> NoReturn:
        raise _not_element_wise("`@`")

    def astype(self, type: str) -> Expr:
        """A cast, to a type such as `f16`."""
        return getattr(fn, type)(self)

    def _within(self, precedence: int) -> str:
        return self._text if self._precedence >= precedence else f"({self._text})"

    def __neg__(self) -> Expr:
        return _alike([self], f"-{self._within(_SIGN)}", _SIGN)

    def __invert__(self) -> Expr:
        return _alike([self], f"~{self._within(_SIGN)}", _SIGN)

    def __abs__(self) -> Expr:
        return fn.abs(self)

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__


def _not_element_wise(what: str) -> InputError:
    return InputError(
        f"{what} is no element-wise expression: use a view, or an op such as `reduce` or `matmul`"
    )


Operand: TypeAlias = Expr | float | str


class Param(Expr):
    """A parameter from `Graph.param`, or arithmetic on those, which is Python's. It stands wherever a value can."""

    def __str__(self) -> str:
        return f"$({self._text})"

    def __abs__(self) -> Expr:
        return fn.max(self, -self)


class Tensor(Expr):
    """A tensor of a `Graph`, or a view of one. Indexing, `reshape`, `transpose` and `T` are NumPy's."""

    def __init__(self, name: str, view: str = "") -> None:
        is_word = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in ("and", "or", "not", "None")
        super().__init__((name if is_word else f"`{name.replace('`', '``')}`") + view, ATOM)
        self.name, self._view = name, view

    # Python would otherwise index it for ever.
    __iter__ = None

    def __getitem__(self, index: Any) -> Tensor:
        parts = index if isinstance(index, tuple) else (index,)
        return self._then(f"[{', '.join(map(_subscript, parts)) or '...'}]")

    def _refuse_writing(self, *arguments: Any) -> NoReturn:
        raise InputError(f"assigning to `{self}` would add no op: write `graph.map({self}, ...)`")

    __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = __imod__ = __ipow__ = _refuse_writing
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _refuse_writing

    def reshape(self, *shape: Any) -> Tensor:
        return self._then(f".reshape({_axes(shape)})")

    def transpose(self, *axes: Any) -> Tensor:
        return self._then(f".transpose({_axes(axes)})")

    @property
    def T(self) -> Tensor:
        return self._then(".T")

    def _then(self, view: str) -> Tensor:
        return Tensor(self.name, self._view + view)


class _Functions:
    """The functions of expressions, such as `fn.sqrt(x)`, `fn.where(x > 0, x, 0)` and `fn.replica_index()`."""

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments: Operand) -> Expr:
            terms = [_term(argument) for argument in arguments]
            if name in ("ceil_div", "min", "max") and _are_constant(terms):
                return Param(f"{name}({', '.join(term._text for term in terms)})", ATOM)
            return Expr(f"{name}({', '.join(map(str, terms))})", ATOM)

        return call


fn = _Functions()


class _Number(Expr):
    pass


def _term(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, str):
        return Expr(value)
    if getattr(value, "shape", None) == ():
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise InputError(f"an expression cannot hold this {type(value).__name__}: declare it as a tensor")
    text = repr(value if isinstance(value, int) else float(value))
    return _Number(text, _SIGN if text.startswith("-") else ATOM)


def _are_constant(terms: list[Expr]) -> bool:
    return all(isinstance(term, Param | _Number) for term in terms)


def _alike(terms: list[Expr], text: str, precedence: int) -> Expr:
    return (Param if _are_constant(terms) else Expr)(text, precedence)


def _binary(symbol: str, left: Operand, right: Operand) -> Expr:
    terms, level = [_term(left), _term(right)], _PRECEDENCE[symbol]
    if not _are_constant(terms):
        terms = [Expr(str(term), ATOM) if isinstance(term, Param) else term for term in terms]
    # A long sum needs no brackets, and so does not nest. Powers and comparisons do not chain leftwards.
    chains = symbol != "**" and level > 0
    text = f"{terms[0]._within(level if chains else level + 1)} {symbol} {terms[1]._within(level + 1)}"
    return _alike(terms, text, level)


def _position(value: Any) -> str:
    try:
        return str(value if isinstance(value, Expr) else operator.index(value))
    except TypeError:
        raise InputError(f"{value!r} is not a whole number, a parameter or a tensor") from None


def _subscript(part: Any) -> str:
    if isinstance(part, slice):
        bounds = [part.start, part.stop, *([] if part.step is None else [part.step])]
        return ":".join("" if bound is None else _position(bound) for bound in bounds)
    return "None" if part is None else "..." if part is Ellipsis else _position(part)


def _axes(axes: tuple[Any, ...]) -> str:
    is_sequence = len(axes) == 1 and isinstance(axes[0], list | tuple)
    return ", ".join(map(_position, axes[0] if is_sequence else axes))
