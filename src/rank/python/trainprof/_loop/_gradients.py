"""Counts a step's backward passes, and the exchanges of gradients that no_sync() would spare.

An exchange is needless if the same DDP module exchanges again before any update, on top of the same
gradients. Other wrappers are not judged: FSDP often reduces each micro-batch to save memory.
"""

from __future__ import annotations

import collections
import weakref
from typing import Any

from trainprof._probe import native

# By the ids of their reducers.
_modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_ddp(ddp: Any, _result: object) -> None:
    if hasattr(ddp, "reducer"):
        _modules[id(ddp.reducer)] = ddp


def _weights_version(ddp: Any) -> int:
    """Changes with an update that the script makes itself, as sharpness-aware training does."""
    return next((each._version for each in ddp._module_parameters if each.requires_grad), 0)


def _has_gradients(ddp: Any) -> bool:
    return any(each.grad is not None for each in ddp._module_parameters)


def _is_compressed(ddp: Any) -> bool:
    """Whether it sends fewer than 32 bits for a gradient, or has a hook that may."""
    if getattr(ddp, "_comm_hooks", None) or getattr(ddp, "mixed_precision", None) is not None:
        return True
    trained = (each for each in ddp._module_parameters if each.requires_grad)
    return next((each.dtype.itemsize < 4 for each in trained), False)


class Gradients:
    def __init__(self) -> None:
        self._steps: collections.Counter[tuple[int, int | None]] = collections.Counter()
        # Of the step under way.
        self._passes = 0
        self._needless: int | None = None  # unknown without a DDP module
        # By the id of a reducer: the update count and the weights' version at its last exchange.
        self._exchanged: dict[int, tuple[int, int]] = {}
        self._is_compressed: bool | None = None

    def note_backward(self) -> None:
        self._passes += 1
        is_repeated = False
        for key in native.take_prepared_reducers():
            ddp = _modules.get(key)
            if ddp is None:
                continue
            self._is_compressed = _is_compressed(ddp)
            # With a static graph, no_sync() fails in some versions of PyTorch.
            if ddp.static_graph:
                continue
            self._needless = self._needless or 0
            state = native.update_count(), _weights_version(ddp)
            if self._exchanged.get(key) == state and _has_gradients(ddp):
                is_repeated = is_repeated or ddp.process_group.size() > 1
            self._exchanged[key] = state
        if is_repeated:
            self._needless = (self._needless or 0) + 1

    def end_step(self, weight: int) -> None:
        """`weight`: how many steps this one stands for."""
        if self._passes:
            self._steps[self._passes, self._needless] += weight
        self._passes, self._needless = 0, None
        self._exchanged.clear()

    def facts(self) -> dict[str, object]:
        if not self._steps:
            return {}
        passes, needless = max(self._steps, key=self._steps.__getitem__)
        # A fact cannot be withdrawn, only emptied.
        syncs = "" if needless is None else needless + 1
        return {
            "step.backward_passes": passes,
            "step.gradient_syncs": syncs,
            "step.compressed_gradients": ""
            if self._is_compressed is None
            else int(self._is_compressed),
        }
