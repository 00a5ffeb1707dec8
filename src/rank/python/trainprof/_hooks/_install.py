"""Installs the PyTorch hooks. Each stands alone: one that does not fit this PyTorch is left out."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from trainprof import _notes
from trainprof._hooks import (
    _backward,
    _captures,
    _checkpoints,
    _collectives,
    _compiling,
    _deepspeed,
    _evaluation,
    _gpu_hooks,
    _graphs,
    _job_facts,
    _layout_hooks,
    _loop_facts,
    _megatron,
    _optimizer,
    _phases,
    _reducer_wait,
    _start_up,
    _stream_waits,
)
from trainprof._imports import when_imported

Hook = Callable[[Any], None]


_HOOKS: dict[str, Hook] = {
    "finding ranks": _start_up.hook_trainer,
    _loop_facts.LOOP: _loop_facts.hook_loop,
    "data loading": _phases.hook_data,
    "forward": _phases.hook_forward,
    "backward": _backward.hook_backward,
    "optimizers and automatic steps": _optimizer.hook_optimizers,
    "GradScaler": _optimizer.hook_grad_scaler,
    "evaluation and steps without an optimizer": _evaluation.hook_batches,
    "torch.save": _checkpoints.hook_torch_save,
    _graphs.GRAPHS: _graphs.hook_graphs,
    "the torch backend": _captures.hook_captures,
    "timing on the GPU": _gpu_hooks.hook_streams_and_memory,
    "cudaProfilerStart": _gpu_hooks.hook_profiler_calls,
    "the layout and the model's size": _job_facts.hook_job_facts,
    "loading saved state": _start_up.loaded_state.hook,
    "spawned ranks' exceptions": _start_up.hook_spawned_ranks,
}
_DISTRIBUTED_HOOKS: dict[str, Hook] = {
    "counting collectives": _collectives.hook_calls,
    "new process groups": _start_up.hook_new_groups,
    "the rank's number": _start_up.hook_rank,
    "monitored barriers": _phases.hook_monitored_barrier,
    "DDP's broadcasts": _phases.hook_ddp_broadcasts,
    "DDP's waiting": _reducer_wait.hook_reducer_wait,
    "waiting on the GPU": _stream_waits.hook_streams,
}
# Each is given the module that is named, if the job comes to import it.
_MODULE_HOOKS: dict[str, tuple[str, Hook]] = {
    "DTensor": ("torch.distributed._functional_collectives", _stream_waits.hook_functional),
    "Transformer Engine": (
        "transformer_engine.pytorch.module.base",
        _stream_waits.hook_userbuffers,
    ),
    _layout_hooks.MESHES: ("torch.distributed.device_mesh", _layout_hooks.hook_meshes),
    _layout_hooks.STAGES: ("torch.distributed.pipelining.stage", _layout_hooks.hook_stages),
    _layout_hooks.SCHEDULES: (
        "torch.distributed.pipelining.schedules",
        _layout_hooks.hook_schedules,
    ),
    "Megatron's backward": (
        "megatron.core.pipeline_parallel.schedules",
        _backward.hook_megatron_backward,
    ),
    "Megatron's steps": ("megatron.core.optimizer.optimizer", _megatron.hook_optimizers),
    "Megatron's checkpoints": (
        "megatron.core.optimizer.distrib_optimizer",
        _megatron.hook_checkpoint_loading,
    ),
    "Megatron-FSDP's set-up": (
        "megatron.core.distributed.fsdp.src.megatron_fsdp.fully_shard",
        _megatron.hook_fsdp_set_up,
    ),
    "DeepSpeed's steps": ("deepspeed.runtime.engine", _deepspeed.hook_engine),
    "DeepSpeed's pipeline": ("deepspeed.runtime.pipe.engine", _deepspeed.hook_pipeline_engine),
    "distributed checkpoints": (
        "torch.distributed.checkpoint.state_dict",
        _optimizer.hook_checkpoint_loading,
    ),
}
# Likewise, and also for a PyTorch without torch.distributed.
_SIDE_PHASE_HOOKS: dict[str, tuple[str, Hook]] = {
    "compiling": ("torch._dynamo.convert_frame", _compiling.hook_dynamo),
    "compiling backward": (
        "torch._functorch._aot_autograd.logging_utils",
        _compiling.hook_lazy_backward,
    ),
    "FSDP's state": (
        "torch.distributed.fsdp.fully_sharded_data_parallel",
        _checkpoints.hook_fsdp_state,
    ),
    "waiting for Megatron's saves": (
        "megatron.training.async_utils",
        _checkpoints.hook_megatron_waiting,
    ),
    **{
        f"{what} in {name}": (name, hook)
        for what, names, hook in (
            ("evaluation", _evaluation.EVALUATING_FUNCTIONS, _evaluation.hook_evaluating_functions),
            ("generation", _evaluation.GENERATING_FUNCTIONS, _evaluation.hook_generating_functions),
            ("checkpoints", _checkpoints.SAVING_FUNCTIONS, _checkpoints.hook_saving_functions),
            ("gathering", _checkpoints.GATHERING_FUNCTIONS, _checkpoints.hook_gathering_functions),
            ("compiling", _compiling.KERNEL_FUNCTIONS, _compiling.hook_kernel_functions),
        )
        for name in names
    },
}


def _apply(what: str, hook: Hook, module_name: str) -> None:
    try:
        hook(sys.modules[module_name])
    except Exception as error:
        _notes.hook_failed(what, error)


def install() -> None:
    """Hooks the `torch` that has just been imported, or raises if no hook can work."""
    torch = sys.modules["torch"]
    # Without it the hooks could not hide from torch.compile.
    if not hasattr(getattr(torch, "compiler", None), "is_dynamo_compiling"):
        raise ImportError("trainprof needs PyTorch 2.3 or later")
    for what, hook in _HOOKS.items():
        _apply(what, hook, "torch")
    for what, (name, hook) in _SIDE_PHASE_HOOKS.items():
        when_imported(name, functools.partial(_apply, what, hook, name))
    if torch.distributed.is_available():
        for what, hook in _DISTRIBUTED_HOOKS.items():
            _apply(what, hook, "torch")
        for what, (name, hook) in _MODULE_HOOKS.items():
            when_imported(name, functools.partial(_apply, what, hook, name))
