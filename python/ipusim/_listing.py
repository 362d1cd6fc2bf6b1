"""A program as the text of a file, with a line for each op and tensor, so that an error can point at one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._errors import LimitError
from ._values import dumps

_TABLES = ("hyperparameters", "state", "tensors", "optimizers", "functions", "cases", "arguments")
_BLOCKS = ("program", "update", "cond", "body", "then", "else", "default", "values")


class Placed(dict[str, Any]):
    """An op or a declaration that knows the line of Python that made it."""

    site: str


@dataclass
class Listing:
    lines: list[str] = field(default_factory=list)
    sites: dict[int, str] = field(default_factory=dict)
    """By the number of the line, counted from 1."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def _add(self, lead: str, value: Any, depth: int, role: str) -> None:
        self.lines.append("  " * depth + lead)
        if isinstance(value, Placed):
            self.sites[len(self.lines)] = value.site
        if role in _BLOCKS and isinstance(value, list) and value:
            self._enclose("[]", [("", op, "op") for op in value], depth)
        elif role in ("top", "body") and isinstance(value, Mapping) and value:
            # A function with arguments is an object, which holds its body.
            self._enclose("{}", [(_key(key), item, key) for key, item in value.items()], depth)
        elif role in _TABLES and isinstance(value, Mapping) and value:
            inner = "body" if role in ("functions", "cases") else ""
            self._enclose("{}", [(_key(key), item, inner) for key, item in value.items()], depth)
        elif role == "op" and isinstance(value, Mapping) and "op" in value:
            nested = [key for key in value if key in (*_BLOCKS, "cases") and key != "update"]
            self.lines[-1] += dumps({key: item for key, item in value.items() if key not in nested})[:-1]
            for key in nested:
                self.lines[-1] += ","
                self._add(_key(key), value[key], depth + 1, key)
            self.lines[-1] += "}"
        else:
            self.lines[-1] += dumps(value)

    def _enclose(self, brackets: str, parts: list[tuple[str, Any, str]], depth: int) -> None:
        self.lines[-1] += brackets[0]
        for number, (lead, value, role) in enumerate(parts):
            self.lines[-1] += "," if number else ""
            self._add(lead, value, depth + 1, role)
        self.lines.append("  " * depth + brackets[1])


def listing(program: Mapping[str, Any]) -> Listing:
    result = Listing()
    try:
        result._add("", program, 0, "top")
    except RecursionError:
        raise LimitError("ops are nested too deeply") from None
    return result


def _key(key: Any) -> str:
    return f"{dumps(str(key))}: "
