"""Finds the steps in which a script may have waited for its previous save in the background.

It waits by its own means, such as join(), but then that save ends in the step in which the next one
begins. Analysis checks whether those steps were long.
"""

from __future__ import annotations

from trainprof._probe import native

_MOST_STEPS = 16


class _BackgroundSaves:
    def __init__(self) -> None:
        self._under_way: list[None] = []  # threads share it, and append() and pop() are atomic
        self._first_step = 0  # of those
        self._last_step = 0  # of the latest that lasted beyond its first
        self._steps: list[int] = []

    def note_next(self) -> None:
        """Before a save on any thread."""
        step = native.current_step()
        if self._under_way or step != self._last_step or step == 0:
            return
        self._last_step = 0
        if len(self._steps) < _MOST_STEPS:
            self._steps.append(step)
            native.fact("checkpoint.awaited_in_steps", " ".join(map(str, self._steps)))

    def begin(self) -> None:
        self.note_next()
        if not self._under_way:
            self._first_step = native.current_step()
        self._under_way.append(None)

    def end(self) -> None:
        self._under_way.pop()
        if not self._under_way and native.current_step() > self._first_step:
            self._last_step = native.current_step()


background_saves = _BackgroundSaves()
