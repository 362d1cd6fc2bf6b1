"""The blocks of a `Graph`: where ops go, and the `with` statements that open loops and branches."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias, TypeVar

from ._errors import InputError
from ._expr import Expr, Tensor
from ._listing import Placed
from ._values import frozen

View: TypeAlias = Tensor | str
Whole: TypeAlias = int | float | Expr | str
Block: TypeAlias = AbstractContextManager[None]
T = TypeVar("T")


def placed(fields: Mapping[str, Any]) -> Placed:
    """The fields that are given, with the line of the caller outside this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    result = Placed(frozen({key: value for key, value in fields.items() if value is not None}))
    result.site = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return result


class Control:
    def __init__(self) -> None:
        self._program: list[Placed] = []
        self._functions: dict[str, list[Placed]] = {}
        self._arguments: dict[str, dict[str, Placed]] = {}
        # The ops whose blocks are open, outermost first, each with the list that is being filled.
        self._open: list[tuple[dict[str, Any], list[Placed] | None]] = [({}, self._program)]
        self._unopened: dict[int, Placed] = {}
        self._indices = 0

    def _ops(self) -> list[Placed]:
        ops = self._open[-1][1]
        if ops is None:
            raise InputError("the ops of a `switch` go in `with graph.case(...)` or `with graph.default()`")
        return ops

    def _append(self, op: str, name: str | None, **fields: Any) -> Placed:
        self._ops().append(placed({"op": op, "name": name, **fields}))
        return self._ops()[-1]

    def _append_call(self, op: str, arguments: Mapping[str, Any]) -> None:
        """Adds an op whose keys are exactly its method's arguments, given as that method's `locals()`."""
        self._append(op, **{key: value for key, value in arguments.items() if key != "self"})

    def _block(self, op: Placed, key: str | None, value: T) -> AbstractContextManager[T]:
        """Opens the op's own block. An exception in it takes the op away, so a notebook's cell can run again."""
        siblings = self._ops()
        self._unopened[id(op)] = op

        @contextmanager
        def block() -> Iterator[T]:
            self._unopened.pop(id(op), None)
            try:
                with self._within(op, key):
                    yield value
            except BaseException:
                siblings[:] = [other for other in siblings if other is not op]
                raise

        return block()

    @contextmanager
    def _within(self, owner: dict[str, Any], key: str | None) -> Iterator[None]:
        if key in owner:
            raise InputError(f"the block `{key}` is given twice")
        self._open.append((owner, None if key is None else owner.setdefault(key, [])))
        try:
            yield
        except BaseException:
            owner.pop(key or "", None)
            raise
        finally:
            self._open.pop()

    def _enclosing(self, method: str, *ops: str) -> dict[str, Any]:
        if self._open[-1][0].get("op") not in ops:
            raise InputError(f"`{method}` belongs directly inside `with graph.{ops[0]}(...)`")
        return self._open[-1][0]

    def _check_blocks(self) -> None:
        for op in self._unopened.values():
            raise InputError(f"the `{op['op']}` at {op.site} has no body: write it as a `with` statement")

    def sequence(self, name: str | None = None) -> Block:
        """Groups ops under one name."""
        return self._block(self._append("sequence", name), "body", None)

    def repeat(self, count: Whole, *, name: str | None = None) -> Block:
        """Runs its body `count` times."""
        return self._block(self._append("repeat", name, count=count), "body", None)

    def counted_loop(
        self,
        end: Whole,
        *,
        begin: Whole = 0,
        step: Whole = 1,
        index: str | None = None,
        name: str | None = None,
    ) -> AbstractContextManager[Tensor]:
        """Counts from `begin` up to `end`. `as` gives the index, a `u32` scalar."""
        self._indices += 1
        index = index or f"index#{self._indices}"
        op = self._append("counted_loop", name, begin=begin, end=end, step=step, index=index)
        return self._block(op, "body", Tensor(index))

    def counted_for_loop(
        self,
        limit: View,
        *,
        initial: Whole = 0,
        step: Whole = 1,
        count: View | None = None,
        name: str | None = None,
    ) -> Block:
        """Counts from `initial` until the count equals the tensor `limit`."""
        op = self._append("counted_for_loop", name, count=count, initial=initial, limit=limit, step=step)
        return self._block(op, "body", None)

    def repeat_while_true(self, predicate: View, *, name: str | None = None) -> Block:
        """Runs its body while the predicate is true."""
        return self._block(self._append("repeat_while_true", name, predicate=predicate), "body", None)

    def repeat_while_false(self, predicate: View, *, name: str | None = None) -> Block:
        """Runs its body until the predicate is true."""
        return self._block(self._append("repeat_while_false", name, predicate=predicate), "body", None)

    def cond(self) -> Block:
        """Inside one of those two, the ops that run before each test."""
        return self._within(self._enclosing("cond", "repeat_while_true", "repeat_while_false"), "cond")

    def if_(self, predicate: View, *, name: str | None = None) -> Block:
        """Runs its body if the predicate is not zero."""
        return self._block(self._append("if", name, predicate=predicate), "then", None)

    def else_(self) -> Block:
        """Right after an `if_`, its other body."""
        if not self._ops() or self._ops()[-1]["op"] not in ("if", "when"):
            raise InputError("`else_` belongs right after `with graph.if_(...)`")
        return self._within(self._ops()[-1], "else")

    def switch(self, control: View, *, name: str | None = None) -> Block:
        """Runs the `case` that `control` equals, or else the `default`."""
        return self._block(self._append("switch", name, control=control, cases={}), None, None)

    def case(self, value: Whole) -> Block:
        """Inside a `switch`, the ops for one value."""
        return self._within(self._enclosing("case", "switch")["cases"], str(frozen(value)))

    def default(self) -> Block:
        """Inside a `switch`, the ops for any other value."""
        return self._within(self._enclosing("default", "switch"), "default")

    @contextmanager
    def function(self, name: str) -> Iterator[str]:
        """Defines a function, whose ops run only where it is called. `as` gives its name."""
        with self._within(self._functions, name):
            self._arguments[name] = {}
            yield name

    def call(
        self, function: str, arguments: Mapping[str, View] | None = None, *, name: str | None = None
    ) -> None:
        """Runs a function, on a tensor or a view for each of its arguments."""
        self._append("call", name, function=function, arguments=arguments)

    def _open_arguments(self) -> dict[str, Placed]:
        """The arguments of the innermost function that is being defined."""
        for owner, ops in reversed(self._open):
            if owner is self._functions:
                return next(self._arguments[name] for name, body in self._functions.items() if body is ops)
        raise InputError("`argument` belongs inside `with graph.function(...)`")

    def sync(self, *, name: str | None = None) -> None:
        """Makes every tile wait for the last."""
        self._append("sync", name)

    def execute(self, vertices: Sequence[Mapping[str, Any]], *, name: str | None = None) -> Block:
        """One compute set of your own vertices. As a `with` statement, its body is the ops of `values`."""
        return self._within(self._append("execute", name, vertices=list(vertices)), "values")
