#!/usr/bin/env python3
"""Measures what the PyTorch hooks add to a DDP step of about 30 ms. Run it with PyTorch's Python.

Separate runs on a shared machine differ by far more than 1%. So a plain process and one under
trainprof stay alive on the same core and take steps in turn, and each step is compared with its
neighbour. Memory layout makes any two processes differ a little, so there are several fresh pairs.
A third, plain process in each round shows what the method gives for no difference at all.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(os.environ.get("TRAINPROF_BUILD", Path(__file__).resolve().parents[1] / "build"))
LIMIT_PERCENT = 1.0
WARM_UP_STEPS = 12
LAYERS, SEQUENCE, BATCH, VOCABULARY = 4, 32, 4, 256


def serve_steps(width: int) -> None:
    """Takes one step for each line of input, and prints its duration."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch = importlib.import_module("torch")
    nn, dist = torch.nn, torch.distributed
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
    network = nn.Sequential(
        nn.Embedding(VOCABULARY, width),
        nn.TransformerEncoder(layer, LAYERS),
        nn.Linear(width, VOCABULARY),
    )
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.AdamW(model.parameters())
    rows = torch.randint(VOCABULARY, (10_000 * BATCH, SEQUENCE + 1))
    batches = iter(torch.utils.data.DataLoader(rows, batch_size=BATCH))
    for _ in sys.stdin:
        begin = time.perf_counter()
        tokens = next(batches)
        logits = model(tokens[:, :-1])
        nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
        print(time.perf_counter() - begin, flush=True)
    dist.destroy_process_group()


def take_step(process: subprocess.Popen[str]) -> float:
    assert process.stdin is not None and process.stdout is not None
    print(file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        sys.exit(f"hooks.py: {process.args!r} ended early; try it by hand")
    return float(line)


def measure_round(width: int, steps: int) -> list[list[float]]:
    """The step times of a plain process, of one under trainprof, and of another plain one."""
    plain = [sys.executable, __file__, "--serve", "--width", str(width)]
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        profiled = [str(BUILD / "bin" / "trainprof"), "run", "-o", str(run), "--", *plain]
        pipe = subprocess.PIPE
        processes = [
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
            for command in (plain, profiled, plain)
        ]
        times: list[list[float]] = [[], [], []]
        orders = itertools.cycle([(0, 1, 2), (0, 2, 1)])  # nobody follows itself, with warm caches
        for order in itertools.islice(orders, WARM_UP_STEPS + steps):
            for index in order:
                times[index].append(take_step(processes[index]))
        for process in processes:
            process.communicate()
        (rank,) = json.loads((run / "summary.json").read_text())["ranks"]
    if (rank["steps"]["count"], rank["dropped"]) != (WARM_UP_STEPS + steps, 0):
        sys.exit("hooks.py: trainprof did not record every step")
    return [each[WARM_UP_STEPS:] for each in times]


def median_ratio(times: list[float], baseline: list[float]) -> float:
    return statistics.median(map(operator.truediv, times, baseline))


def describe(ratios: list[float]) -> str:
    mean = statistics.mean(ratios)
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    return f"ratio {mean:.4f} ({mean - 1:+.2%}, standard error {error:.2%})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="sets of fresh processes")
    parser.add_argument("--steps", type=int, default=80, help="per process and round")
    parser.add_argument("--width", type=int, default=160, help="of the model; sets the step time")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve_steps(options.width)
        return 0
    if options.rounds < 2 or not 0 < options.steps < 9_000:
        parser.error("needs at least 2 rounds, and 1 to 8999 steps")

    rounds = [measure_round(options.width, options.steps) for _ in range(options.rounds)]
    step_ms = 1000 * statistics.median(each for plain, _, _ in rounds for each in plain)
    hooked = [
        (median_ratio(profiled, plain) + median_ratio(profiled, other)) / 2
        for plain, profiled, other in rounds
    ]
    control = [median_ratio(other, plain) for plain, _, other in rounds]
    added = statistics.mean(hooked) - 1
    print(f"plain step           {step_ms:.1f} ms")
    print(f"under trainprof      {describe(hooked)}, {added * step_ms * 1000:+.0f} us a step")
    print(f"plain against plain  {describe(control)}")
    is_met = 100 * added < LIMIT_PERCENT
    print(f"target               under {LIMIT_PERCENT:g}%: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
