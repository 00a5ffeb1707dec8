"""Inspects a model once, before its first forward pass, and tells the run what it found.

Each kind of fact stands alone: one that cannot be had from this job is left out.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from trainprof import _model_config, _precision, _process
from trainprof._frozen_parts import FrozenParts, Without
from trainprof._layout import live_layout
from trainprof._parameters import Count, count_parameters
from trainprof._probe import native
from trainprof._rank_layout import RankLayout
from trainprof._token_inputs import find_token_inputs
from trainprof._wrappers import is_a

T = TypeVar("T")

_LAYOUT, _SIZE, _PRECISION = "the parallel layout", "the model's size", "the model's precision"
_FROZEN = "the model's frozen parts"
_EVERY_MODULE = 0  # as the first id for native.watch_forward
_told: dict[str, str] = {}


def _attempt(what: str, function: Callable[..., T], *args: Any) -> T | None:
    if _process.has_failed(what):
        return None
    try:
        # Neither a tensor subclass nor a mode, such as a default device, is to take part.
        with sys.modules["torch"]._C.DisableTorchFunction():
            return function(*args)
    except Exception as error:
        _process.hook_failed(what, error)
        return None


def tell(key: str, value: object) -> None:
    text = str(value)
    if value is not None and _told.get(key) != text:
        _told[key] = text
        native.fact(key, text)


def _inner_layout(model: Any) -> RankLayout | None:
    """Also where the model with the groups is a part of another, such as a LightningModule."""
    owners = (m for m in model.modules() if vars(m).get("pg_collection") is not None)
    return live_layout(next(owners, model))


def _product_module(model: Any) -> int:
    """The id of a module deep inside, by whose call any autocast is on."""
    linear = [module for module in model.modules() if is_a(module, "Linear", "Conv1D", "_ConvNd")]
    return id(linear[len(linear) // 2] if linear else model)


class Lengths:
    """Of a model's input sequences, each weighted by its tokens as attention's cost is."""

    def __init__(self) -> None:
        self.passes = self.tokens = self.quiet_until = 0
        self.weighted_sum = 0.0


class Model:
    """A module that the script calls itself. It is not kept alive."""

    def __init__(self, module: Any, passes: int) -> None:
        parameters = list(module.parameters())
        self.reference = weakref.ref(module)
        self.is_frozen = not any(parameter.requires_grad for parameter in parameters)
        is_lazy = any(is_a(parameter, "UninitializedParameter") for parameter in parameters)
        self.may_change = self.is_frozen or is_lazy
        self.passes = passes
        self.is_trained = False
        self.module_ids = frozenset(map(id, module.modules()))
        self.lengths = Lengths()
        self.device_type = parameters[0].device.type if parameters else "cpu"
        self.layout = _attempt(_LAYOUT, _inner_layout, module)
        sizes = self.layout.sizes if self.layout else {}
        self.counts = _attempt(_SIZE, count_parameters, module, sizes)
        self.precision = _attempt(_PRECISION, _precision.declared_precision, module)
        self.attention = _attempt("attention's shape", _model_config.attention_shape, module)
        self.recomputes = _attempt("recomputation", _model_config.recomputes, module)
        self.token_inputs = _attempt("counting tokens", find_token_inputs, module) or {}
        self._has_autocast = False
        self._frozen = None if self.is_frozen else _attempt(_FROZEN, FrozenParts, module)
        self._watch(_EVERY_MODULE if self._frozen else _product_module(module))

    def _watch(self, *others: int) -> None:
        """Sets the inner modules to watch: at first, and once each token input has been counted."""
        self.watched = (*others, *self.token_inputs)
        self.watched_after = {
            key: (*others, *(other for other in self.token_inputs if other not in counted.inner))
            for key, counted in self.token_inputs.items()
        }

    def is_alive(self) -> bool:
        return self.reference() is not None

    def set_trained(self) -> None:
        self.is_trained = True
        self._watch()
        if self._frozen:
            _attempt(_FROZEN, self._leave_out, *self._frozen.idle())
        self._frozen = None

    def before_inner_call(self, args: Any, kwargs: Any) -> None:
        if self._frozen:
            _attempt(_FROZEN, self._frozen.before_call, args, kwargs)

    def _leave_out(self, module_ids: set[int], weights: set[object]) -> None:
        if not module_ids:
            return
        self.may_change = True  # they may be unfrozen, or come into use
        if self.counts is not None:
            self.counts = {key: each for key, each in self.counts.items() if key not in weights}
        if (module := self.reference()) is not None:
            rest = Without(module, module_ids)
            self.attention = _attempt("attention's shape", _model_config.attention_shape, rest)
            if not self._has_autocast:
                self.precision = _attempt(_PRECISION, _precision.declared_precision, rest)

    def look_for_autocast(self) -> None:
        if self.precision != "fp8":
            found = _attempt(_PRECISION, _precision.autocast_precision, self.device_type)
            self.precision = found or self.precision
            self._has_autocast |= found is not None

    def size(self) -> int:
        return sum(count.whole for count in (self.counts or {}).values())


def _words(values: Mapping[str, int]) -> str:
    return " ".join(f"{axis}={value}" for axis, value in values.items())


def _tell_versions() -> None:
    torch = sys.modules["torch"]
    tell("python.version", ".".join(map(str, sys.version_info[:3])))
    tell("torch.version", torch.__version__)
    tell("cuda.version", torch.version.cuda)


def tell_models(models: Sequence[Model]) -> None:
    """Tells of the modules that together are what this rank trains."""
    _attempt("the versions", _tell_versions)
    largest = max(models, key=Model.size, default=None)
    layout = (largest and largest.layout) or _attempt(_LAYOUT, live_layout)
    if layout is not None:
        tell("layout", _words(layout.sizes))
        tell("layout.coordinates", _words(layout.coordinates))
        tell("layout.source", layout.source)
    if largest is None:
        return
    tell("model.dtype", largest.precision)
    tell("model.remat", int(any(model.recomputes for model in models)))
    counts: dict[object, Count] = {}
    for model in models:
        counts.update(model.counts or {})
    whole = sum(count.whole for count in counts.values())
    active = round(sum(count.active for count in counts.values()))
    # Without the layout, a shard could pass for the whole.
    if whole and not _process.has_failed(_SIZE) and not _process.has_failed(_LAYOUT):
        is_stage = layout is not None and layout.sizes.get("pp", 1) > 1
        tell("model.stage_params" if is_stage else "model.params", whole)
        if active != whole or "model.active_params" in _told:
            tell("model.active_params", active)
