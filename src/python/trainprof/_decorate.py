"""Makes a timer a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, cast

from trainprof import _dynamo
from trainprof._dynamo import Function, never_compiled


def timed_by(new_timer: Callable[[], AbstractContextManager[Any]], function: Function) -> Function:
    """Each call gets a timer of its own, since coroutines on one thread need not nest."""

    @never_compiled
    def timed(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return function(*args, **kwargs)
        with new_timer():
            return function(*args, **kwargs)

    async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
        with new_timer():
            return await function(*args, **kwargs)

    wrapper = timed_coroutine if inspect.iscoroutinefunction(function) else timed
    return cast(Function, functools.wraps(function)(wrapper))
