"""Hands the points of a sweep or a search to an executor."""

import os
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from typing import Any, TypeVar

from ._errors import InputError

_Figures = TypeVar("_Figures")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checked(executor: Any) -> Executor:
    if not isinstance(executor, Executor):
        raise InputError(
            "`executor` must be a `concurrent.futures.Executor`, such as `client.get_executor()`"
        )
    return executor


def submit(executor: Executor, task: partial[_Figures], point: str) -> Future[_Figures]:
    try:
        return executor.submit(task, point)
    except BrokenExecutor as cause:
        refused: Future[_Figures] = Future()
        refused.set_exception(cause)
        return refused
