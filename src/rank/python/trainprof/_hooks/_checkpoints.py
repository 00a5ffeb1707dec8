"""The checkpoint phase, and whether the job saves in the background."""

from __future__ import annotations

from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import AnyFunction, disguised, replace_present
from trainprof._loop._saves import background_saves
from trainprof._model._model_facts import report_fact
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


class _Saves:
    """One save in the background settles it: a job may still write small files itself."""

    def __init__(self) -> None:
        self.in_foreground = 0  # that are under way
        self._has_background = False

    def report(self, is_in_background: bool) -> None:
        self._has_background |= is_in_background
        report_fact("checkpoint.in_background", int(self._has_background))


_saves = _Saves()


def _as_checkpoint(original: AnyFunction) -> AnyFunction:
    is_async = getattr(original, "__name__", "") == "async_save"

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
            return native.call_in_phase(_CHECKPOINT, original, args, kwargs)
        finally:
            _saves.in_foreground -= 1
            goes_on = is_async or kwargs.get("async_sharded_save") is True  # Megatron's
            _dynamo.call_uncompiled(_saves.report, goes_on)

    return disguised(hook, original)


def hook_torch_save(torch: Any) -> None:
    torch.save = torch.serialization.save = _as_checkpoint(torch.serialization.save)


def hook_saving_functions(module: Any) -> None:
    replace_present(_as_checkpoint, module, SAVING_FUNCTIONS[module.__name__])
