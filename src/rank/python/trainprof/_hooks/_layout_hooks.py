"""Notices the device meshes and the pipeline stages and schedules that the job makes."""

from __future__ import annotations

from typing import Any

from trainprof._hooks._wrap import observe
from trainprof._parallel import _mesh, _pipelining
from trainprof._probe import native

MESHES, STAGES, SCHEDULES = "device meshes", "pipeline stages", "pipeline schedules"
# A whole mesh's constructor calls one of these, by PyTorch's version, and a slice's does not.
_SET_UP_NAMES = ("_setup_world_group_and_device", "_get_or_create_default_group")


def hook_meshes(module: Any) -> None:
    mesh_class = module.DeviceMesh
    name = next((name for name in _SET_UP_NAMES if hasattr(mesh_class, name)), _SET_UP_NAMES[0])
    observe(MESHES, lambda mesh, _: _mesh.remember(mesh), mesh_class, name)
    if hasattr(mesh_class, "_unflatten"):
        observe(MESHES, lambda _, result: _mesh.remember(result), mesh_class, "_unflatten")


def hook_stages(module: Any) -> None:
    stage_class = module._PipelineStageBase
    observe(STAGES, lambda stage, _: _pipelining.remember(stage), stage_class, "__init__")


def report_schedule(name: str, micro_batches: int) -> None:
    native.fact("pipeline.schedule", name)
    native.fact("pipeline.micro_batches", str(micro_batches))


def hook_schedules(module: Any) -> None:
    def note(schedule: Any, _result: None) -> None:
        if schedule._has_backward:  # or else it is for evaluation
            report_schedule(type(schedule).__name__, schedule._n_microbatches)

    observe(SCHEDULES, note, module.PipelineScheduleSingle, "__init__")
