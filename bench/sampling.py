"""Measures what stack samples cost, beside py-spy. Run it with PyTorch's Python.

The job is hooks.py's transformer. `sample` is the CPU time of one sample, `share` what a long job's
rank with 4 busy loader workers takes of a core, and `step` what the default rate adds to a step.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import hooks
from measure import LONG_JOB_SAMPLE_RATE, PROGRAM, cpu_seconds

PARTS = ["step", "sample", "share"]
RATE, WORKERS = 100, 4
STORING_SECONDS = 3  # after which a sample is on disk
MOST_OF_PY_SPY, MOST_OF_A_CORE = 1 / 10, 0.005


def train_for(side: hooks.Side, seconds: float) -> float:
    """Returns the seconds that it really took."""
    begin = time.perf_counter()
    while time.perf_counter() - begin < seconds:
        side.take_steps(2)
    return time.perf_counter() - begin


def sampler_seconds(pid: int) -> float:
    """The CPU time of trainprof's thread that takes the samples and the host's readings."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    named = [task for task in tasks if (task / "comm").read_text() == "sampler\n"]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in named) / 1e9


class Shares(NamedTuple):
    """For each second of training."""

    whole: float  # trainprof's CPU time
    sampler: float
    samples: float  # that were stored


class SampledJob:
    """A job under trainprof, which trains only when it is measured."""

    def __init__(self, jobs: contextlib.ExitStack, rate: int, workers: int = 0) -> None:
        self._rate = rate
        self._run = Path(jobs.enter_context(tempfile.TemporaryDirectory()), "run")
        flags = [f"--sample-rate={rate}"]
        self._side = jobs.enter_context(
            hooks.side_under(hooks.OURS, hooks.WIDTH, flags, workers, self._run)
        )
        self._side.take_steps(hooks.WARM_UP_STEPS)

    def measure(self, seconds: float) -> Shares:
        side = self._side
        side.take_steps(hooks.WARM_UP_STEPS)  # the first holds the time that the job stood by
        first_step = side.steps + 1
        whole, sampler = side.collector_seconds(), sampler_seconds(side.collector)
        took = train_for(side, seconds)
        whole = side.collector_seconds() - whole
        sampler = sampler_seconds(side.collector) - sampler
        samples = self._samples_in(f"{first_step}-{side.steps}") if self._rate else 0
        return Shares(whole / took, sampler / took, samples / took)

    def _samples_in(self, steps: str) -> int:
        time.sleep(STORING_SECONDS)
        output = self._run.with_suffix(".folded")
        command = [PROGRAM, "export", self._run, "--steps", steps, "-o", output]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return int(re.search(r"([\d,]+) stack sample", said)[1].replace(",", ""))


def py_spy_sample(side: hooks.Side, seconds: float) -> float:
    """The CPU time of one, failed reads counted as samples, and its start and its output apart."""
    program = shutil.which("py-spy") or sys.exit("sampling.py: no py-spy; use scripts/bench")
    side.take_steps(hooks.WARM_UP_STEPS)
    with tempfile.TemporaryDirectory() as out:
        command = [program, "record", "--nonblocking", "--idle", f"--rate={RATE}", "--format=raw"]
        command += [f"--pid={side.worker.pid}", f"--output={out}/stacks"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
            if "Sampling process" not in spy.stdout.readline():
                sys.exit("sampling.py: py-spy did not start")
            before = cpu_seconds(spy.pid)
            train_for(side, seconds)
            spent = cpu_seconds(spy.pid) - before
            spy.send_signal(signal.SIGINT)
            counts = re.search(r"Samples: (\d+) Errors: (\d+)", spy.stdout.read())
    return spent / sum(map(int, counts.groups()))


def print_row(what: str, result: str, target: str = "", is_met: bool = True) -> bool:
    verdict = f"{target}: {'met' if is_met else 'missed'}" if target else ""
    print(f"| {what} | {result} | {verdict} |", flush=True)
    return is_met


def measure_sample(
    without: SampledJob, sampled: SampledJob, plain: hooks.Side, options: argparse.Namespace
) -> bool:
    ours, theirs = [], []
    for _ in range(options.rounds):
        usual, found = without.measure(options.seconds), sampled.measure(options.seconds)
        ours.append((found.whole - usual.whole) / found.samples)
        theirs.append(py_spy_sample(plain, options.seconds))
    own, spy = statistics.median(ours), statistics.median(theirs)
    print_row("a sample of `py-spy record --nonblocking`", f"{spy * 1e6:.0f} µs")
    result = f"{own * 1e6:.0f} µs, or {own / spy:.3f} of that"
    return print_row("a sample", result, f"{MOST_OF_PY_SPY}", own <= MOST_OF_PY_SPY * spy)


def measure_share(without: SampledJob, sampled: SampledJob, options: argparse.Namespace) -> bool:
    usual, readings, _ = without.measure(2 * options.seconds)
    whole, sampler, samples = sampled.measure(2 * options.seconds)
    share = max(whole - usual + readings, sampler)
    what = f"a rank with {WORKERS} busy workers at {LONG_JOB_SAMPLE_RATE} Hz"
    is_met = share <= MOST_OF_A_CORE
    print_row(what, f"{share:.2%} of a core", f"{MOST_OF_A_CORE:.1%}", is_met)
    print_row("its samples a second", f"{samples:.0f}")
    print_row("its share on the sampler's thread", f"{sampler:.2%}")
    print_row("that thread with `--sample-rate 0`", f"{readings:.2%}")
    return is_met


def measure_step(options: argparse.Namespace) -> bool:
    unsampled = hooks.UNSAMPLED, hooks.UNSAMPLED_CONTROL
    rounds = []
    for _ in range(max(options.rounds, 2)):
        with hooks.warm_sides([hooks.OURS, *unsampled], hooks.WIDTH) as sides:
            rounds.append(hooks.in_turns(sides, options.steps))
    step = hooks.plain_step(rounds, hooks.UNSAMPLED)
    own, control = (
        hooks.added(rounds, tool, "wall", unsampled) for tool in (hooks.OURS, unsampled[1])
    )

    def describe(added: hooks.Estimate) -> str:
        return f"{added.mean / step:+.2%} ± {added.error / step:.2%}"

    is_met = own.mean <= 2 * max(own.error, control.error)
    what = f"added to a step of {step * 1e3:.0f} ms at the default rate"
    print_row(what, describe(own), "within noise", is_met)
    print_row("the same for a second process without samples", describe(control))
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=2, help="of `sample` and `step`")
    parser.add_argument("--seconds", type=float, default=4, help="of a measurement of `sample`")
    parser.add_argument("--steps", type=int, default=120, help="of each process in `step`")
    parser.add_argument("--age", type=float, default=70, help="of the jobs of `sample` and `share`")
    options = parser.parse_args()
    if min(options.rounds, options.seconds, options.steps) < 1:
        parser.error("needs at least 1 round, second and step")
    print("| | result | target |\n|---|---|---|")
    with contextlib.ExitStack() as jobs:
        aged = []  # a young job's host is read often, which is no long job's cost
        if "sample" in options.only:
            plain = jobs.enter_context(hooks.side_under(hooks.PLAIN, hooks.WIDTH))
            pair = [SampledJob(jobs, rate) for rate in (0, RATE)]
            aged.append(functools.partial(measure_sample, *pair, plain))
        if "share" in options.only:
            pair = [SampledJob(jobs, rate, WORKERS) for rate in (0, LONG_JOB_SAMPLE_RATE)]
            aged.append(functools.partial(measure_share, *pair))
        of_age = time.monotonic() + options.age * bool(aged)
        met = [measure_step(options)] if "step" in options.only else []
        time.sleep(max(0, of_age - time.monotonic()))
        met += [measure(options) for measure in aged]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
