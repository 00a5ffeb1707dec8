"""Decides whether this process may talk to the probe, whose first call makes it a rank.

A child of `multiprocessing` inherits its parent's RANK, and is far more often a DataLoader worker
than a rank. So children are paused until they show that they train: by joining a process group,
making an optimizer or ending a step.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable

from trainprof import _exceptions, _notes
from trainprof._probe import native

_is_rank = False
_has_failed = False


def _is_importing_parent_script() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return process is not None and getattr(process.current_process(), "_inheriting", False)


def _is_multiprocessing_child() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return process is not None and getattr(process, "_parent_process", None) is not None


def _is_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _pause() -> None:
    global _is_rank
    _is_rank = False
    native.pause()
    _notes.hold_failures(True)


def become_rank() -> None:
    """Marks this process as a rank, since it has done something that only ranks do."""
    global _is_rank
    if _is_rank or _is_importing_parent_script() or _is_loader_worker():
        return
    _is_rank = True
    native.resume()
    _notes.hold_failures(False)


def _leave() -> None:
    # The interpreter has put an uncaught exception there, whatever sys.excepthook is.
    error = getattr(sys, "last_value", None)
    if error is None and not _has_failed:
        native.note_finish()
    native.leaving()
    if error is not None:
        record_exception(error)


def record_exception(error: BaseException) -> None:
    """Records the exception that ends this process, unless that would make a launcher a rank."""
    global _has_failed
    _has_failed = True
    if _is_rank or native.is_connected() or _exceptions.is_started_as_rank():
        _exceptions.record(error)
        native.leaving()


def at_exit(callback: Callable[[], None]) -> None:
    """Runs before threads are joined and before atexit's list.

    Unlike that list, it also runs in children of multiprocessing.
    """
    with contextlib.suppress(RuntimeError):  # already shutting down
        getattr(threading, "_register_atexit", atexit.register)(callback)


def _watch_process() -> None:
    if _is_importing_parent_script() or _is_multiprocessing_child():
        _pause()
    os.register_at_fork(after_in_child=_pause)
    at_exit(_leave)


_watch_process()
