"""The probe's calls. Outside a run, and between pause() and resume(), they record nothing."""

from collections.abc import Callable
from typing import Any, SupportsFloat, TypeVar

_T = TypeVar("_T")

def call_in_phase(
    phase: int,
    function: Callable[..., _T],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    optimizer_id: int = 0,
    /,
) -> _T:
    """Calls `function` inside a phase. With an `optimizer_id`, its return completes an update."""

def begin_wait() -> None:
    """Begins comm_wait on this thread, until end_wait() or the end of the enclosing phase.

    A call_in_phase() in the meantime interrupts it.
    """

def end_wait() -> None: ...
def step(tokens: int, /) -> None: ...
def timer_begin(open: list[tuple[int, int]], /) -> None:
    """Appends this thread and the time to `open`."""

def timer_end(name: str, open: list[tuple[int, int]], /) -> None:
    """Removes the matching entry from `open`, if there is one, and records the time since."""

def counter(name: str, value: SupportsFloat, /) -> None: ...
def set_rank(rank: int, world_size: int, /) -> None: ...
def note(text: str, /) -> None: ...
def leaving() -> None: ...
def pause() -> None: ...
def resume() -> None: ...
