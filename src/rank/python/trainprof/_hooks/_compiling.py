"""The compile phase, and why torch.compile compiles code again.

The reasons are those that dynamo works out anyway, whether or not it logs them.
"""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Iterator
from typing import Any

from trainprof import _notes
from trainprof._hooks._wrap import AnyFunction, as_phase_if, disguised, replace_present
from trainprof._model._model_facts import report_fact
from trainprof._phase import Phase
from trainprof._probe import native
from trainprof._secrets import without_secret_variables

_COMPILE = native.phase_number("compile")
_LONGEST_GUARD = 300

# By module, the functions that compile or time a kernel at its first launch, and at no other.
KERNEL_FUNCTIONS = {
    "triton.compiler": ("compile",),
    "triton.runtime.build": ("_build",),
    "triton.runtime.autotuner": ("Autotuner._bench",),
    "torch._inductor.runtime.triton_heuristics": (
        "CachingAutotuner.autotune_to_one_config",
        "CachingAutotuner.bench",
    ),
}


def _guard_in(reason: str) -> str:
    """A reason is like "0/1: GUARD  # where it came from", and may go on with a stack."""
    line = re.sub(r"^\S*\d+/\d+\S*: ", "", reason.strip().partition("\n")[0])
    guard = without_secret_variables(line.partition("  # ")[0].strip())
    return guard[:_LONGEST_GUARD].encode(errors="replace").decode().replace("\0", " ")


def _dynamic_setting(config: Any) -> int | None:
    """torch.compile's `dynamic`, from what it has patched into dynamo's config."""
    if not config.assume_static_by_default:
        return 1
    return None if config.automatic_dynamic_shapes else 0


class _Recompilations:
    """Dynamo compiles one frame at a time, under its lock."""

    def __init__(self) -> None:
        self.reasons: Any = None  # of the compilation under way, if that is not its code's first
        self._count = 0
        self._failures: collections.Counter[str] = collections.Counter()
        self._examples: dict[str, str] = {}

    def count_compilation(self) -> None:
        if self.reasons is not None:
            self._count += 1
        report_fact("compile.recompilations", self._count)
        if not self.reasons:
            return
        guard = _guard_in(self.reasons[0])  # that of the code that ran last
        kind = re.sub(r"\d+", "", guard)  # one guard fails with many sizes
        self._examples.setdefault(kind, guard)
        self._failures[kind] += 1
        report_fact("compile.failed_guard", self._examples[self._failures.most_common(1)[0][0]])


def hook_dynamo(convert_frame: Any) -> None:
    compile_frame, recompilations = convert_frame._compile, _Recompilations()

    def keeping_reasons(original: AnyFunction) -> AnyFunction:
        def find_reasons(*args: Any, **kwargs: Any) -> Any:
            recompilations.reasons = original(*args, **kwargs)
            return recompilations.reasons

        return disguised(find_reasons, original)

    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            result = native.call_in_phase(_COMPILE, compile_frame, args, kwargs)
            try:
                recompilations.count_compilation()
                report_fact("compile.dynamic", _dynamic_setting(convert_frame.config))
            except Exception as error:
                _notes.hook_failed("recompilations", error)
            return result
        finally:
            recompilations.reasons = None

    finder = "get_and_maybe_log_recompilation_reason"  # in the plural since PyTorch 2.7
    replace_present(keeping_reasons, convert_frame, (finder, finder + "s"))
    convert_frame._compile = disguised(hook, compile_frame)


def hook_lazy_backward(logging_utils: Any) -> None:
    """A graph's backward half is compiled in its first backward pass, inside this context."""
    original = logging_utils.track_graph_compiling

    def track(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with Phase("compile"), original(*args, **kwargs) as value:
            yield value

    logging_utils.track_graph_compiling = contextlib.contextmanager(disguised(track, original))


def hook_kernel_functions(module: Any) -> None:
    # A phase would begin step 1, and make a rank of a process that only compiles for one.
    replace_present(
        lambda original: as_phase_if(native.has_first_step_begun, _COMPILE, original),
        module,
        KERNEL_FUNCTIONS[module.__name__],
    )
