"""Measures what a week of a job takes on disk, and what many ranges cost to read.

    python bench/long_run.py [--beside PROGRAM] [--steps N] [--rounds N]

The runs are synthetic, and written by the real writer. PROGRAM is another trainprof, which reads
the same ranges. Fails if a rank stores over 5 MB a day, if its stack samples and host readings add
more than that, if two steps take over half the CPU time of a report to export, or if a report takes
over a quarter of PROGRAM's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BUILD, LONG_JOB_SAMPLE_RATE, PROGRAM, cost

DAY_OF_STEPS = 86_400
WEEK_OF_STEPS = 7 * DAY_OF_STEPS
MAX_BYTES_A_DAY = 5e6


def generate(run: Path, **options: int) -> int:
    """Returns the bytes of its recording."""
    words = [f"{name}={value}" for name, value in {"nodes": 1, **options}.items()]
    subprocess.run([BUILD / "tests" / "synthetic_run", run, *words], check=True)
    return sum(file.stat().st_size for file in run.rglob("*.tpr"))


def measure_week(scratch: Path) -> bool:
    def bytes_a_day(name: str, **options: int) -> float:
        return generate(scratch / name, ranks=2, slowness=10, **options) / 2 / 7

    on_gpu = bytes_a_day("gpu", steps=WEEK_OF_STEPS, gpu=1)
    default_capture = bytes_a_day("first-ranges", steps=600, ranges=1000)
    default_capture += bytes_a_day("first-kernels", steps=20, collectives=2500)
    sizes = {
        "steps and phases": bytes_a_day("cpu", steps=WEEK_OF_STEPS),
        "also the GPU's times, and 15 gauges": on_gpu,
        "also a default capture, of 1,000 ranges and 5,000 kernels a step": on_gpu
        + default_capture,
    }
    print("| a rank at one step a second | a day, over a week |\n|---|---:|")
    for label, size in sizes.items():
        print(f"| {label} | {size / 1e6:.2f} MB |", flush=True)
    return max(sizes.values()) <= MAX_BYTES_A_DAY


def measure_samples(scratch: Path) -> bool:
    without, sampled = (
        generate(scratch / f"{rate}-hz", ranks=1, slowness=10, steps=DAY_OF_STEPS, sample_rate=rate)
        for rate in (0, LONG_JOB_SAMPLE_RATE)
    )
    label = "added by stack samples, with 4 busy loader workers, and host readings"
    print(f"| {label} | {(sampled - without) / 1e6:.2f} MB |", flush=True)
    return sampled - without <= MAX_BYTES_A_DAY


def generate_ranges(run: Path, steps: int) -> int:
    """With one block of telemetry it needs nothing of format 2, so any version can read it."""
    stored = generate(run, ranks=4, steps=steps, ranges=5000, block_ms=10**9)
    manifest = run / "run.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 1}))
    return stored


def measure_command(
    programs: dict[str, Path], label: str, words: list[str | Path], rounds: int
) -> list[float]:
    """Each program's least CPU time. They take turns, so that all see the same machine."""

    def once(program: Path) -> tuple[float, float, int]:
        start = time.monotonic()
        seconds, peak = cost(program, *words, stderr=subprocess.DEVNULL)
        return seconds, time.monotonic() - start, peak

    turns = [[once(program) for program in programs.values()] for _ in range(rounds)]
    least = [min(own) for own in zip(*turns, strict=True)]
    for name, (cpu, wall, peak) in zip(programs, least, strict=True):
        figures = f"{cpu:.2f} s | {wall:.2f} s | {peak / 1e6:.0f} MB"
        print(f"| `{label}` | {name} | {figures} |", flush=True)
    return [cpu for cpu, _, _ in least]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="PROGRAM")
    parser.add_argument("--steps", type=int, default=2500, help="of 5,000 ranges, on 4 ranks")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    programs = {"this": PROGRAM, **({"beside": options.beside} if options.beside else {})}
    with tempfile.TemporaryDirectory() as scratch:
        is_small = all([measure_week(Path(scratch)), measure_samples(Path(scratch))])
        run = Path(scratch, "ranges")
        stored = generate_ranges(run, options.steps)
        print(f"\n| {stored / 1e6:.0f} MB of ranges | version | CPU | wall | peak memory |")
        print("|---|---|---:|---:|---:|")
        words: list[str | Path] = ["report", run, "--html", run.with_suffix(".html")]
        report, *beside = measure_command(programs, "report --html", words, options.rounds)
        words = ["export", run, "--steps=11-12", "-o", run.with_suffix(".pftrace")]
        export, *_ = measure_command(programs, "export --steps 11-12", words, options.rounds)
    is_quick = all(report <= seconds / 4 for seconds in beside)
    return not (is_small and is_quick and export <= report / 2)


if __name__ == "__main__":
    sys.exit(main())
