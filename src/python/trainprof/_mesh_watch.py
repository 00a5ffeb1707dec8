"""Notices the device meshes that the job makes."""

from __future__ import annotations

import sys
from typing import Any

from _trainprof_imports import when_imported

from trainprof import _dynamo, _mesh, _process
from trainprof._wrap import disguised

_MODULE = "torch.distributed.device_mesh"
# A whole mesh's constructor calls one of these, by PyTorch's version, and a slice's does not.
_SET_UP_NAMES = ("_setup_world_group_and_device", "_get_or_create_default_group")


def _watch(mesh_class: Any, name: str, is_result: bool) -> None:
    original = getattr(mesh_class, name)

    def hook(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        if not _dynamo.is_tracing():
            try:
                _dynamo.call_uncompiled(_mesh.remember, result if is_result else self)
            except Exception as error:
                _process.hook_failed("device meshes", error)
        return result

    setattr(mesh_class, name, disguised(hook, original))


def _hook_meshes() -> None:
    try:
        mesh_class = sys.modules[_MODULE].DeviceMesh
        name = next((name for name in _SET_UP_NAMES if hasattr(mesh_class, name)), _SET_UP_NAMES[0])
        _watch(mesh_class, name, is_result=False)
        if hasattr(mesh_class, "_unflatten"):
            _watch(mesh_class, "_unflatten", is_result=True)
    except Exception as error:
        _process.hook_failed("device meshes", error)


def hook_meshes_when_imported() -> None:
    when_imported(_MODULE, _hook_meshes)
