"""Reports the facts of the training loop. loop_watch.cpp times its loaders.

Looking at the rest costs time, and each value that a fact has had takes up one of the rank's names.
So a step is sampled, and the facts reported, only when the number of steps has grown by a quarter.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from trainprof import _dynamo, _notes, _process
from trainprof._hooks import _graphs
from trainprof._hooks._start_up import loaded_state
from trainprof._hooks._wrap import disguised, observe
from trainprof._loop._gradients import Gradients, note_ddp
from trainprof._loop._host import Host
from trainprof._probe import native

LOOP = "the training loop's set-up"
_SAMPLING = 4  # after n steps, the next sample is n / 4 steps away
_NEVER = 1 << 63
_BACKWARD, _OPTIMIZER = native.phase_number("backward"), native.phase_number("optimizer")


def _is_fused(optimizer: Any) -> bool:
    """As PyTorch's with fused=True, and those of Apex, DeepSpeed and Transformer Engine."""
    return "Fused" in type(optimizer).__name__ or all(
        group.get("fused") for group in optimizer.param_groups
    )


class _Loop:
    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._gradients, self._host = Gradients(), Host()
        self._is_fused: bool | None = None  # any of its optimizers
        self._reported: dict[str, str] = {}
        self._first_step = 0
        self._step: int | None = None  # the latest to be seen
        self._next_sample = 0
        self._weight = 0  # how many steps that one stands for; 0 unless it is a sample
        self.has_failed = False

    def before_call(self, phase: int, args: Any, kwargs: Any) -> int:
        """Returns the next step that is of interest."""
        step = native.current_step()
        if step != self._step:
            self._begin_step(step)
        if not self._weight:
            return self._next_sample
        # Neither autograd.grad(), nor the inner passes of reentrant checkpointing.
        if phase == _BACKWARD and kwargs.get("accumulate_grad"):
            if self._torch._C._current_graph_task_id() == -1:
                self._gradients.note_backward()
        elif phase == _OPTIMIZER and args and isinstance(args[0], self._torch.optim.Optimizer):
            self._is_fused = self._is_fused or _is_fused(args[0])
        return step

    def before_exit(self) -> None:
        # A process that has only imported PyTorch would become a rank by reporting.
        if self._step is not None and not self.has_failed:
            if native.current_step() > self._step:
                self._begin_step(native.current_step())
            self._report()

    def _begin_step(self, step: int) -> None:
        self._gradients.end_step(self._weight)
        if self._step is None:
            self._first_step = step
        else:
            self._host.end_step()
        if self._weight or self._step is None:
            self._report()
        self._step, self._weight = step, 0
        if step >= self._next_sample:
            self._weight = 1 + max(0, step - self._first_step) // _SAMPLING
            self._next_sample = step + self._weight

    def _facts(self) -> Iterator[tuple[str, object]]:
        for prefix, for_evaluation in (("loader", False), ("eval_loader", True)):
            for name, value in native.loader_facts(for_evaluation).items():
                yield f"{prefix}.{name}", f"{value:.3f}" if isinstance(value, float) else value
        for source in (self._gradients, self._host, loaded_state):
            yield from source.facts().items()
        if self._is_fused is not None:
            yield "optimizer.fused", int(self._is_fused)
        if _graphs.has_graphs():
            yield "cuda.graphs", 1

    def _report(self) -> None:
        for key, value in self._facts():
            if self._reported.get(key, "") != str(value):
                self._reported[key] = str(value)
                native.fact(key, str(value))


_loop: _Loop


@_dynamo.never_compiled
def _guarded(method: Any, *args: object) -> Any:
    try:
        return _dynamo.call_uncompiled(method, *args)
    except Exception as error:
        _loop.has_failed = True
        _dynamo.call_uncompiled(_notes.hook_failed, LOOP, error)
        return _NEVER


@_dynamo.never_compiled
def _before_call(phase: int, args: Any, kwargs: Any) -> Any:
    return _guarded(_loop.before_call, phase, args, kwargs)


def _begin_anew() -> None:
    global _loop
    _loop = _Loop()
    native.watch_loop(_before_call)


def _hook_dropped_iterators(iterator_class: Any) -> None:
    """Ending the workers of an iterator that has not run out is data loading too."""
    original = iterator_class.__del__
    # Globals may be gone by the time that it is called.
    end_workers, is_finalizing = native.end_workers, sys.is_finalizing

    def hook(self: object) -> Any:
        if is_finalizing() or self.__dict__.get("_shutdown", True):
            return original(self)
        return end_workers(original, self)

    iterator_class.__del__ = disguised(hook, original)


def hook_loop(torch: Any) -> None:
    _begin_anew()
    os.register_at_fork(after_in_child=_begin_anew)
    _process.at_exit(lambda: _guarded(_loop.before_exit))
    _hook_dropped_iterators(torch.utils.data.dataloader._MultiProcessingDataLoaderIter)
    observe(LOOP, note_ddp, torch.nn.parallel.DistributedDataParallel, "_ddp_init_helper")
