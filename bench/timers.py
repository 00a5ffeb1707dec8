"""Measures what a Python timer costs its rank and the agent. Run it with PyTorch's Python.

The rank's cost is CPU time, in short batches that take turns with torch.profiler.record_function,
whose profiler is off: that is its cheapest. The agent's is the resident memory of `trainprof run`.
"""

from __future__ import annotations

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import PIPES, PROGRAM, ask, resident_bytes

BASELINE = "torch.profiler.record_function"
LIMIT_RATIO = 1 / 10
ROUNDS, BATCH = 150, 2_000
SAMPLES = 1_000_000
# Keeping the samples would take 8 MB; this is a quarter of a byte for each.
LIMIT_GROWTH_KIB = 256


def time_batch(new_timer) -> float:
    begin = time.thread_time_ns()
    for _ in range(BATCH):
        with new_timer("block"):
            pass
    return (time.thread_time_ns() - begin) / BATCH


def serve_costs() -> None:
    torch, trainprof = map(importlib.import_module, ("torch", "trainprof"))
    importlib.import_module("torch._dynamo")  # as any optimizer does; timers then ask if it traces
    kinds = {
        BASELINE: torch.profiler.record_function,
        "trainprof.timer": trainprof.timer,
        "TelemetryTracker.timer": trainprof.TelemetryTracker().timer,
    }
    rounds = [{name: time_batch(kind) for name, kind in kinds.items()} for _ in range(ROUNDS)]
    json.dump(rounds, sys.stdout)


def serve_samples() -> None:
    """Records as many samples as each line of input asks for."""
    trainprof = importlib.import_module("trainprof")
    for line in sys.stdin:
        for _ in range(int(line) // BATCH):
            time_batch(trainprof.timer)
            time.sleep(0.004)  # so that the agent keeps up on a busy machine too
        time.sleep(1)  # until they are on disk
        print(flush=True)


def start(role: str, run: Path) -> subprocess.Popen[str]:
    command = [PROGRAM, "run", "-o", run, "--", sys.executable, __file__, "--serve", role]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, **PIPES)


def require_recorded(run: Path, samples: int) -> None:
    (rank,) = json.loads((run / "summary.json").read_text())["ranks"]
    if (rank["timers"]["block"]["count"], rank["dropped"]) != (samples, 0):
        sys.exit("timers.py: trainprof did not record every sample")


def measure_costs(run: Path) -> bool:
    rounds = json.loads(start("costs", run).communicate()[0])
    require_recorded(run, 2 * ROUNDS * BATCH)
    is_met = True
    for name in rounds[0]:
        cost = f"{name:31} {statistics.median(each[name] for each in rounds):6,.0f} ns"
        if name != BASELINE:
            ratio = statistics.median(each[name] / each[BASELINE] for each in rounds)
            cost += f", 1/{1 / ratio:.1f}"
            is_met &= ratio <= LIMIT_RATIO
        print(cost)
    print(f"{'target':31} at most 1/{1 / LIMIT_RATIO:g}: {'met' if is_met else 'MISSED'}")
    return is_met


def measure_memory(run: Path) -> bool:
    process = start("samples", run)
    sizes = []
    # The first million fills the ring and the buffers, whose sizes are fixed.
    for _ in range(3):
        ask(process, SAMPLES)
        sizes.append(resident_bytes(process.pid) // 1024)
    process.communicate()
    require_recorded(run, len(sizes) * SAMPLES)
    growth = (sizes[-1] - sizes[0]) / (len(sizes) - 1)
    is_met = growth <= LIMIT_GROWTH_KIB
    print(f"{'agent after 1, 2, 3 million':31} {', '.join(f'{size:,}' for size in sizes)} KiB")
    print(f"{'target':31} no growth ({growth:+.0f} KiB a million): {'met' if is_met else 'MISSED'}")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    roles = {"costs": serve_costs, "samples": serve_samples}
    parser.add_argument("--serve", choices=roles, help=argparse.SUPPRESS)
    if role := parser.parse_args().serve:
        roles[role]()
        return 0
    with tempfile.TemporaryDirectory() as folder:
        results = measure_costs(Path(folder, "costs")), measure_memory(Path(folder, "memory"))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
