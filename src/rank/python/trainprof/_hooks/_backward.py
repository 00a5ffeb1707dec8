"""The backward phase."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import AnyFunction, disguised
from trainprof._probe import native

_BACKWARD = native.phase_number("backward")

_before_backward: Callable[[], None] | None = None
_around_backward: Any = None


def call_before_backward(callback: Callable[[], None] | None) -> None:
    """Has `callback`, which must not raise, called before each backward pass."""
    global _before_backward
    _before_backward = callback


def call_around_backward(watch: Any) -> None:
    """Has `watch.arm(roots)` called before each pass that accumulates gradients, nested ones too.

    Unless it returns None, `watch.disarm` is given its result after the pass. Neither may raise.
    """
    global _around_backward
    _around_backward = watch


def _as_backward(original: AnyFunction) -> AnyFunction:
    def hook(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return original(*args, **kwargs)
        if _before_backward is not None:
            _before_backward()
        watch = _around_backward
        armed = watch and kwargs.get("accumulate_grad") and args and watch.arm(args[0])
        try:
            return native.call_in_phase(_BACKWARD, original, args, kwargs)
        finally:
            if armed:
                watch.disarm(armed)

    return disguised(hook, original)


def hook_megatron_backward(schedules: Any) -> None:
    # A pipeline stage that has freed its output calls the autograd engine itself.
    schedules.custom_backward = _as_backward(schedules.custom_backward)


def hook_backward(torch: Any) -> None:
    # Tensor.backward, autograd.backward and autograd.grad all end here, however they were imported.
    # PyTorch restores the first name from the second after patches of its own.
    hook = _as_backward(torch.autograd._engine_run_backward)
    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = hook
