"""A stand-in for a GPU as `torch.cuda` shows it, for machines without one.

Importing it installs a `torch` that has nothing else. A stream has a clock, which `work` advances.
Events complete at once, unless their stream is stalled.
"""

import sys
import threading
import types


class Stream:
    def __init__(self):
        self.clock_ms = 0.0
        self.is_stalled = False

    def work(self, milliseconds):
        self.clock_ms += milliseconds


class Event:
    def __init__(self, enable_timing=False):
        assert enable_timing

    def record(self, stream):
        gpu.call("record")
        self.stream, self.clock_ms = stream, stream.clock_ms

    def query(self):
        gpu.call("query")
        return not self.stream.is_stalled

    def synchronize(self):
        gpu.call("synchronize")
        self.stream.is_stalled = False

    def elapsed_time(self, end):
        assert end.query()
        return end.clock_ms - self.clock_ms


class StandInGpu(types.ModuleType):
    Event = Event

    def __init__(self):
        super().__init__("torch.cuda")
        self.is_present = True
        self.is_capturing = False
        self.error = None
        self.calls = []
        self.allocated = self.reserved = 0
        self.uuid = None
        self._thread = threading.local()

    def call(self, name):
        self.calls.append(name)
        if self.error:
            raise RuntimeError(self.error)

    def is_available(self):
        return self.is_present

    is_initialized = is_available

    def is_current_stream_capturing(self):
        return self.is_capturing

    def current_stream(self):
        return vars(self._thread).setdefault("stream", Stream())

    def set_stream(self, stream):
        self._thread.stream = stream

    def synchronize(self):
        self.call("synchronize")

    def memory_allocated(self):
        return self.allocated

    def memory_reserved(self):
        return self.reserved

    def current_device(self):
        return 0

    def get_device_properties(self, device):
        return types.SimpleNamespace(uuid=self.uuid)


gpu = StandInGpu()
sys.modules["torch"] = types.ModuleType("torch")
sys.modules["torch"].cuda = gpu
