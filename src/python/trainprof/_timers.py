"""The timer of the host's time, and what timers that are written in Python share."""

from __future__ import annotations

import re
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, TypeVar

from _trainprof_imports import when_imported

from trainprof import _dynamo
from trainprof._decorate import timed_by
from trainprof._dynamo import Function, never_compiled
from trainprof._probe import load_error, native

__all__ = ["PythonTimer", "Timer", "refuse_name"]

_Self = TypeVar("_Self", bound="PythonTimer")


def refuse_name(name: object) -> TypeError:
    return TypeError(f"a timer's name is a str, not {type(name).__name__}")


class PythonTimer:
    """A context manager and decorator. One may be reused, nested and shared between threads."""

    __slots__ = ("_open", "measurements", "name")

    @never_compiled
    def __init__(self, name: str, measurements: list[float] | None = None) -> None:
        self.name = name
        self.measurements = measurements
        self._open: dict[object, tuple[int, Any]] = {}  # oldest first: the thread, and its start

    def _start(self) -> Any:
        return time.perf_counter()

    def _stop(self, start: Any) -> None:
        if self.measurements is not None:
            self.measurements.append(time.perf_counter() - start)

    def _begin_use(self) -> None:
        self._open[object()] = (threading.get_ident(), self._start())

    def _end_use(self) -> None:
        """This thread's newest. A generator that has changed threads has none: the oldest then."""
        uses = self._open.copy()
        own = (key for key in reversed(list(uses)) if uses[key][0] == threading.get_ident())
        use = self._open.pop(next(own, None) or next(iter(uses), None), None)
        if use is not None:
            self._stop(use[1])

    @never_compiled
    def __enter__(self: _Self) -> _Self:
        if not _dynamo.is_tracing():
            _dynamo.call_uncompiled(self._begin_use)
        return self

    @never_compiled
    def __exit__(self, *exception: object) -> None:
        if not _dynamo.is_tracing():
            _dynamo.call_uncompiled(self._end_use)

    def __call__(self, function: Function) -> Function:
        return timed_by(self, function)


if TYPE_CHECKING:
    from trainprof._native import Timer
else:
    Timer = native.Timer if load_error is None else PythonTimer


def _let_dynamo_enter_timers() -> None:
    """From PyTorch 2.14, compiled code can enter a timer from outside, if Python does that."""
    version = re.findall(r"\d+", str(getattr(sys.modules.get("torch"), "__version__", "")))
    if load_error is not None or [int(number) for number in version[:2]] < [2, 14]:
        return
    begin, end, is_tracing = Timer.__enter__, Timer.end, _dynamo.is_tracing

    @never_compiled
    def enter(self: Timer) -> Timer:
        return self if is_tracing() else begin(self)

    @never_compiled
    def leave(self: Timer, exception_type: object, exception: object, traceback: object) -> None:
        if not is_tracing():
            end(self)

    Timer.__enter__, Timer.__exit__ = enter, leave  # type: ignore[method-assign, assignment]


when_imported("torch._dynamo", _let_dynamo_enter_timers)
