"""Python's values as the simulator's JSON."""

import json
import math
import numbers
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from ._errors import InputError, LimitError
from ._expr import Expr

FilePath: TypeAlias = str | os.PathLike[str]


def dumps(value: Any) -> str:
    """As `json.dumps`, but it also takes expressions, paths, arrays and NumPy's numbers."""
    try:
        text = json.dumps(value, default=_plain, ensure_ascii=False)
        text.encode()
    except RecursionError:
        raise LimitError("lists and dicts are nested too deeply") from None
    except (TypeError, ValueError) as cause:
        raise InputError(f"a program cannot hold this value: {cause}") from None
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, Expr):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it is of type {type(value).__name__}")


def frozen(value: Any) -> Any:
    """A copy made of JSON's types alone."""
    return json.loads(dumps(value))


def cell(value: Any) -> Any:
    """As `frozen`, but an infinity or a NaN is the word for it, since strict JSON has neither."""
    value = frozen(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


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
