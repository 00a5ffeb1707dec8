"""Finds the parallel layout, the model's size and each step's tokens in the running job.

A module is inspected before its first forward pass, while its weights are as the script left them,
and is reported once a backward pass shows that it is trained. Later passes only read shapes.
"""

from __future__ import annotations

from typing import Any

from trainprof import _notes
from trainprof._dynamo import call_uncompiled, never_compiled
from trainprof._hooks import _backward
from trainprof._model._input_sizes import InputSizes
from trainprof._model._inspected import Model
from trainprof._model._model_facts import report_models
from trainprof._model._tokens import TokenCounter
from trainprof._probe import native

_MOST_MODELS = 1000  # a script may make one in every step


class _Watch:
    def __init__(self, torch: Any) -> None:
        self._is_grad_enabled = torch.is_grad_enabled
        self._backward_id = torch._C._current_graph_task_id
        self._jit_trace = torch._C._get_tracing_state
        self._is_exporting = torch.compiler.is_compiling
        self._tokens = TokenCounter(torch)
        self._inputs = InputSizes(torch)
        self._models: dict[int, Model] = {}
        self._model_count = 0
        self._unreported: dict[Model, bool] = {}  # whether its last pass was in training mode
        self._has_news = True
        self.wants_backward = True  # false in the steady steps of a model that takes no tokens
        # Of the pass that is under way.
        self._model: Model | None = None
        self._watched: tuple[int, ...] = ()

    def before_module(self, args: Any, kwargs: Any, is_inner: bool) -> tuple[int, ...]:
        module = args[0]
        if is_inner and self._model is not None:
            self._model.before_inner_call(args, kwargs)
        if not self._is_grad_enabled():
            return self._watched if is_inner else ()
        model = self._model if is_inner else self._begin_pass(module)
        if model is None:
            return ()
        if not is_inner and not model.token_inputs:
            self._inputs.count(args, kwargs)
        if not model.is_trained:
            model.look_for_autocast()
        token_input = model.token_inputs.get(id(module)) if id(module) in self._watched else None
        if token_input is not None:
            self.wants_backward = True
            if self._tokens.count(model, token_input, args, kwargs):
                self._watched = model.watched_after[id(module)]
        return self._watched

    def _begin_pass(self, module: Any) -> Model | None:
        if self._backward_id() != -1:
            last = self._model
            if last is not None and not last.recomputes and id(module) in last.module_ids:
                last.recomputes = self._has_news = self.wants_backward = True
            return None
        if self._jit_trace() or self._is_exporting():  # a tracer's pass is not the job's
            return None
        model = self._models.get(id(module))
        if model is None or model.reference() is not module:
            model = self._inspect(module, passes=0)
        elif model.may_change and model.passes & (model.passes - 1) == 0:
            model = self._inspect(module, model.passes)
        if model is None:
            return None
        model.passes += 1
        if model.is_frozen:
            return None
        if model.token_inputs:
            self._tokens.begin_pass()
            if self._unreported:  # as with tokens, a pass in evaluation mode was only that
                self._unreported = {
                    m: mode for m, mode in self._unreported.items() if mode or not m.token_inputs
                }
        if not model.is_trained:
            self._unreported[model] = module.training
            self.wants_backward = True
        self._model, self._watched = model, model.watched
        return model

    def _inspect(self, module: Any, passes: int) -> Model | None:
        if vars(module).get("_is_replica") or next(module.parameters(), None) is None:
            return None
        if self._model_count == _MOST_MODELS:
            _notes.warn(f"Only the first {_MOST_MODELS} models count for parameters and tokens.")
            return None
        self._model_count += 1
        self._models = {key: old for key, old in self._models.items() if old.is_alive()}
        model = self._models[id(module)] = Model(module, passes)
        return model

    def before_backward(self) -> None:
        self.wants_backward = False
        if self._unreported or self._has_news:
            self._report()
        self._tokens.before_backward()

    def _report(self) -> None:
        new = [model for model in self._unreported if model.is_alive() or model is self._model]
        self._unreported, self._has_news = {}, False
        old = [model for model in self._models.values() if model.is_trained and model.is_alive()]
        for model in new:
            model.set_trained()
        report_models(old + new)


def hook_job_facts(torch: Any) -> None:
    watch, backward_id = _Watch(torch), torch._C._current_graph_task_id

    def turn_off(error: Exception) -> None:
        native.watch_forward(None)
        _backward.call_before_backward(None)
        _notes.hook_failed("the model's size and tokens", error)

    @never_compiled
    def before_module(args: Any, kwargs: Any, is_inner: bool) -> tuple[int, ...]:
        try:
            module = args[0]
            # Losses and transforms have no weights.
            if not (is_inner or module._modules or module._parameters) and backward_id() == -1:
                return ()
            return call_uncompiled(watch.before_module, args, kwargs, is_inner)
        except Exception as error:
            call_uncompiled(turn_off, error)
            return ()

    @never_compiled
    def before_backward() -> None:
        try:
            if watch.wants_backward:
                call_uncompiled(watch.before_backward)
        except Exception as error:
            call_uncompiled(turn_off, error)

    native.watch_forward(before_module)
    _backward.call_before_backward(before_backward)
