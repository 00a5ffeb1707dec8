"""Measures trainprof side by side with its peers, and prints the table of docs/performance.md.

`scripts/bench peers` installs the peers and runs this. Use a machine that is otherwise idle.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import capture
import hooks
import peers_faults
import traceml_peer
import traces
from measure import least_seconds


class Effort(NamedTuple):
    rounds: int
    hook_rounds: int
    hook_steps: int
    storing_steps: int
    jobs: int


FULL = Effort(rounds=5, hook_rounds=6, hook_steps=200, storing_steps=800, jobs=10)
QUICK = Effort(rounds=1, hook_rounds=2, hook_steps=20, storing_steps=100, jobs=1)

# The tools' costs go by the number of operators and modules, and the noise by the size of products.
WIDTH = 16

Row = tuple[str, str, str, str, str]  # the work, ours, the peer's, the ratio and the goal


def as_ratio(share: float) -> str:
    if share <= 0:
        return "too small to tell"
    return f"1/{1 / share:.1f}" if share < 0.5 else f"{share:.2f}"


def cost_row(work: str, peer: str, unit: str, ours: float, theirs: float, goal: int | None) -> Row:
    """`goal` is how many times cheaper trainprof should be."""

    def amount(value: float) -> str:
        return f"{value:,.{0 if abs(value) >= 20 else 2}f} {unit}"

    target = ""
    if goal:
        target = f"1/{goal}".removesuffix("/1") + (": met" if goal * ours <= theirs else ": missed")
    return work, amount(ours), f"{peer}: {amount(theirs)}", as_ratio(ours / theirs), target


def range_rows(effort: Effort, _: argparse.Namespace) -> Iterator[Row]:
    rounds = [capture.one_range() for _ in range(effort.rounds)]
    for work, unit, goal in (("an NVTX range", "ns", 10), ("a range on disk", "bytes", 3)):
        sides = (statistics.median(each[side][unit] for each in rounds) for side in (0, 1))
        yield cost_row(work, "nsys", unit, *sides, goal)


def report_rows(effort: Effort, options: argparse.Namespace) -> Iterator[Row]:
    files = traces.largest(options.traces, Path.cwd())
    pairs = [
        least_seconds(traces.report(file), traces.inflate(file), rounds=effort.rounds)
        for file in files
    ]
    rows = {"a report on a generated trace": pairs}
    if options.traces:
        dearest = max(pairs, key=lambda pair: pair[0] / pair[1])
        rows = {f"reports on {len(files)} traces": pairs, "the worst of those ratios": [dearest]}
    for work, counted in rows.items():
        sides = (1e3 * sum(side) for side in zip(*counted, strict=True))
        yield cost_row(work, "`gzip -dc`", "ms", *sides, 1)


def hook_rows(effort: Effort, _: argparse.Namespace) -> Iterator[Row]:
    tools = [hooks.OURS, hooks.PROFILER, hooks.TRACEML]
    rounds = [hooks.take_turns(tools, WIDTH, effort.hook_steps) for _ in range(effort.hook_rounds)]
    on_thread = {tool: hooks.added(rounds, tool, "thread") for tool in [*tools, hooks.CONTROL]}
    besides = hooks.storing(tools, WIDTH, effort.storing_steps)
    step = f"a step of {hooks.plain_step(rounds) * 1e3:.0f} ms"
    for peer, goal in ((hooks.PROFILER, 20), (hooks.TRACEML, None)):
        pair = (hooks.OURS, peer)
        in_all = (1e6 * (on_thread[tool].mean + besides[tool]) for tool in pair)
        yield cost_row(f"CPU added to {step}, in all", peer, "µs", *in_all, goal)
        alone = (1e6 * on_thread[tool].mean for tool in pair)
        yield cost_row("of that, on the training thread", peer, "µs", *alone, goal)
    for tool, (mean, error) in on_thread.items():
        print(f"{tool}: {mean * 1e6:+.0f} µs, standard error {error * 1e6:.0f}", file=sys.stderr)


def fault_rows(effort: Effort, _: argparse.Namespace) -> Iterator[Row]:
    for work, runs in peers_faults.compare(effort.jobs, Path.cwd()).items():
        ours, theirs = (sum(run[side] for run in runs) for side in (0, 1))
        yield work, f"{ours} of {len(runs)}", f"TraceML: {theirs} of {len(runs)}", "", ""


PARTS = {"range": range_rows, "report": report_rows, "hooks": hook_rows, "faults": fault_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="these rows")
    parser.add_argument("--quick", action="store_true", help="too few rounds for sound figures")
    parser.add_argument(
        "--traces",
        type=lambda text: Path(text).resolve(),
        metavar="FOLDER",
        help="report on the five largest .json.gz files here, not on a generated trace",
    )
    options = parser.parse_args()
    if "range" in options.only and not shutil.which("nsys"):
        parser.error("nsys is not on PATH; `scripts/bench peers` installs it")
    if {"hooks", "faults"} & {*options.only} and not importlib.util.find_spec(traceml_peer.PACKAGE):
        parser.error("this Python has no TraceML; `scripts/bench peers` installs it")
    if options.traces and not any(options.traces.glob("*.json.gz")):
        parser.error(f"{options.traces} has no .json.gz file")

    print("| work | trainprof | the peer | ratio | goal |\n|---|---|---|---|---|", flush=True)
    for part in options.only:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            for row in PARTS[part](QUICK if options.quick else FULL, options):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
