"""The phases that are one call each: data, forward and comm_wait."""

from __future__ import annotations

import weakref
from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import call_before, count_as, disguised
from trainprof._probe import native

_COMM_WAIT = native.phase_number("comm_wait")
_DATA = native.phase_number("data")
_FORWARD = native.phase_number("forward")


def hook_data(torch: Any) -> None:
    count_as(_DATA, torch.utils.data.dataloader._BaseDataLoaderIter, "__next__")
    count_as(_DATA, torch.utils.data.DataLoader, "__iter__")  # starts the workers


def hook_forward(torch: Any) -> None:
    # PyTorch's global module hooks cost five times as much, and torch.compile warns about them.
    original = torch.nn.Module.__call__
    call_in_phase, passes_over = native.call_in_phase, native.passes_over

    # torch.profiler's stack tracer crashes unless the frame of Module.__call__ has a `self`.
    def hook(self: object, *args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return original(self, *args, **kwargs)
        if not passes_over(self):
            return call_in_phase(_FORWARD, original, (self, *args), kwargs)
        if not kwargs and len(args) == 1:  # as most calls are, which spares copying the arguments
            return original(self, args[0])
        return original(self, *args, **kwargs)

    torch.nn.Module.__call__ = disguised(hook, original)
    # It is defined under another name, by which pickle finds it and `datasets` fingerprints it.
    if getattr(torch.nn.Module, original.__name__, None) is original:
        setattr(torch.nn.Module, original.__name__, torch.nn.Module.__call__)


def hook_monitored_barrier(torch: Any) -> None:
    count_as(_COMM_WAIT, torch.distributed.ProcessGroup, "monitored_barrier")


def _hook_rebuilding(reducer: Any) -> None:
    """DDP asks in every step, but a reducer rebuilds its buckets only once."""
    original = reducer._rebuild_buckets
    rebuilt: set[int] = set()  # the ids of reducers

    def remember(each: object) -> None:
        rebuilt.add(id(each))
        weakref.finalize(each, rebuilt.discard, id(each)).atexit = False  # type: ignore[misc]

    def hook(self: object) -> Any:
        if _dynamo.is_tracing() or id(self) in rebuilt:
            return original(self)
        has_rebuilt = native.call_in_phase(_COMM_WAIT, original, (self,), {})
        if has_rebuilt:
            _dynamo.call_uncompiled(remember, self)
        return has_rebuilt

    reducer._rebuild_buckets = disguised(hook, original)
    if hasattr(reducer, "_reset_state"):  # as for a new process group
        call_before(lambda each: rebuilt.discard(id(each)), reducer, "_reset_state")


def hook_ddp_broadcasts(torch: Any) -> None:
    # Both wait in C++ during DDP's forward: for buffers such as BatchNorm's, and for rank 0's
    # order of the buckets.
    count_as(_COMM_WAIT, torch.distributed, "_broadcast_coalesced")
    _hook_rebuilding(torch.distributed.Reducer)
