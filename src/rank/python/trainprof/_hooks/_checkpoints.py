"""The checkpoint phase, and whether the job saves in the background."""

from __future__ import annotations

import threading
from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import AnyFunction, disguised, replace_present
from trainprof._loop._saves import background_saves
from trainprof._model._model_facts import report_fact
from trainprof._phase import note_marked_save
from trainprof._probe import native

_CHECKPOINT = native.phase_number("checkpoint")

# By module, the functions that save.
SAVING_FUNCTIONS = {
    "torch.distributed.checkpoint.state_dict_saver": ("save", "save_state_dict", "async_save"),
    "safetensors.torch": ("save", "save_file", "save_model"),
    "transformers.modeling_utils": ("PreTrainedModel.save_pretrained",),
    "transformers.trainer": ("Trainer._save_checkpoint", "Trainer.save_model"),
    "accelerate.accelerator": (
        "Accelerator.save",
        "Accelerator.save_model",
        "Accelerator.save_state",
    ),
    "lightning.pytorch.trainer.trainer": ("Trainer.save_checkpoint",),
    "pytorch_lightning.trainer.trainer": ("Trainer.save_checkpoint",),
    "lightning.fabric.fabric": ("Fabric.save",),
    "lightning_fabric.fabric": ("Fabric.save",),
    "deepspeed.runtime.engine": (
        "DeepSpeedEngine.save_checkpoint",
        "DeepSpeedEngine.save_16bit_model",
    ),
    "megatron.core.dist_checkpointing.serialization": ("save",),
    "megatron.training.checkpointing": ("save_checkpoint",),
}
# By module, the functions that gather a sharded state.
GATHERING_FUNCTIONS = {
    "torch.distributed.checkpoint.state_dict": (
        "get_state_dict",
        "get_model_state_dict",
        "get_optimizer_state_dict",
    ),
    "torch.distributed.fsdp.fully_sharded_data_parallel": (
        "FullyShardedDataParallel._optim_state_dict_impl",
    ),
    "torch.distributed.optim.zero_redundancy_optimizer": (
        "ZeroRedundancyOptimizer.consolidate_state_dict",
    ),
    "accelerate.accelerator": ("Accelerator.get_state_dict",),
    "deepspeed.runtime.engine": ("DeepSpeedEngine._zero3_consolidated_16bit_state_dict",),
}


class _Saves:
    """One save in the background settles it: a job may still write small files itself."""

    def __init__(self) -> None:
        self.in_foreground = 0  # that are under way
        self._has_background = False
        self._saved_in = 0  # the step of the latest save
        self._gathered_in = 1  # so that gathering after every update does not count the first time
        self._is_for_save = True

    def report(self, is_in_background: bool) -> None:
        self._saved_in = native.current_step()
        self._has_background |= is_in_background
        report_fact("checkpoint.in_background", int(self._has_background))

    def is_gathering_for_save(self) -> bool:
        """Not if it comes in step after step with no save, as for an average of the weights."""
        step = native.current_step()
        if step != self._gathered_in:
            self._is_for_save = step != self._gathered_in + 1 or self._saved_in >= self._gathered_in
            self._gathered_in = step
        return self._is_for_save


_saves = _Saves()


def _as_checkpoint_if(condition: AnyFunction, original: AnyFunction) -> AnyFunction:
    """For work before or after a save. `condition` is given the call's arguments."""

    def hook(*args: Any, **kwargs: Any) -> Any:
        if (
            _dynamo.is_tracing()
            or not (native.is_training() and native.is_training_thread())
            or not _dynamo.call_uncompiled(condition, args, kwargs)
        ):
            return original(*args, **kwargs)
        return native.call_in_phase(_CHECKPOINT, original, args, kwargs)

    return disguised(hook, original)


def _count_waits_for(response: Any) -> None:
    """`response` is a Future, or has one for the staging and one for the upload."""
    parts = (getattr(response, name, None) for name in ("staging_completion", "upload_completion"))
    for future in (response, *parts):
        # Where result() and exception() block.
        condition = getattr(future, "_condition", None)
        if isinstance(condition, threading.Condition):
            vars(condition)["wait"] = _as_checkpoint_if(lambda *_: True, condition.wait)


def _as_checkpoint(original: AnyFunction) -> AnyFunction:
    is_async = getattr(original, "__name__", "") == "async_save"
    is_torch_save = getattr(original, "__module__", "") == "torch.serialization"

    def hook(*args: Any, **kwargs: Any) -> Any:
        # What a job that does not train saves is its results. A tensor pickles itself by a call of
        # torch.save in the old format, to memory.
        if (
            _dynamo.is_tracing()
            or not native.is_training()
            or (
                kwargs.get("_use_new_zipfile_serialization") is False
                and type(args[-1] if args else None).__name__ == "BytesIO"
            )
        ):
            return original(*args, **kwargs)
        if not native.is_training_thread():
            _dynamo.call_uncompiled(background_saves.begin)
            if not is_torch_save:
                note_marked_save()
            try:
                result = original(*args, **kwargs)
            finally:
                _dynamo.call_uncompiled(background_saves.end)
            if _saves.in_foreground == 0:  # or else this is a writer for which that save waits
                _dynamo.call_uncompiled(_saves.report, True)
            return result
        _dynamo.call_uncompiled(background_saves.note_next)
        _saves.in_foreground += 1
        try:
            result = native.call_in_phase(_CHECKPOINT, original, args, kwargs)
            if is_async:
                _dynamo.call_uncompiled(_count_waits_for, result)
            return result
        finally:
            _saves.in_foreground -= 1
            goes_on = is_async or kwargs.get("async_sharded_save") is True  # Megatron's
            _dynamo.call_uncompiled(_saves.report, goes_on)
            if not is_torch_save:
                note_marked_save()

    return disguised(hook, original)


def hook_torch_save(torch: Any) -> None:
    torch.save = torch.serialization.save = _as_checkpoint(torch.serialization.save)


def hook_saving_functions(module: Any) -> None:
    replace_present(_as_checkpoint, module, SAVING_FUNCTIONS[module.__name__])


def _as_gathering(original: AnyFunction) -> AnyFunction:
    return _as_checkpoint_if(lambda *_: _saves.is_gathering_for_save(), original)


def hook_gathering_functions(module: Any) -> None:
    replace_present(_as_gathering, module, GATHERING_FUNCTIONS[module.__name__])


def hook_fsdp_state(module: Any) -> None:
    """FSDP gathers in the state_dict() that it inherits, which for other modules is no save."""
    sharded = module.FullyShardedDataParallel

    def inherited(self: object, *args: Any, **kwargs: Any) -> Any:
        return super(sharded, self).state_dict(*args, **kwargs)

    if "state_dict" not in vars(sharded):
        sharded.state_dict = disguised(inherited, sharded.state_dict)
    replace_present(_as_gathering, module, ("FullyShardedDataParallel.state_dict",))


def hook_megatron_waiting(async_utils: Any) -> None:
    def is_blocking(args: Any, kwargs: Any) -> bool:  # it also polls, in every step
        return (args[0] if args else kwargs.get("blocking")) is True

    replace_present(
        lambda original: _as_checkpoint_if(is_blocking, original),
        async_utils,
        ("maybe_finalize_async_save",),
    )
