"""Times `trainprof report` on Kineto traces, beside `gzip -dc` and Holistic Trace Analysis.

Usage: traces.py [FOLDER] [--gigabytes N]

It takes the five largest .json.gz files in FOLDER, or else generates a trace. It then generates
traces to measure how time grows with events and ranks, and the memory that a huge one takes.
HTA is left out unless TRAINPROF_HTA_PYTHON names a Python that has it.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from generated_trace import generate, steps_for
from measure import PROGRAM, cost, least_seconds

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


def report(path: Path) -> list[str | Path]:
    return [PROGRAM, "report", "--json", path]


def inflate(trace: Path) -> list[str | Path]:
    return ["gzip", "-dc", trace]


def largest(folder: Path | None, scratch: Path) -> list[Path]:
    """The five largest traces in `folder`; without one, a generated trace."""
    folder = folder or generate(scratch / "generated", ranks=1, steps=20)
    return sorted(folder.glob("*.json.gz"), key=lambda file: -file.stat().st_size)[:5]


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
        inflating, reporting = least_seconds(inflate(trace), report(trace))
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
    steps = steps_for(gigabytes * 1e9)
    seconds, peak = cost(*report(generate(scratch / "huge", 1, steps, level=1)))
    print(f"{gigabytes:g} GB of JSON takes {seconds:.1f} s of CPU time and {peak / 1e6:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times `trainprof report` on Kineto traces.")
    parser.add_argument("folder", nargs="?", type=Path, help="of .json.gz traces")
    parser.add_argument("--gigabytes", type=float, default=5, help="of the huge trace; 0 for none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        compare(largest(arguments.folder, scratch))
        scale(scratch)
        if arguments.gigabytes:
            huge(scratch, arguments.gigabytes)


if __name__ == "__main__":
    main()
