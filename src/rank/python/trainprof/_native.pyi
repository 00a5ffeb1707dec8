"""The probe's calls. Outside a run, and between pause() and resume(), they record nothing."""

from collections.abc import Callable
from typing import Any, SupportsFloat, TypeVar

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., Any])

def call_in_phase(
    phase: int,
    function: Callable[..., _T],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    optimizer_id: int = 0,
    /,
) -> _T:
    """Calls `function` inside a phase. With an `optimizer_id`, its return completes an update."""

def passes_over(module: object, /) -> bool:
    """Whether a call of `module` needs no call_in_phase(), as most inside another's forward."""

def begin_block(phase: int, /) -> None:
    """Begins a phase on this thread, until end_block(). Steps may end inside it."""

def end_block() -> None: ...
def begin_wait() -> None:
    """Begins comm_wait on this thread, until end_wait() or the end of the enclosing phase.

    A call_in_phase() in the meantime interrupts it.
    """

def end_wait() -> None: ...
def step(tokens: int, /) -> None: ...
def start_capture() -> None: ...
def stop_capture() -> None: ...

class Timer:
    """A context manager and decorator. One may be reused, nested and shared by threads and tasks.

    Each use's seconds are also appended to `measurements`, even outside a run.
    """

    cuda_synchronize: bool
    def __init__(self, name: str, measurements: list[float] | None = None) -> None: ...
    @property
    def start_time(self) -> float | None: ...
    @property
    def name(self) -> str: ...
    @property
    def measurements(self) -> list[float] | None: ...
    def __enter__(self) -> Timer: ...
    def __exit__(self, *exception: object) -> None: ...
    def end(self) -> None:
        """As __exit__, and cheaper to call from Python."""

    def __call__(self, function: _Function, /) -> _Function: ...

def counter(name: str, value: SupportsFloat, /) -> None: ...
def cuda_timed(name: str, begin_ns: int, duration_ns: int, /) -> None: ...
def is_recording() -> bool: ...
def set_rank(rank: int, world_size: int, /) -> None: ...
def fact(key: str, value: str, /) -> None: ...
def reading(gauge: int, value: float, /) -> None: ...
def note(text: str, /) -> None: ...
def leaving() -> None: ...
def is_connected() -> bool: ...
def phase_number(name: str, /) -> int:
    """The number of a phase of model/phases.hpp, for call_in_phase()."""

def phase_failed_with(kind: type[BaseException], /) -> str | None:
    """The innermost phase that such an exception has left, unless a phase has begun since."""

def pause() -> None: ...
def resume() -> None: ...

# For evaluation, and steps without an optimizer: batch_watch.hpp.

def watch_batches(
    is_grad_enabled: Callable[[], bool], has_weights: Callable[[Any], bool], tensor_type: type, /
) -> None:
    """Starts to follow batches and passes. `has_weights` is given a module."""

def note_optimizer() -> None: ...
def note_finish() -> None:
    """Tells that the job has ended without an exception, so no update is still to come."""

def is_training() -> bool:
    """Whether this process records, and has made an optimizer or a backward pass."""

def is_training_thread() -> bool: ...
def note_train() -> None: ...
def note_eval(module: object, /) -> None:
    """Before `module.train(False)`."""

# For hangs: call_watch.hpp.

def watch_calls(channels: dict[int, dict[int, int]], find: Callable[[Any, int], int], /) -> None:
    """A call's channel is in `channels[id(owner)][lane]`, or failing that `find(owner, lane)`.

    Those hold 4 * (1 + the channel), plus which of the group's calls are queued on a stream.
    A lane is a kind of channel, plus 4 * (1 + the peer's rank in the group).
    """

def channels_changed() -> None:
    """Tells that an entry has left `channels`."""

def counted(
    original: Callable[..., _T], name: str, call: str, style: int, doc: str | None, /
) -> Callable[..., _T]:
    """A built-in function called `name`, which counts a `call` of its first argument."""

def channel(
    group: str, members: str | None, kind: int, peer: int, is_on_device: bool, /
) -> int: ...
def enter_call(channel: int, name: str, /) -> int: ...
def call_state(ticket: int, state: int, /) -> None: ...

# For CUDA graphs: graph_watch.hpp.

def begin_graph() -> None:
    """Until end_graph(), this thread's updates, steps and tokens are noted and not counted."""

def end_graph() -> bytes: ...
def replay_graph(
    contents: bytes, replay: Callable[..., _T], args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> _T:
    """Calls `replay` in a phase that fits end_graph()'s `contents`, and then counts those."""

# For steps and the torch backend: step_watch.hpp.

def describe_update(part_id: int, group_count: int, /) -> None:
    """Tells which parameters the next update changes, and how many groups its optimizer has."""

def watch_steps(callback: Callable[[int, int, bool], None], trainer: int, /) -> None:
    """Has `callback(step, capture, is_late)` called around the steps of torch captures.

    `trainer` is the thread that is taken to train. `is_late`: most of the step has gone by.
    """

def claim_training() -> None: ...
def request_call() -> None:
    """Has the callback called when the training thread is next between phases."""

def is_in_phase() -> bool: ...
def has_first_step_begun() -> bool: ...
def is_outside_phases() -> bool: ...
def capture_saved(capture: int, events: int, is_complete: bool, /) -> None: ...
def identity() -> tuple[int, int]:
    """The rank and the world size; negative if unknown."""

def skip_destructors() -> None:
    """Has exit() end the process before the C exit handlers registered so far. Python's run."""

# For the facts of the training loop: loop_watch.hpp and gc_watch.hpp.

def watch_loop(callback: Callable[[int, Any, Any], int], /) -> None:
    """Forgets the loaders, and has `callback(phase, args, kwargs)` called on the training thread.

    That is before each backward pass and update, and a step's first call of a loader. It returns
    the first step in which it is to be called again.
    """

def end_workers(function: Callable[[Any], _T], iterator: object, /) -> _T:
    """Counts `function(iterator)` as data loading, and as part of the cost of its workers."""

def current_step() -> int: ...
def update_count() -> int: ...
def take_prepared_reducers() -> tuple[int, ...]:
    """The ids of DDP's reducers that this step has prepared for an exchange since the last call."""

def loader_facts(for_evaluation: bool, /) -> dict[str, float]:
    """Of the loader that was waited for longest; empty if there is none."""

def collection_ns() -> tuple[int, int]:
    """The time in the garbage collector so far, and the part of it in calls of gc.collect()."""

# For the torch backend: sigterm.hpp.

def count_unsaved(change: int, /) -> None:
    """SIGTERM is held back while the count is over 0. A change of 0 notices a new handler."""

def wake_on_sigterm(signal: int, /) -> None:
    """Has this thread sent `signal` when SIGTERM is held back."""

def is_terminating() -> bool: ...
def is_sigterm_fatal() -> bool: ...
def delay_sigterm(seconds: int, /) -> None: ...

# For the model and its tokens: forward_watch.hpp.

def input_tokens(count: int, /) -> None: ...
def watch_forward(callback: Callable[[Any, Any, bool], tuple[int, ...]] | None, /) -> None:
    """Has `callback(args, kwargs, is_inner)` called before each outermost module, `args[0]`.

    It returns the ids of the inner modules, up to 16, before which it is to be called too.
    A first id of 0 stands for all.
    """

# For the GPU: gpu_watch.hpp.

def watch_gpu(
    find_device: Callable[[object], tuple[int, int] | None],
    stream_on: Callable[[int], int],
    on_step: Callable[[int], None],
    /,
) -> None:
    """Has steps and phases timed on a device's current stream, and `on_step(device)` called.

    `find_device` is shown the module or optimizer that is called, in ever fewer steps. It returns
    the device's number, and which of the default group's calls are queued on a stream.
    """

def yield_cupti(to_whom: str, /) -> None: ...

# For waiting on streams: stream_watch.hpp.

def watched(
    original: Callable[..., _T], name: str, call: str, style: int, doc: str | None, /
) -> Callable[..., _T]:
    """A built-in function called `name`, which counts as waiting if it waits for communication."""

def collective_count() -> int:
    """Grows with each collective that is queued on a stream."""

def unseen_waiting(where: str, /) -> None:
    """Tells that some of the rank's waiting counts as work."""
