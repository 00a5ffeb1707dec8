"""Measures what counting adds to a collective and its wait, beside a gloo all_reduce of one rank.

Run it with PyTorch's Python. The counter is put around a built-in function
that does nothing, since its cost is far below the noise of a real collective.
"""

from __future__ import annotations

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from measure import PROGRAM

LIMIT_RATIO = 0.05


def cpu_ns(work: Callable[[], object], count: int) -> float:
    begin = time.process_time_ns()
    for _ in range(count):
        work()
    return (time.process_time_ns() - begin) / count


def main() -> int:
    if "TRAINPROF_PROBE" not in os.environ:
        with tempfile.TemporaryDirectory() as run:
            command = [PROGRAM, "run", "-o", run, "--", sys.executable, __file__]
            return subprocess.call(command, stderr=subprocess.DEVNULL)
    torch = importlib.import_module("torch")
    hooks, dist = sys.modules["trainprof._hooks._collectives"], torch.distributed
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    group, tensor = dist.group.WORLD, torch.ones(1)
    call = hooks.native.counted(type, "call", "all_reduce", hooks.COLLECTIVE, None)
    wait = hooks.native.counted(type, "wait", "", hooks._WAIT, None)
    rounds = [
        (
            cpu_ns(lambda: wait(call(group)), 20_000) - cpu_ns(lambda: type(type(group)), 20_000),
            cpu_ns(lambda: dist.all_reduce(tensor), 200),
        )
        for _ in range(15)
    ]
    dist.destroy_process_group()
    added, real = map(statistics.median, zip(*rounds, strict=True))
    print(f"counting a call and its wait  {added:.0f} ns of CPU time")
    print(f"all_reduce of one rank        {real:.0f} ns, ratio {added / real:.4f}")
    return 0 if added / real < LIMIT_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
