"""The optimizer phase, whose completed updates the probe turns into steps."""

from __future__ import annotations

from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import AnyFunction, disguised
from trainprof._probe import OPTIMIZER, native


@_dynamo.never_compiled
def _on_traced_update(optimizer: object) -> None:
    # The update's time cannot be told from the rest of its graph's, so the phase is empty.
    native.call_in_phase(OPTIMIZER, bool, (), {}, id(optimizer))


_traced_update = _dynamo.Tripwire(_on_traced_update)


def _as_update(original: AnyFunction, position: int) -> AnyFunction:
    """Wraps a function that applies the optimizer in its argument at `position`."""

    def hook(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[position] if len(args) > position else kwargs.get("optimizer")
        if not _dynamo.is_tracing():
            return native.call_in_phase(OPTIMIZER, original, args, kwargs, id(optimizer))
        result = original(*args, **kwargs)
        _traced_update.value = optimizer
        return result

    return disguised(hook, original)


def hook_optimizers(torch: Any) -> None:
    # Each optimizer class gets its `step` from this when first instantiated. PyTorch's global
    # step hooks would not do: the second one is not called when a step raises.
    original = torch.optim.Optimizer.profile_hook_step

    def profile_hook_step(func: AnyFunction) -> AnyFunction:
        return _as_update(original(func), position=0)

    torch.optim.Optimizer.profile_hook_step = staticmethod(disguised(profile_hook_step, original))


def hook_grad_scaler(torch: Any) -> None:
    # An iteration whose update is skipped for an overflow is a step all the same: the script
    # counts it, and merging it into the next would look like a stall.
    torch.amp.GradScaler.step = _as_update(torch.amp.GradScaler.step, position=1)
