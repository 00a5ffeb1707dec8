"""CUDA graphs: the captured steps and tokens are counted at each replay, not at capture."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from trainprof import _dynamo
from trainprof._hooks._wrap import call_before, disguised, observe
from trainprof._probe import native

GRAPHS = "CUDA graphs"

# By the ids of graphs.
_collectives_before: dict[int, int] = {}  # of those that are being captured
_contents: dict[int, bytes] = {}


def _begin(graph: object, _result: object) -> None:
    if id(graph) not in _contents:
        forget = functools.partial(_dynamo.call_uncompiled, _forget, id(graph))
        weakref.finalize(graph, forget).atexit = False  # type: ignore[misc]
    _collectives_before[id(graph)] = native.collective_count()
    native.begin_graph()


def _end(graph_id: int) -> None:
    if graph_id not in _collectives_before:
        return
    _contents[graph_id] = native.end_graph()
    if _collectives_before.pop(graph_id) != native.collective_count():
        native.unseen_waiting("collectives inside CUDA graphs")  # no event can time them


def _forget(graph_id: int) -> None:
    _end(graph_id)
    _contents.pop(graph_id, None)


def has_graphs() -> bool:
    return bool(_contents)


def hook_graphs(torch: Any) -> None:
    graph_class = torch.cuda.CUDAGraph
    original = graph_class.replay

    def replay(self: object, *args: Any, **kwargs: Any) -> Any:
        if _dynamo.is_tracing() or id(self) not in _contents:
            return original(self, *args, **kwargs)
        return native.replay_graph(_contents[id(self)], original, (self, *args), kwargs)

    # Before the call, since the capture is over even if that raises.
    for name in ("capture_end", "capture_end_pre", "reset"):
        if hasattr(graph_class, name):
            call_before(lambda graph: _end(id(graph)), graph_class, name)
    graph_class.replay = disguised(replay, original)
    observe(GRAPHS, _begin, graph_class, "capture_begin")
