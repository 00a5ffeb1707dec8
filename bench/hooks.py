"""Measures what the PyTorch hooks add to a DDP step of about 30 ms. Run it with PyTorch's Python.

Separate runs on a shared machine differ by far more than 1%. So a plain process and one under each
tool stay alive on the same core and take steps in turn, and each step is compared with the plain
one of its turn. Memory layout makes any two processes differ a little, so each round has fresh
ones. A second plain process shows what the method gives for no difference at all.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import traceml_peer
from measure import PIPES, PROGRAM, ask, cpu_seconds

PLAIN, CONTROL = "plain", "plain again"
OURS, PROFILER, TRACEML = "trainprof", "torch.profiler", "TraceML"
UNSAMPLED, UNSAMPLED_CONTROL = "trainprof without samples", "the same again"
LIMIT_SHARE = 0.01
WIDTH = 160
WARM_UP_STEPS = 12
PROFILED_STEPS = 20


class Seconds(NamedTuple):
    wall: float
    thread: float  # the training thread's CPU time
    others: float  # that of the rank's other threads


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error


class Side:
    """A worker under one tool. `collector` is the process that stores what the tool records."""

    def __init__(self, worker: subprocess.Popen[str], collector: int | None) -> None:
        self.worker, self.collector, self.steps = worker, collector, 0

    def do(self, request: str) -> Seconds:
        return Seconds(*map(float, ask(self.worker, request).split()))

    def take_steps(self, count: int) -> Seconds:
        self.steps += count
        return self.do(str(count))

    def collector_seconds(self) -> float:
        return cpu_seconds(self.collector) if self.collector else 0


@contextlib.contextmanager
def side_under(
    tool: str, width: int, flags: Sequence[str] = (), workers: int = 0, run: Path | None = None
) -> Iterator[Side]:
    """On leaving, it checks that the tool has recorded every step. `flags` are trainprof's."""
    if tool in (UNSAMPLED, UNSAMPLED_CONTROL):
        tool, flags = OURS, [*flags, "--sample-rate=0"]
    script = Path(__file__).with_name("hooks_worker.py")
    command = [sys.executable, script, str(width), str(workers)]
    environment, collector = dict(os.environ), None
    with tempfile.TemporaryDirectory() as scratch:
        run = run or Path(scratch, "run")
        with contextlib.ExitStack() as running:
            if tool == OURS:
                command = [PROGRAM, "run", "-o", run, *flags, "--", *command]
            elif tool == TRACEML:
                collector, added = running.enter_context(traceml_peer.aggregator(run, ranks=1))
                environment |= added
            worker = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, **PIPES)
            running.enter_context(worker)
            side = Side(worker, worker.pid if tool == OURS else collector)
            yield side
            if tool == PROFILER:
                worker.kill()  # spares it the ending of a long profile
        if tool == OURS:
            (rank,) = json.loads((run / "summary.json").read_text())["ranks"]
            if (rank["steps"]["count"], rank["dropped"]) != (side.steps, 0):
                sys.exit("hooks.py: trainprof did not record every step")
        elif tool == TRACEML:
            traceml_peer.issues(run, side.steps)


@contextlib.contextmanager
def warm_sides(tools: list[str], width: int) -> Iterator[dict[str, Side]]:
    with contextlib.ExitStack() as stack:
        sides = {tool: stack.enter_context(side_under(tool, width)) for tool in tools}
        for side in sides.values():
            side.take_steps(WARM_UP_STEPS)
        if PROFILER in sides:
            sides[PROFILER].do("start")
        yield sides


Round = dict[str, list[Seconds]]


def in_turns(sides: dict[str, Side], turns: int, steps_in_turn: int = 1) -> Round:
    order = list(sides)
    times: Round = {tool: [] for tool in order}
    for _ in range(turns):
        last = order[-1]
        random.shuffle(order)
        if order[0] == last:  # it would follow itself, with warm caches
            order.reverse()
        for tool in order:
            spent = sides[tool].take_steps(steps_in_turn)
            times[tool].append(Seconds(*(clock / steps_in_turn for clock in spent)))
    return times


def take_turns(tools: list[str], width: int, steps: int) -> Round:
    with warm_sides([PLAIN, CONTROL, *tools], width) as sides:
        return in_turns(sides, steps)


def added(
    rounds: list[Round], tool: str, clock: str, baselines: Sequence[str] = (PLAIN, CONTROL)
) -> Estimate:
    """Seconds that `tool` adds to a step, by one clock of Seconds."""
    medians = []
    for times in rounds:
        own, *plain = (
            [getattr(step, clock) for step in times[each]]
            for each in dict.fromkeys([tool, *baselines])
        )
        turns = zip(own, *plain, strict=True)
        medians.append(statistics.median(step - statistics.mean(rest) for step, *rest in turns))
    return Estimate(statistics.mean(medians), statistics.stdev(medians) / len(medians) ** 0.5)


def plain_step(rounds: list[Round], tool: str = PLAIN) -> float:
    return statistics.median(step.wall for times in rounds for step in times[tool])


def storing(tools: list[str], width: int, steps: int) -> dict[str, float]:
    """The CPU seconds for each step that a tool spends besides: on threads, processes and saving.

    Each side runs alone here, since a collector also wakes by the clock while its rank stands by.
    """
    seconds = {}
    with warm_sides([PLAIN, *tools], width) as sides:
        for tool, side in sides.items():
            count = PROFILED_STEPS if tool == PROFILER else steps
            before = side.collector_seconds()
            total = side.take_steps(count).others + side.collector_seconds() - before
            if tool == PROFILER:
                saving = side.do("save")
                total += saving.thread + saving.others
            seconds[tool] = total / count
    return {tool: seconds[tool] - seconds[PLAIN] for tool in tools}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="sets of fresh processes")
    parser.add_argument("--steps", type=int, default=80, help="per process and round")
    parser.add_argument("--width", type=int, default=WIDTH, help="of the model; sets the step time")
    options = parser.parse_args()
    if options.rounds < 2 or not 0 < options.steps < 9_000:
        parser.error("needs at least 2 rounds, and 1 to 8999 steps")

    rounds = [take_turns([OURS], options.width, options.steps) for _ in range(options.rounds)]
    step = plain_step(rounds)
    print(f"{'plain step':12} {step * 1e3:.1f} ms")
    for tool in (OURS, CONTROL):
        mean, error = added(rounds, tool, "wall")
        print(f"{tool:12} {mean * 1e6:+.0f} us, {mean / step:+.2%} (error {error / step:.2%})")
    is_met = added(rounds, OURS, "wall").mean < LIMIT_SHARE * step
    print(f"{'target':12} under {LIMIT_SHARE:.0%}: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
