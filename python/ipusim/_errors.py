"""The exceptions: one for each kind of error that the command has."""

import json
import re
from typing import Any


class Error(Exception):
    """Anything that the simulator refuses or stops at."""

    kind: str = "invalid"
    """The kind's name in the command's JSON and in a sweep's `status`."""
    step: str | None = None
    """The step at fault, if there is one."""
    location: str | None = None
    """`FILE:LINE:COLUMN`, if it has a place."""


class InputError(Error, ValueError):
    """The program, an argument or a file is wrong."""


class LimitError(InputError):
    """The input is more than can be simulated."""

    kind = "limit"


class FileError(OSError, InputError):
    """A file could not be read or written."""

    kind = "io"


class DoesNotFitError(Error):
    """A tile needs more memory than it has."""

    kind = "does_not_fit"
    memory: dict[str, Any]
    """As a result's, with any `suggestions` that make it fit, and their `suggestion_cycles`.

    After `tune`, which has no one run to describe, it has no figures.
    """


class FaultError(Error):
    """The program went wrong as it ran."""

    kind = "fault"


class MaxCyclesError(FaultError):
    """The run passed `max_cycles`."""

    kind = "max_cycles"


_CLASSES = {
    error.kind: error
    for error in (InputError, LimitError, FileError, DoesNotFitError, FaultError, MaxCyclesError)
}

# The simulator's advice names the command's flags.
_ARGUMENTS = {
    r"`--(allow-oversize|timing-only|partial-input)`": lambda m: f"`{m[1].replace('-', '_')}=True`",
    r"`--(max-cycles|exclude|grads)`": lambda m: f"`{m[1].replace('-', '_')}`",
    r"`--input NAME=([^`]+)`": lambda m: f"`inputs={{NAME: {m[1]!r}}}`",
    r"`--input`": lambda m: "`inputs`",
    r"`--kind adam` or `--vary kind=sgd1,adam`": lambda m: '`kind="adam"`, or vary `kind`',
    r"--trace-window FROM:TO": lambda m: "window=(FROM, TO)",
}


def in_python_terms(text: str) -> str:
    for pattern, argument in _ARGUMENTS.items():
        text = re.sub(pattern, argument, text)
    return text


def _as_arguments(flags: str) -> str:
    """A suggestion such as `--type f16 --set state_type=f16`. A key with a dot belongs in `params`."""

    def argument(key: str, word: str) -> str:
        value = word if word.isdigit() else "True" if word == "true" else f'"{word}"'
        return f'"{key}": {value}' if "." in key else f"{key}={value}"

    settings = re.findall(r"--(?:set )?(.+?)[= ](\w+)(?= --|$)", flags)
    text = ", ".join(argument(*setting) for setting in settings)
    return f"params={{{text}}}" if text.startswith('"') else text


def from_json(text: str) -> Error:
    """The native half calls this with its description of an error."""
    described = json.loads(text)
    message = in_python_terms(described["text"].removeprefix("error: "))
    suggestions = described.get("memory", {}).get("suggestions", [])
    for flags in sorted(suggestions, key=len, reverse=True):
        message = message.replace(flags, _as_arguments(flags))
    error = _CLASSES[described["error"]["kind"]](message)
    error.step, error.location = described["error"].get("step"), described.get("location")
    if isinstance(error, DoesNotFitError):
        error.memory = {
            **described.get("memory", {}),
            "suggestions": [_as_arguments(flags) for flags in suggestions],
        }
    return error
