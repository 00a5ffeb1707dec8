"""The eval and generate phases. batch_watch.cpp finds the validation that no framework encloses."""

from __future__ import annotations

import dis
import functools
import os
from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import (
    AnyFunction,
    as_phase,
    as_phase_if,
    call_after,
    disguised,
    replace_present,
)
from trainprof._probe import native

_EVAL = native.phase_number("eval")
_GENERATE = native.phase_number("generate")

# By module, the functions that are one whole evaluation.
EVALUATING_FUNCTIONS = {
    "transformers.trainer": ("Trainer.evaluate", "Trainer.predict"),
    "lightning.pytorch.loops.evaluation_loop": ("_EvaluationLoop.run",),
    "pytorch_lightning.loops.evaluation_loop": ("_EvaluationLoop.run",),
    "megatron.training.training": ("evaluate", "evaluate_and_print_results"),
    "deepspeed.runtime.pipe.engine": ("PipelineEngine.eval_batch",),
}
GENERATING_FUNCTIONS = {
    "transformers.generation.utils": ("GenerationMixin.generate",),
    "transformers.generation.continuous_batching.continuous_api": (
        "ContinuousMixin.generate_batch",
    ),
}


def _any_weights(module: Any) -> bool:
    # Not by modules() or parameters(), which the job may have overridden.
    modules, seen = [module], {id(module)}
    try:
        for each in modules:
            if each._parameters:
                return True
            for child in each._modules.values():
                if child is not None and id(child) not in seen:
                    seen.add(id(child))
                    modules.append(child)
    except Exception:  # the job's own call is the one to complain of a broken module
        pass
    return False


@_dynamo.never_compiled
def _has_weights(module: object) -> bool:
    return _dynamo.call_uncompiled(_any_weights, module)


def _train_in_one_frame(original: AnyFunction) -> AnyFunction | None:
    """Module.train calls itself for every layer, so its hook does that function's work itself.

    None unless the original is the one that is known here.
    """
    note_train, note_eval = native.note_train, native.note_eval

    def train(self: Any, mode: Any = True) -> Any:
        if not isinstance(mode, bool):
            return original(self, mode)
        if not _dynamo.is_tracing():
            note_train() if mode else note_eval(self)
        self.training = mode
        for layer in self.children():
            layer.train(mode)
        return self

    code = getattr(original, "__code__", None)
    names = ("isinstance", "bool", "ValueError", "training", "children", "train")
    if code is None or code.co_names != names:
        return None
    # Tracebacks, warnings and dynamo see the original's file, and its numbers for the last lines.
    lines = [max(n or 0 for _, n in dis.findlinestarts(each)) for each in (code, train.__code__)]
    train.__code__ = train.__code__.replace(
        co_filename=code.co_filename,
        co_firstlineno=train.__code__.co_firstlineno + lines[0] - lines[1],
    )
    return functools.wraps(original)(_dynamo.never_compiled(train))


def hook_batches(torch: Any) -> None:
    # eval() is a call of train(False).
    original = torch.nn.Module.train

    def hook(self: object, mode: Any = True) -> Any:
        if isinstance(mode, bool) and not _dynamo.is_tracing():
            native.note_train() if mode else native.note_eval(self)
        return original(self, mode)

    call_after(lambda: native.note_optimizer(), torch.optim.Optimizer, "_patch_step_function")
    # Only as one of PyTorch's own functions can it be given to torch.compile itself.
    folder = os.path.dirname(torch.nn.modules.__file__)
    torch.nn.Module.train = _train_in_one_frame(original) or disguised(hook, original, folder)
    native.watch_batches(torch.is_grad_enabled, _has_weights, torch.Tensor)


def hook_evaluating_functions(module: Any) -> None:
    # In a job that does not train, these batches are the steps.
    replace_present(
        lambda original: as_phase_if(native.is_training, _EVAL, original),
        module,
        EVALUATING_FUNCTIONS[module.__name__],
    )


def hook_generating_functions(module: Any) -> None:
    replace_present(
        lambda original: as_phase(_GENERATE, original),
        module,
        GENERATING_FUNCTIONS[module.__name__],
    )
