"""The builder of optimizer files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _arrays, _native
from ._control import Block, View, Whole, placed
from ._errors import InputError
from ._expr import ATOM, Expr, Param, Tensor
from ._layers import Layers
from ._listing import listing
from ._ops import Number
from ._scans import Scans
from ._values import FilePath, declare, frozen, with_kinds_from


class Rule(Layers, Scans):
    """A kind of optimizer under construction: declare what it keeps, call a method for each op, and `save` it.

    The ops update the weight `w` by the gradient `g`, in step number `t`. The file's path is then a `kind`,
    and its ops are checked when it is used.
    """

    w, g, t = Tensor("w"), Tensor("g"), Tensor("t")
    rank, elements = Param("rank", ATOM), Param("elements", ATOM)
    rows, columns = Param("rows", ATOM), Param("columns", ATOM)
    fan_out, fan_in = Param("fan_out", ATOM), Param("fan_in", ATOM)
    weight_type, state_type = Param("weight_type", ATOM), Param("state_type", ATOM)

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._tables: dict[str, dict[str, Any]] = {
            table: {} for table in ("hyperparameters", "scalars", "state", "tensors")
        }
        self._groups: list[Mapping[str, Any]] = []

    def hyperparameter(
        self,
        name: str,
        default: float,
        *,
        min: float | None = None,
        max: float | None = None,
        below: float | None = None,
    ) -> Expr:
        """Declares a number or a flag. Arithmetic on it is for `map` and `scalar`, so that a program can schedule it."""
        described = placed({"default": default, "min": min, "max": max, "below": below})
        value = described if len(described) > 1 else frozen(default)
        declare(self._tables["hyperparameters"], "a hyperparameter", name, value)
        return Expr(f"${name}", ATOM)

    def scalar(self, name: str, expr: Expr | str) -> Expr:
        """Declares an expression of the hyperparameters, for where one value is needed, as in a `scale`."""
        declare(self._tables["scalars"], "a scalar", name, str(expr))
        return Expr(f"${name}", ATOM)

    def state(
        self,
        name: str,
        type: Any = None,
        shape: Sequence[Whole] | View | None = None,
        *,
        init: Number | None = None,
        when: Expr | None = None,
    ) -> Tensor:
        """Declares a tensor that each weight keeps. It has the `state_type` and the weight's shape by default."""
        return self._declare("state", name, type, {"shape": shape, "init": init, "when": when})

    def tensor(
        self,
        name: str,
        type: Any = None,
        shape: Sequence[Whole] | View | None = None,
        *,
        when: Expr | None = None,
    ) -> Tensor:
        """Declares a temporary of one update, with the same defaults."""
        return self._declare("tensors", name, type, {"shape": shape, "when": when})

    def group(self, **keys: Any) -> None:
        """Gives the `weights` or the `rank` that it names another `kind`, or other hyperparameters."""
        self._groups.append(placed(keys))

    def when(self, condition: Expr | str, *, name: str | None = None) -> Block:
        """Its body is for the weights for which the condition holds, and that of an `else_` for the rest."""
        return self._block(self._append("when", name, condition=condition), "then", None)

    def to_dict(self) -> dict[str, Any]:
        """The optimizer file's content."""
        self._check_blocks()
        if self._functions:
            raise InputError("an optimizer has no functions: write their ops in place")
        given = {key: part for key, part in {**self._tables, "groups": self._groups}.items() if part}
        return frozen({"format": 1, "name": self._name, **given, "update": self._program})

    def save(self, path: FilePath) -> None:
        """Writes the optimizer file, whose name must end in `.json`."""
        sources: list[str] = []
        file = with_kinds_from(os.path.dirname(path), self.to_dict(), sources)
        _native.write_program(path, listing(file).text, sources)

    def __repr__(self) -> str:
        return f"<ipusim.Rule {self._name!r} of {len(self._program)} outermost ops>"

    def _declare(self, table: str, name: str, type: Any, keys: Mapping[str, Any]) -> Tensor:
        type = type if type is None or isinstance(type, str | Expr) else _arrays.type_name(type)
        declare(self._tables[table], "a tensor", name, placed({"type": type, **keys}))
        return Tensor(name)
