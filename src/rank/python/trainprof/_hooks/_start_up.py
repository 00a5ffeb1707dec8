"""Hooks a rank's start-up: that it is a rank, its number, each rendezvous, and loading state."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from trainprof import _dynamo, _notes, _process
from trainprof._hooks._collectives import COLLECTIVE, members_text
from trainprof._hooks._wrap import call_after, disguised
from trainprof._probe import native

_AWAITED, _DONE, _FAILED = 1, 2, 3  # trainprof_call_state
_LOADING_STEPS = 3  # some jobs make a step to create the state that they then load
_MAX_FILES = 16


class _Rendezvous:
    """The wait for all members when a process group is created."""

    def __init__(self) -> None:
        self.ticket = 0
        self._world = -1
        self._began = 0.0
        self._seconds = 0.0  # of all before the first step

    def enter(self, call: str, rank: int, ranks: Sequence[int]) -> None:
        if self.ticket or rank not in ranks:
            return
        _process.become_rank()
        channel = native.channel("start-up", members_text(ranks), COLLECTIVE, -1, False)
        if call == "init_process_group":
            native.set_rank(rank, len(ranks))
            self._world = channel
        self.ticket = native.enter_call(channel, call)
        native.call_state(self.ticket, _AWAITED)
        self._began = time.monotonic()

    def leave(self, state: int) -> None:
        native.call_state(self.ticket, state)
        if self.ticket and native.current_step() <= 1:
            self._seconds += time.monotonic() - self._began
            native.fact("startup.rendezvous_seconds", f"{self._seconds:.2f}")
        self.ticket = 0

    @_dynamo.never_compiled
    def note_world(self) -> None:
        """What a rank does after destroy_process_group() is part of its shutdown."""
        if not sys.modules["torch.distributed"].is_initialized():
            native.call_state(native.enter_call(self._world, "destroy_process_group"), _DONE)


class _LoadedState:
    """Whether a model or an optimizer was given saved state, and which files torch.load read.

    After a restart, that tells from which checkpoint training went on, if from any.
    """

    def __init__(self) -> None:
        self._is_loaded: bool | None = None  # unknown without the hooks
        self._files: list[tuple[float, int]] = []  # the time and the size of the newest
        self._has_buffers = False

    def hook(self, torch: Any) -> None:
        def note() -> None:
            self._is_loaded = True

        open_file = torch.serialization._open_file_like

        def before_opening(*args: Any, **kwargs: Any) -> Any:
            if args[1:] == ("rb",) and native.current_step() <= _LOADING_STEPS:
                _dynamo.call_uncompiled(self._note_file, args[0])
            return open_file(*args, **kwargs)

        torch.serialization._open_file_like = disguised(before_opening, open_file)
        call_after(note, torch.nn.Module, "load_state_dict")
        call_after(note, torch.optim.Optimizer, "__setstate__")  # for a state dict or a pickle
        _note_first_state_dict(torch.nn.Module)
        self._is_loaded = False

    def _note_file(self, file: object) -> None:
        with contextlib.suppress(Exception):  # torch.load is about to raise its own
            if isinstance(file, (io.BufferedReader, io.FileIO)):
                file = file.fileno()
            if isinstance(file, (str, os.PathLike, int)):
                status = os.stat(file)
                newest = sorted({*self._files, (status.st_mtime, status.st_size)})
                self._files = newest[-_MAX_FILES:]
            else:
                self._has_buffers = True

    def facts(self) -> dict[str, object]:
        if self._is_loaded is None:
            return {}
        files = self._files + [(0.0, 0)] * self._has_buffers
        listed = " ".join(f"{size} {written:.3f}" for written, size in files)
        return {
            "startup.loaded_state": int(self._is_loaded),
            "startup.loaded_files": listed or "none",
        }


loaded_state = _LoadedState()


def _note_first_state_dict(module_class: Any) -> None:
    """A job that takes one as it trains may save it in a way that no hook sees."""
    original = module_class._save_to_state_dict

    def hook(*args: Any, **kwargs: Any) -> Any:
        if not _dynamo.is_tracing() and native.current_step() > 1:
            native.fact("checkpoint.took_state_dict", "1")
            if module_class._save_to_state_dict is wrapper:
                module_class._save_to_state_dict = original
        return original(*args, **kwargs)

    module_class._save_to_state_dict = wrapper = disguised(hook, original)


def _number(given: object, variable: str) -> int:
    if isinstance(given, int) and given >= 0:
        return given
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else -1


def hook_trainer(torch: Any) -> None:
    # The constructor calls it, and is itself left alone for the tools that inspect constructors.
    call_after(_process.become_rank, torch.optim.Optimizer, "_patch_step_function")


def hook_rank(torch: Any) -> None:
    c10d = torch.distributed.distributed_c10d

    def on_default_group_changed() -> None:
        try:
            if c10d.is_initialized():
                _process.become_rank()
                native.set_rank(c10d.get_rank(), c10d.get_world_size())
        except Exception as error:
            _notes.hook_failed("the rank's number", error)

    # Not init_process_group itself, which other modules have already imported by name.
    call_after(on_default_group_changed, c10d, "_update_default_pg")


def hook_new_groups(torch: Any) -> None:
    c10d = torch.distributed.distributed_c10d
    group_wait = _Rendezvous()
    rendezvous, make_group = c10d.rendezvous, c10d._new_process_group_helper

    # Not init_process_group itself, which other modules have already imported by name.
    def before_rendezvous(*args: Any, **kwargs: Any) -> Any:
        stores = rendezvous(*args, **kwargs)  # a generator, which has not begun to wait
        if len(args) >= 3 and (args[0] == "env://" or args[1] != -1):
            group_wait.leave(_FAILED)  # of an earlier try
            size = _number(args[2], "WORLD_SIZE")
            group_wait.enter("init_process_group", _number(args[1], "RANK"), range(size))
        return stores

    def around_group(*args: Any, **kwargs: Any) -> Any:
        if len(args) >= 3 and isinstance(args[0], int) and isinstance(args[1], int):
            size, position, ranks = args[:3]
            if not ranks:
                group_wait.enter("init_process_group", position, range(size))
            elif 0 <= position < len(ranks):
                group_wait.enter("new_group", ranks[position], ranks)
        state = _FAILED
        try:
            result = make_group(*args, **kwargs)
            state = _DONE
            return result
        finally:
            group_wait.leave(state)

    call_after(group_wait.note_world, c10d, "_update_default_pg")
    c10d.rendezvous = disguised(before_rendezvous, rendezvous)
    c10d._new_process_group_helper = disguised(around_group, make_group)


def hook_spawned_ranks(_torch: Any) -> None:
    """A rank of torch.multiprocessing.spawn hands its exception to the parent, and exits."""
    spawn: Any = sys.modules["torch.multiprocessing.spawn"]
    original = spawn._wrap

    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except SystemExit as leaving:
            if leaving.code and leaving.__context__ is not None:
                _process.record_exception(leaving.__context__)
            raise

    spawn._wrap = disguised(hook, original)
