"""The hooks for a PyTorch with CUDA. None of them initialises CUDA, or waits for the GPU."""

from __future__ import annotations

import os
from typing import Any

from trainprof import _cuda_timers, _dynamo
from trainprof._hooks._collectives import CALL_OF_METHOD
from trainprof._hooks._wrap import call_after, count_method_as_wait
from trainprof._probe import STEP_ALLOCATED, STEP_RESERVED, native

_training_stream: int | None = None


def _has_cuda(torch: Any) -> bool:
    return hasattr(torch._C, "_cuda_getCurrentRawStream")


# Asking for a stream makes a context, perhaps on a GPU that the rank will never use.
@_dynamo.never_compiled
def _used_device(torch: Any) -> int | None:
    if not torch.cuda._initialized or torch._C._cuda_isInBadFork():
        return None
    device: int = torch._C._cuda_getDevice()
    return device if torch._C._cuda_hasPrimaryContext(device) else None


def hook_streams_and_memory(torch: Any) -> None:
    if not _has_cuda(torch):
        return
    core = torch._C

    @_dynamo.never_compiled
    def stream_of() -> int | None:
        global _training_stream
        device = _used_device(torch)
        if device is None:
            return None
        _training_stream = core._cuda_getCurrentRawStream(device)
        return _training_stream

    @_dynamo.never_compiled
    def on_step() -> None:
        device = _used_device(torch)
        if device is not None:
            _dynamo.call_uncompiled(_cuda_timers.hand_over)
            stats = core._cuda_memoryStats(device)
            native.reading(STEP_ALLOCATED, stats["allocated_bytes"]["all"]["current"])
            native.reading(STEP_RESERVED, stats["reserved_bytes"]["all"]["current"])

    native.watch_gpu(stream_of, on_step)


def hook_waiting_on_streams(torch: Any) -> None:
    if not _has_cuda(torch):
        return
    c10d = torch.distributed.distributed_c10d

    # One on another stream holds nothing up yet.
    @_dynamo.never_compiled
    def runs_on_training_stream(_group: object) -> bool:
        device = None if _training_stream is None else _used_device(torch)
        return device is not None and torch._C._cuda_getCurrentRawStream(device) == _training_stream

    # FSDP communicates on streams of its own. Outside a pass, the other stream is a prefetcher's.
    @_dynamo.never_compiled
    def holds_up_pass(stream: Any) -> bool:
        return (
            stream.cuda_stream == _training_stream
            and not native.is_outside_phases()
            and c10d.is_initialized()
        )

    # NCCL runs a blocking collective on the caller's stream, with no `Work.wait` to show it.
    for name in (*CALL_OF_METHOD, "_end_coalescing"):
        if hasattr(torch.distributed.ProcessGroup, name):
            count_method_as_wait(torch.distributed.ProcessGroup, name, runs_on_training_stream)
    count_method_as_wait(torch.cuda.Stream, "wait_event", holds_up_pass)


def hook_profiler_calls(torch: Any) -> None:
    """Serves --capture-range cudaProfilerApi for the backends that need CUPTI themselves."""
    if not _has_cuda(torch) or "TRAINPROF_HOOK_CUDA_PROFILER" not in os.environ:
        return
    call_after(lambda: native.start_capture(), torch._C._cudart, "cudaProfilerStart")
    call_after(lambda: native.stop_capture(), torch._C._cudart, "cudaProfilerStop")
