"""Measures the inputs of a model that takes no tokens, to tell more work from a slow GPU."""

from __future__ import annotations

import itertools
from typing import Any

from trainprof._model._model_facts import report_fact

_MOST_ITEMS = 64  # of a list or dict, whose other items are taken to be like these
_EARLY_PASSES = 16


class InputSizes:
    def __init__(self, torch: Any) -> None:
        self._tensor = torch.Tensor
        self._unmoded = torch._C.DisableTorchFunction
        self._passes = self._quiet_until = 0
        self._elements = 0.0

    def count(self, args: Any, kwargs: Any) -> None:
        """Counts one call of the model, whose first argument is the model itself."""
        with self._unmoded():
            self._elements += self._size(args, 3) + (self._size(kwargs, 3) if kwargs else 0)
        self._passes += 1
        if self._passes == _EARLY_PASSES and self._elements:
            report_fact("inputs.early_elements", round(self._elements / self._passes))
        if self._passes > self._quiet_until and self._elements:
            # Ever more seldom, since the run keeps each new value.
            self._quiet_until = self._passes + self._passes // 8
            report_fact("inputs.mean_elements", round(self._elements / self._passes))

    def _size(self, items: Any, depth: int) -> float:
        # By the base types' methods, so that no code of the job's runs.
        if isinstance(items, dict):
            count, values = dict.__len__(items), iter(dict.values(items))
        else:
            base: Any = list if isinstance(items, list) else tuple
            count, values = base.__len__(items), base.__iter__(items)
        size = 0.0
        for value in itertools.islice(values, _MOST_ITEMS):
            kind = type(value)
            if issubclass(kind, self._tensor):
                elements = self._tensor.numel(value)
                size += elements if type(elements) is int else 0  # a tracer's is a symbol
            elif depth > 1 and issubclass(kind, (tuple, list, dict)):
                size += self._size(value, depth - 1)
        return size * max(1.0, count / _MOST_ITEMS)
