"""Installs the PyTorch hooks. Each stands alone: one that does not fit this PyTorch is left out."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from _trainprof_imports import when_imported

from trainprof import (
    _backward,
    _captures,
    _collectives,
    _dynamo,
    _gpu_hooks,
    _job_facts,
    _optimizer,
    _process,
    _start_up,
)
from trainprof._probe import COMM_WAIT, DATA, FORWARD, native
from trainprof._wrap import call_after, count_as, count_method_as_wait, disguised

Hook = Callable[[Any], None]


def _hook_trainer(torch: Any) -> None:
    # The constructor calls it, and is itself left alone for the tools that inspect constructors.
    call_after(_process.become_rank, torch.optim.Optimizer, "_patch_step_function")


def _hook_data(torch: Any) -> None:
    count_as(DATA, torch.utils.data.dataloader._BaseDataLoaderIter, "__next__")
    count_as(DATA, torch.utils.data.DataLoader, "__iter__")  # starts the workers


def _hook_forward(torch: Any) -> None:
    # PyTorch's global module hooks cost five times as much, and torch.compile warns about them.
    original = torch.nn.Module.__call__
    call_in_phase = native.call_in_phase

    # torch.profiler's stack tracer crashes unless the frame of Module.__call__ has a `self`.
    def hook(self: object, *args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return original(self, *args, **kwargs)
        return call_in_phase(FORWARD, original, (self, *args), kwargs)

    torch.nn.Module.__call__ = disguised(hook, original)


def _hook_rank(torch: Any) -> None:
    c10d = torch.distributed.distributed_c10d

    def on_default_group_changed() -> None:
        try:
            if c10d.is_initialized():
                _process.become_rank()
                native.set_rank(c10d.get_rank(), c10d.get_world_size())
        except Exception as error:
            _process.hook_failed("the rank's number", error)

    # Not init_process_group itself, which other modules have already imported by name.
    call_after(on_default_group_changed, c10d, "_update_default_pg")


def _hook_collectives(torch: Any) -> None:
    count_method_as_wait(torch.distributed.Work, "wait")
    count_as(COMM_WAIT, torch.distributed.ProcessGroup, "monitored_barrier")


def _hook_ddp_broadcasts(torch: Any) -> None:
    # Both wait in C++ during DDP's forward: for buffers such as BatchNorm's, and for rank 0's
    # order of the buckets.
    count_as(COMM_WAIT, torch.distributed, "_broadcast_coalesced")
    count_as(COMM_WAIT, torch.distributed.Reducer, "_rebuild_buckets")


def _hook_functional_collectives(module: Any) -> None:
    count_as(COMM_WAIT, module, "wait_tensor")


_HOOKS: dict[str, Hook] = {
    "finding ranks": _hook_trainer,
    "data loading": _hook_data,
    "forward": _hook_forward,
    "backward": _backward.hook_backward,
    "optimizers and automatic steps": _optimizer.hook_optimizers,
    "GradScaler": _optimizer.hook_grad_scaler,
    "the torch backend": _captures.hook_captures,
    "timing on the GPU": _gpu_hooks.hook_streams_and_memory,
    "cudaProfilerStart": _gpu_hooks.hook_profiler_calls,
    "the layout and the model's size": _job_facts.hook_job_facts,
    "spawned ranks' exceptions": _start_up.hook_spawned_ranks,
}
_DISTRIBUTED_HOOKS: dict[str, Hook] = {
    "counting collectives": _collectives.hook_calls,
    "new process groups": _start_up.hook_new_groups,
    "the rank's number": _hook_rank,
    "collectives": _hook_collectives,
    "DDP's broadcasts": _hook_ddp_broadcasts,
    "DDP's waiting": _backward.hook_reducer_wait,
    "waiting on the GPU": _gpu_hooks.hook_waiting_on_streams,
}


def _apply(what: str, hook: Hook, module_name: str) -> None:
    try:
        hook(sys.modules[module_name])
    except Exception as error:
        _process.hook_failed(what, error)


def install() -> None:
    """Hooks the `torch` that has just been imported, or raises if no hook can work."""
    torch = sys.modules["torch"]
    # Without it the hooks could not hide from torch.compile.
    if not hasattr(getattr(torch, "compiler", None), "is_dynamo_compiling"):
        raise ImportError("trainprof needs PyTorch 2.3 or later")
    for what, hook in _HOOKS.items():
        _apply(what, hook, "torch")
    if torch.distributed.is_available():
        for what, hook in _DISTRIBUTED_HOOKS.items():
            _apply(what, hook, "torch")
        name = "torch.distributed._functional_collectives"  # what DTensor uses
        when_imported(
            name, functools.partial(_apply, "DTensor", _hook_functional_collectives, name)
        )
