"""Makes a timer a decorator."""

from __future__ import annotations

import functools
import inspect
from typing import Any, cast

from trainprof import _dynamo
from trainprof._dynamo import Function, never_compiled


def timed_by(timer: Any, function: Function) -> Function:
    """Each call gets a timer of its own, since overlapping uses of one cost more."""
    kind, name, measurements = type(timer), timer.name, timer.measurements

    @never_compiled
    def for_call() -> Any:
        synchronizes = timer.cuda_synchronize or getattr(timer, "pre_synchronize", False)
        return timer if synchronizes else kind(name, measurements)

    @never_compiled
    def timed(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return function(*args, **kwargs)
        with for_call():
            return function(*args, **kwargs)

    async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
        with for_call():
            return await function(*args, **kwargs)

    wrapper = timed_coroutine if inspect.iscoroutinefunction(function) else timed
    return cast(Function, functools.wraps(function)(wrapper))
