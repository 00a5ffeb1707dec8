"""Times `trainprof report` on Kineto traces, beside `gzip -dc` and Holistic Trace Analysis.

Usage: traces.py [FOLDER] [--gigabytes N]

It takes the five largest .json.gz files in FOLDER, or else generates a trace. It then generates
traces to measure how time grows with events and ranks, and the memory that a huge one takes.
HTA is left out unless TRAINPROF_HTA_PYTHON names a Python that has it.
"""

import argparse
import gzip
import os
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ.get("TRAINPROF_BUILD", Path(__file__).resolve().parents[1] / "build"))
TRAINPROF = BUILD / "bin" / "trainprof"
ROUNDS = 5
OPERATORS_PER_STEP = 2000

# What `report` also gives. It prints its own CPU time, so that Python's start is left out.
HTA = """
import os, sys
from hta.trace_analysis import TraceAnalysis
def cpu(): return sum(os.times()[:4])
begin = cpu()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
print(cpu() - begin)
"""

EVENT = """  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {:.3f}, "dur": {:.3f},
    "args": {{
      "External id": {}{}
    }}
  }},
"""
FLOW = """  {{
    "ph": "{}", "id": {}, "pid": {}, "tid": {}, "ts": {:.3f},
    "cat": "ac2g", "name": "ac2g"
  }},
"""
SHAPES = ', "Sequence number": 1, "Fwd thread id": 0, "Input Dims": [[64, 512], [512, 512], []]'
GRID = ', "device": 0, "stream": 7, "grid": [128, 1, 1], "block": [256, 1, 1], "shared memory": 0'


class Cost(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


def step_text(step: int, draw: random.Random) -> str:
    """One step as Kineto writes it: operators, each with a launch, a kernel and an arrow."""
    begin = 1e12 + step * OPERATORS_PER_STEP * 50
    length = OPERATORS_PER_STEP * 50
    parts = [EVENT.format("user_annotation", f"ProfilerStep#{step}", 9, 9, begin, length, 0, "")]
    for index in range(OPERATORS_PER_STEP):
        number = step * OPERATORS_PER_STEP + index
        at = begin + index * 50 + draw.random() * 5
        kernel = f"void at::native::kernel_{index % 97}<float, 128, at::native::Functor<float> >()"
        name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL" if index % 100 == 0 else kernel
        link = f', "correlation": {number}'
        parts += [
            EVENT.format("cpu_op", "aten::addmm", 9, 9, at, 30 + draw.random(), number, SHAPES),
            EVENT.format("cuda_runtime", "cudaLaunchKernel", 9, 9, at + 5, 6, number, link),
            FLOW.format("s", number, 9, 9, at + 5),
            EVENT.format("kernel", name, 0, 7, at + 15, draw.random() * 40, number, link + GRID),
            FLOW.format("f", number, 0, 7, at + 15),
        ]
    return "".join(parts)


def trace_text(rank: int, ranks: int, steps: int) -> Iterator[str]:
    draw = random.Random(rank)
    yield f'{{"distributedInfo": {{"rank": {rank}, "world_size": {ranks}}},\n"traceEvents": [\n'
    for step in range(1, steps + 1):
        yield step_text(step, draw)
    yield '{"ph": "i", "name": "Record Window End", "pid": "", "tid": "", "ts": 1e12}\n]}\n'


def generate(folder: Path, ranks: int, steps: int, level: int = 6) -> Path:
    folder.mkdir()
    for rank in range(ranks):
        with gzip.open(folder / f"rank-{rank}.json.gz", "wt", level) as file:
            file.writelines(trace_text(rank, ranks, steps))
    return folder


def cost(*command: str | Path) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def least_seconds(*commands: list[str | Path]) -> list[float]:
    """Takes turns, so that each command sees the same machine."""
    rounds = [[cost(*command).cpu_seconds for command in commands] for _ in range(ROUNDS)]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


def report(path: Path) -> list[str | Path]:
    return [TRAINPROF, "report", "--json", path]


def hta_seconds(trace: Path) -> float | None:
    python = os.environ.get("TRAINPROF_HTA_PYTHON")
    if not python:
        return None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / trace.name).symlink_to(trace.resolve())
        command = [python, "-I", "-c", HTA, folder]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    return float(result.stdout.split()[-1]) if result.returncode == 0 else None


def compare(traces: list[Path]) -> None:
    print("| trace | `gzip -dc` | `report` | over gzip | HTA | over `report` |")
    print("|---|---|---|---|---|---|")
    for trace in traces:
        inflating, reporting = least_seconds(["gzip", "-dc", trace], report(trace))
        hta = hta_seconds(trace)
        peer = f"{hta:.1f} s | {hta / reporting:.0f}" if hta else "no result |"
        ours = f"{inflating * 1e3:.0f} ms | {reporting * 1e3:.0f} ms | {reporting / inflating:.2f}"
        print(f"| {trace.name} | {ours} | {peer} |", flush=True)


def scale(scratch: Path) -> None:
    shapes = [(2, 5), (2, 50), (20, 5)]
    folders = [generate(scratch / f"{r}x{s}", r, s, level=1) for r, s in shapes]
    base, longer, wider = least_seconds(*map(report, folders))
    print(f"\nTen times the events take {longer / base:.1f} times the CPU time.")
    print(f"Ten times the ranks take {wider / base:.1f} times the CPU time.", flush=True)


def huge(scratch: Path, gigabytes: float) -> None:
    steps = round(gigabytes * 1e9 / len(step_text(100, random.Random(0))))
    seconds, peak = cost(*report(generate(scratch / "huge", 1, steps, level=1)))
    print(f"{gigabytes:g} GB of JSON takes {seconds:.1f} s of CPU time and {peak / 1e6:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times `trainprof report` on Kineto traces.")
    parser.add_argument("folder", nargs="?", type=Path, help="of .json.gz traces")
    parser.add_argument("--gigabytes", type=float, default=5, help="of the huge trace; 0 for none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = arguments.folder or generate(scratch / "generated", ranks=1, steps=20)
        compare(sorted(folder.glob("*.json.gz"), key=lambda file: -file.stat().st_size)[:5])
        scale(scratch)
        if arguments.gigabytes:
            huge(scratch, arguments.gigabytes)


if __name__ == "__main__":
    main()
