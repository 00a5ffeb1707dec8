"""The part of backward in which DDP waits for the other ranks' gradients.

DDP's reducer waits in C++, in a callback that the autograd engine runs when the graph is done.
Callbacks run in the order in which they were queued, so one queued at the root of the graph comes
before the reducer's, and one queued by that callback comes after it. Callbacks that other Python
code queues, such as FSDP's, may lie in between: they are work, and interrupt the wait.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from trainprof import _dynamo, _notes
from trainprof._dynamo import never_compiled
from trainprof._hooks._backward import call_around_backward
from trainprof._hooks._wrap import call_after
from trainprof._probe import native

_BACKWARD = native.phase_number("backward")


class _ReducerWait:
    def __init__(self, torch: Any) -> None:
        self._has_failed = False
        self._variable = torch.autograd.Variable
        self._engine = self._variable._execution_engine
        queue_callback = self._engine.queue_callback

        @never_compiled
        def queue_work(_: object, callback: Callable[[], None]) -> None:
            queue_callback(functools.partial(native.call_in_phase, _BACKWARD, callback, (), {}))

        # The engine is a C type, whose methods cannot be replaced; its instances hold no state.
        self._watched_engine = type(
            "Engine", (type(self._engine),), {"queue_callback": queue_work}
        )()

    def enable(self) -> None:
        # Nested passes too: under reentrant checkpointing the last gradient may arrive in one.
        _dynamo.call_uncompiled(call_around_backward, None if self._has_failed else self)

    @never_compiled
    def arm(self, roots: Any) -> Any:
        """Prepares one backward pass, and returns what `disarm` needs, or None."""
        try:
            # Compiled autograd would trace the hook into its graph.
            compiled = sys.modules.get("torch._dynamo.compiled_autograd")
            if compiled is not None and compiled.compiled_autograd_enabled:
                return None
            for root in roots:
                node = getattr(root, "grad_fn", None)
                if node is not None:
                    armed = node.register_prehook(self._at_root), self._variable._execution_engine
                    self._variable._execution_engine = self._watched_engine
                    return armed
        except Exception as error:
            self._fail(error)
        return None

    @never_compiled
    def disarm(self, armed: Any) -> None:
        handle, self._variable._execution_engine = armed
        handle.remove()

    @never_compiled
    def _at_root(self, _gradients: object) -> None:
        try:
            self._engine.queue_callback(self._after_graph)
        except Exception as error:
            self._fail(error)

    @never_compiled
    def _after_graph(self) -> None:
        try:
            self._engine.queue_callback(native.end_wait)
        except Exception as error:
            self._fail(error)
        native.begin_wait()

    def _fail(self, error: Exception) -> None:
        self._has_failed = True
        call_around_backward(None)
        _notes.hook_failed("DDP's waiting", error)


def hook_reducer_wait(torch: Any) -> None:
    wait = _ReducerWait(torch)
    call_after(wait.enable, torch.nn.parallel.DistributedDataParallel, "_ddp_init_helper")
