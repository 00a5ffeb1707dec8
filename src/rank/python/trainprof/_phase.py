"""Marks a block, or each call of a function, as one phase of the step."""

from __future__ import annotations

import functools
import inspect
from typing import Any, cast

from trainprof import _dynamo
from trainprof._dynamo import Function, never_compiled
from trainprof._probe import native

_MAX_MARKED_SAVES = 500  # each text of a fact takes one of the rank's names
_marked_steps: set[int] = set()


@never_compiled
def note_marked_save() -> None:
    """Reports the step of a save that is surely a checkpoint, as a bare torch.save is not."""
    if len(_marked_steps) < _MAX_MARKED_SAVES and native.current_step() not in _marked_steps:
        _marked_steps.add(native.current_step())
        has_room = len(_marked_steps) < _MAX_MARKED_SAVES
        native.fact("checkpoint.marked_step", str(native.current_step()) if has_room else "many")


class Phase:
    """A context manager and decorator. It may be reused, nested and shared by threads."""

    __slots__ = ("_is_checkpoint", "_number")

    @never_compiled
    def __init__(self, name: str) -> None:
        self._number = native.phase_number(name)
        self._is_checkpoint = name == "checkpoint"

    @never_compiled
    def __enter__(self) -> None:
        if not _dynamo.is_tracing():
            native.begin_block(self._number)

    @never_compiled
    def __exit__(self, *exception: object) -> None:
        if not _dynamo.is_tracing():
            native.end_block()
            if self._is_checkpoint and not any(exception[:1]):
                note_marked_save()

    def __call__(self, function: Function) -> Function:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a phase belongs to a thread, so it cannot mark an async function")

        @never_compiled
        def marked(*args: Any, **kwargs: Any) -> Any:
            if _dynamo.is_tracing():
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        # The caller's time between two items is not the generator's.
        @never_compiled
        def marked_generator(*args: Any, **kwargs: Any) -> Any:
            generator = function(*args, **kwargs)
            if _dynamo.is_tracing():
                return (yield from generator)
            resume, value = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        wrapper = marked_generator if inspect.isgeneratorfunction(function) else marked
        return cast(Function, functools.wraps(function)(wrapper))
