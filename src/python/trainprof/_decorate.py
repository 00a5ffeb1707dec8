"""Makes a timer a decorator."""

from __future__ import annotations

import functools
import inspect
from typing import Any, cast

from trainprof import _dynamo
from trainprof._dynamo import Function, never_compiled


def timed_by(timer: Any, function: Function) -> Function:
    @never_compiled
    def timed(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return function(*args, **kwargs)
        with timer:
            return function(*args, **kwargs)

    async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
        with timer:
            return await function(*args, **kwargs)

    wrapper = timed_coroutine if inspect.iscoroutinefunction(function) else timed
    return cast(Function, functools.wraps(function)(wrapper))
