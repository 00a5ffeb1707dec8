"""What `import trainprof` offers."""

from __future__ import annotations

import functools
import inspect
from typing import Any, SupportsFloat, SupportsInt, cast

from trainprof import _dynamo, _process
from trainprof._cuda_timers import CudaTimer
from trainprof._dynamo import Function, never_compiled
from trainprof._probe import native


@never_compiled
def step(tokens: SupportsInt | None = None) -> None:
    """Ends a step, in which this rank processed `tokens`. Replaces automatic steps."""
    if _dynamo.is_tracing():
        _traced_step.value = tokens
        return
    _process.become_rank()
    native.step(0 if tokens is None else int(tokens))


_traced_step = _dynamo.Tripwire(step)


@never_compiled
def start_capture() -> None:
    """Opens a capture of the same whole steps on all chosen ranks. One rank's call is enough."""
    if _dynamo.is_tracing():
        _traced_start.value = None
        return
    _process.become_rank()
    native.start_capture()


@never_compiled
def stop_capture() -> None:
    """Closes the capture, after the same step on all ranks."""
    if _dynamo.is_tracing():
        _traced_stop.value = None
        return
    native.stop_capture()


_traced_start = _dynamo.Tripwire(never_compiled(lambda _: start_capture()))
_traced_stop = _dynamo.Tripwire(never_compiled(lambda _: stop_capture()))


@never_compiled
def counter(name: str, value: SupportsFloat) -> None:
    """Records one value of a counter."""
    if not _dynamo.is_tracing():
        native.counter(name, value)


class Timer:
    """A context manager and decorator. One may be reused, nested and shared between threads."""

    __slots__ = ("_name", "_open")

    @never_compiled
    def __init__(self, name: str) -> None:
        self._name = name
        self._open: list[tuple[int, int]] = []

    @never_compiled
    def __enter__(self) -> None:
        if not _dynamo.is_tracing():
            native.timer_begin(self._open)

    @never_compiled
    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        if not _dynamo.is_tracing():
            native.timer_end(self._name, self._open)

    def __call__(self, function: Function) -> Function:
        name = self._name

        @never_compiled
        def timed(*args: Any, **kwargs: Any) -> Any:
            if _dynamo.is_tracing():
                return function(*args, **kwargs)
            started: list[tuple[int, int]] = []
            native.timer_begin(started)
            try:
                return function(*args, **kwargs)
            finally:
                native.timer_end(name, started)

        async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
            with Timer(name):
                return await function(*args, **kwargs)

        wrapper = timed_coroutine if inspect.iscoroutinefunction(function) else timed
        return cast(Function, functools.wraps(function)(wrapper))


@never_compiled
def timer(name: str) -> Timer:
    """Times a `with` block, or each call of the function that it decorates."""
    if not isinstance(name, str):
        raise TypeError(f"a timer's name is a str, not {type(name).__name__}")
    if _dynamo.is_tracing():
        return _dynamo.null_context()  # type: ignore[no-any-return]
    return Timer(name)


@never_compiled
def cuda_timer(name: str) -> CudaTimer:
    """Like `timer`, for the GPU's time on the current stream. It never waits for the GPU."""
    if not isinstance(name, str):
        raise TypeError(f"a timer's name is a str, not {type(name).__name__}")
    if _dynamo.is_tracing():
        return _dynamo.null_context()  # type: ignore[no-any-return]
    return CudaTimer(name)
