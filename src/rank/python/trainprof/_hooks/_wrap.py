"""Wraps PyTorch's functions in a way that the job cannot notice.

They go on classes and modules, never on instances, where they would end up in pickles.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from trainprof import _dynamo, _notes
from trainprof._probe import native

AnyFunction = Callable[..., Any]

# A warning's `stacklevel` passes over frames whose file name holds "importlib" and "_bootstrap".
# Any other frame would shift the line that a warning names, and so the filters that apply to it.
_FILE_NAME = "<trainprof hook, invisible to warnings like importlib._bootstrap>"


def disguised(wrapper: AnyFunction, original: AnyFunction, folder: str = "") -> AnyFunction:
    """Gives `wrapper` the name and signature of `original`, and hides its frame.

    Dynamo treats it as it does the code in `folder`.
    """
    wrapper.__code__ = wrapper.__code__.replace(co_filename=os.path.join(folder, _FILE_NAME))
    # TorchScript knows some functions by their identity, and would try to compile any other.
    operators = getattr(sys.modules.get("torch.jit._builtins"), "_builtin_table", None)
    if operators and id(original) in operators:
        operators[id(wrapper)] = operators[id(original)]
    return functools.wraps(original)(_dynamo.never_compiled(wrapper))


def as_phase(phase: int, original: AnyFunction) -> AnyFunction:
    call_in_phase = native.call_in_phase

    def hook(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing():
            return original(*args, **kwargs)
        return call_in_phase(phase, original, args, kwargs)

    return disguised(hook, original)


def as_phase_if(condition: Callable[[], object], phase: int, original: AnyFunction) -> AnyFunction:
    def hook(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing() or not condition():
            return original(*args, **kwargs)
        return native.call_in_phase(phase, original, args, kwargs)

    return disguised(hook, original)


def count_as(phase: int, owner: object, name: str) -> None:
    """Makes calls of `owner.name` count as `phase`."""
    setattr(owner, name, as_phase(phase, getattr(owner, name)))


def replace_present(
    wrap: Callable[[AnyFunction], AnyFunction], module: object, paths: Iterable[str]
) -> None:
    """Wraps each "function" or "Class.method" of `module` that this version of it has."""
    for path in paths:
        class_name, _, name = path.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        if hasattr(owner, name):
            original = getattr(owner, name)
            hook = wrap(original)
            # Scripts call generate.__wrapped__ to get past a decorator, such as no_grad.
            vars(hook)["__wrapped__"] = getattr(original, "__wrapped__", original)
            is_static = isinstance(vars(owner).get(name), staticmethod)
            setattr(owner, name, staticmethod(hook) if is_static else hook)


def wrap_built_in(make: AnyFunction, owner: Any, name: str, style: int, call: str = "") -> None:
    """Replaces `owner.name`, if this PyTorch has it, by the built-in function that `make` gives."""
    original = getattr(owner, name, None)
    if original is None:
        return
    wrapper = make(original, name, call, style, original.__doc__)
    # How pybind11 makes a method of a built-in function; it takes no such method for an override.
    as_method = type(vars(sys.modules["torch.distributed"].ProcessGroup)["rank"])
    setattr(owner, name, as_method(wrapper) if isinstance(owner, type) else wrapper)


def call_after(callback: Callable[[], None], owner: object, name: str) -> None:
    """Calls `callback`, which must not raise, after each successful call of `owner.name`."""
    original = getattr(owner, name)
    _dynamo.never_compiled(callback)

    def hook(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not _dynamo.is_tracing():
            callback()
        return result

    setattr(owner, name, disguised(hook, original))


def call_before(callback: Callable[..., object], owner: object, name: str) -> None:
    """Calls `callback`, which must not raise, with the first argument, if any, of `owner.name`."""
    original = getattr(owner, name)

    def hook(*args: Any, **kwargs: Any) -> Any:
        if not _dynamo.is_tracing():
            _dynamo.call_uncompiled(callback, *args[:1])
        return original(*args, **kwargs)

    setattr(owner, name, disguised(hook, original))


def observe(what: str, observer: Callable[[Any, Any], None], owner: type, name: str) -> None:
    """Calls `observer(self, result)` after each call of a method. If it raises, `what` failed."""
    original = getattr(owner, name)

    def hook(self: object, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        if not _dynamo.is_tracing():
            try:
                _dynamo.call_uncompiled(observer, self, result)
            except Exception as error:
                _notes.hook_failed(what, error)
        return result

    setattr(owner, name, disguised(hook, original))
