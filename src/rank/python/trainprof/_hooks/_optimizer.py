"""The optimizer phase, whose completed updates the probe turns into steps."""

from __future__ import annotations

from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import AnyFunction, disguised
from trainprof._probe import native

_OPTIMIZER = native.phase_number("optimizer")


def _describe(optimizer: Any) -> None:
    """A library may apply one optimizer to a part at a time. The first gradient tells the part."""
    try:
        groups = optimizer.param_groups
        for group in groups:
            for parameter in group["params"]:
                if parameter.is_leaf and parameter.grad is not None:  # any other would warn
                    native.describe_update(id(parameter), len(groups))
                    return
        native.describe_update(id(None), len(groups))
    except Exception:  # the job's own call is the one to complain of what is not an optimizer
        return


@_dynamo.never_compiled
def _on_traced_update(optimizer: object) -> None:
    # The update's time cannot be told from the rest of its graph's, so the phase is empty.
    native.call_in_phase(_OPTIMIZER, bool, (), {}, id(optimizer))


_traced_update = _dynamo.Tripwire(_on_traced_update)


def as_update(original: AnyFunction, position: int = 0, *, is_whole: bool = False) -> AnyFunction:
    """Wraps a function that applies the optimizer in its argument at `position`.

    Updates inside it are parts of this one, and it counts even if it skips them. `is_whole`: it is
    never called for only some of the parameters.
    """

    def hook(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[position] if len(args) > position else kwargs.get("optimizer")
        if not _dynamo.is_tracing():
            if not is_whole and native.is_outside_phases():
                _dynamo.call_uncompiled(_describe, optimizer)
            return native.call_in_phase(_OPTIMIZER, original, args, kwargs, id(optimizer))
        result = original(*args, **kwargs)
        _traced_update.value = optimizer
        return result

    return disguised(hook, original)


def count_no_steps_in(owner: object, name: str) -> None:
    """For a function that applies an optimizer only to have it allocate its state."""
    original = getattr(owner, name, None)
    if original is None:  # this version has no such function
        return

    def hook(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return original(*args, **kwargs)
        native.begin_graph()  # one that is never replayed
        try:
            return original(*args, **kwargs)
        finally:
            native.end_graph()

    setattr(owner, name, disguised(hook, original))


def hook_optimizers(torch: Any) -> None:
    # Each optimizer class gets its `step` from this when first instantiated. PyTorch's global
    # step hooks would not do: the second one is not called when a step raises.
    original = torch.optim.Optimizer.profile_hook_step

    def profile_hook_step(func: AnyFunction) -> AnyFunction:
        return as_update(original(func))

    torch.optim.Optimizer.profile_hook_step = staticmethod(disguised(profile_hook_step, original))


def hook_grad_scaler(torch: Any) -> None:
    # An iteration whose update is skipped for an overflow is a step all the same: the script
    # counts it, and merging it into the next would look like a stall.
    torch.amp.GradScaler.step = as_update(torch.amp.GradScaler.step, position=1)


def hook_checkpoint_loading(state_dict: Any) -> None:
    count_no_steps_in(state_dict, "_init_optim_state")
