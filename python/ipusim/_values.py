"""Python's values as the simulator's JSON."""

import json
import math
import numbers
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from ._errors import InputError, LimitError
from ._expr import Expr
from ._native import TARGETS

FilePath: TypeAlias = str | os.PathLike[str]


def dumps(value: Any) -> str:
    """Strict JSON. It also takes expressions, paths, arrays and NumPy's numbers."""
    try:
        text = json.dumps(_plain(value), ensure_ascii=False, allow_nan=False)
        text.encode()
    except RecursionError:
        raise LimitError("lists and dicts are nested too deeply") from None
    except (TypeError, ValueError) as cause:
        raise InputError(f"a program cannot hold this value: {cause}") from None
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        # JSON has no infinity and no NaN, so a program file has words for them.
        return value if math.isfinite(value) else str(float(value))
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Expr):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    raise TypeError(f"it is of type {type(value).__name__}")


def frozen(value: Any) -> Any:
    """A copy made of JSON's types alone."""
    return json.loads(dumps(value))


def is_target_file(target: Any) -> bool:
    """A built-in target's name never stands for a file."""
    return isinstance(target, str) and target not in TARGETS and os.path.isfile(target)


def is_optimizer_file(kind: Any) -> bool:
    return isinstance(kind, str) and kind.lower().endswith((".json", ".jsonc"))


def with_kinds_from(folder: str, optimizer: Mapping[str, Any], sources: list[str]) -> dict[str, Any]:
    """A copy in which the paths of kinds start at the folder, not at the current one. Lists them in `sources`."""
    moved = dict(optimizer)
    if is_optimizer_file(moved.get("kind")):
        sources.append(os.path.realpath(moved["kind"]))
        moved["kind"] = os.path.relpath(sources[-1], os.path.realpath(folder))
    if isinstance(groups := moved.get("groups"), list):
        moved["groups"] = [
            with_kinds_from(folder, group, sources) if isinstance(group, Mapping) else group
            for group in groups
        ]
    return moved


def declare(table: dict[str, Any], what: str, name: str, declaration: Any) -> None:
    if name in table:
        raise InputError(
            f"there is already {what} called `{name}`: rename one, or start a new `Graph` or `Rule`"
        )
    table[name] = declaration


def count(name: str, value: Any, bits: int = 64) -> int:
    """A whole number, which may be written as `1e9`."""
    if isinstance(value, numbers.Real) and not value < 0 and value < 2**bits and value % 1 == 0:
        return int(value)  # type: ignore[call-overload]
    raise InputError(f"`{name}` must be a whole number from 0 and below 2**{bits}, not {value!r}")


def mapping(name: str, value: Any) -> Mapping[str, Any]:
    """An argument that is a dict with strings for keys, or `None` for an empty one."""
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"`{name}` must be a dict, not this {type(value).__name__}")
    for key in value or ():
        if not isinstance(key, str):
            raise InputError(f"the keys of `{name}` are names, as strings, and {key!r} is not")
    return {} if value is None else value
