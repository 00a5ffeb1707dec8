"""How a planted fault takes a rank's time. Each way has one line, which accuracy_cases.py finds by
its comment, and which neither the healthy work nor the noise runs.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import io
import multiprocessing
import queue
import select
import threading
import time
from collections.abc import Iterator

import torch
from torch.utils.data import DataLoader

SQUARE = torch.ones(48, 48)


def compute(seconds: float) -> None:
    end = time.thread_time() + seconds
    while torch.mm(SQUARE, SQUARE).numel() and time.thread_time() < end:  # planted: computing
        pass


def sleep(seconds: float) -> None:
    time.sleep(seconds)  # planted: sleeping


@functools.cache
def silent_pipe() -> tuple[object, object]:
    return multiprocessing.Pipe()


def block(seconds: float) -> None:
    select.select(silent_pipe()[:1], [], [], seconds)  # planted: blocked


def collect_garbage(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        gc.collect()  # planted: gc


class SlowStorage(io.BytesIO):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def write(self, content: bytes) -> int:
        if self._seconds:
            time.sleep(self._seconds)  # planted: checkpoint
        self._seconds = 0
        return super().write(content)


class GilHolder:
    """A thread that keeps the GIL from the one that trains, in a call that does not release it."""

    def __init__(self, computes: bool) -> None:
        self._requests: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._has_begun = threading.Semaphore(0)
        self._call, self._units = ctypes.PyDLL(None).usleep, lambda seconds: round(seconds * 1e6)
        if computes:
            count, begin = 500_000, time.thread_time()
            sum(range(count))
            rate = count / (time.thread_time() - begin)
            self._call, self._units = sum, lambda seconds: range(round(seconds * rate))
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            units = self._units(self._requests.get())
            self._has_begun.release()
            self._call(units)  # planted: gil

    def hold(self, seconds: float) -> None:
        self._requests.put(seconds)
        self._has_begun.acquire()


class SlowWorker:
    """A loader worker. It begins a slow batch when that is wanted, so that none is prefetched."""

    def __init__(self, batch_count: int, computes: bool) -> None:
        delays, self._delays = multiprocessing.Pipe(duplex=False)

        def load(_: object) -> None:
            (compute if computes else sleep)(delays.recv())

        self._batches: Iterator[None] = iter(
            DataLoader(range(batch_count), collate_fn=load, num_workers=1)
        )

    def load(self, seconds: float) -> None:
        self._delays.send(seconds)
        next(self._batches)
