"""What trainprof costs a PyTorch job on a GPU. Exits 1 if a target is missed.

The same worker runs bare, under trainprof, capturing, and with torch.profiler. All are alive at
once and take turns, and each turn is compared with the bare one beside it.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PIPES, PROGRAM, ask, cpu_seconds

WORKER = [sys.executable, str(Path(__file__).with_name("gpu_worker.py"))]
ROUNDS = 15
LAUNCHES = 50_000


class Side:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, **PIPES)
        self.is_wrapped = command[0] == str(PROGRAM)

    def agent_cpu(self) -> float:
        return cpu_seconds(self.process.pid) if self.is_wrapped else 0

    def work(self, name: str, count: int) -> tuple[float, float]:
        """Seconds on the wall, and of CPU with trainprof's own."""
        before = self.agent_cpu()
        wall, cpu = map(float, ask(self.process, name, count).split())
        return wall / count, (cpu + self.agent_cpu() - before) / count


def take_turns(
    sides: dict[str, Side], name: str, count: int, rounds: int
) -> dict[str, list[tuple[float, float]]]:
    costs: dict[str, list[tuple[float, float]]] = {label: [] for label in sides}
    labels = list(sides)
    for turn in range(rounds + 1):
        for label in labels[turn % len(labels) :] + labels[: turn % len(labels)]:
            costs[label].append(sides[label].work(name, count))
    return {label: measured[1:] for label, measured in costs.items()}  # less the warm-up


def report_steps(sides: dict[str, Side], name: str, count: int) -> dict[str, float]:
    costs = take_turns(sides, name, count, ROUNDS)
    bare = [wall for wall, _ in costs.pop("bare")]
    print(f"{name} transformer, {statistics.median(bare) * 1e3:.1f} ms a step:")
    medians = {}
    for label, measured in costs.items():
        added = [wall / alone - 1 for (wall, _), alone in zip(measured, bare, strict=True)]
        low, medians[label], high = statistics.quantiles(added)
        print(f"  {label:15} {medians[label]:+7.2%}   quartiles {low:+.2%} to {high:+.2%}")
    return medians


def report_launches(sides: dict[str, Side]) -> dict[str, float]:
    costs = take_turns(sides, "launch", LAUNCHES, 3)
    cpu = {label: statistics.median(cpu for _, cpu in each) for label, each in costs.items()}
    bare = cpu.pop("bare")
    print(f"CPU for one kernel launch, {bare * 1e6:.2f} us:")
    for label, seconds in cpu.items():
        print(f"  {label:15} {(seconds - bare) * 1e6:+7.2f} us")
    return cpu


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:

        def wrapped(name: str, *options: str) -> Side:
            return Side([str(PROGRAM), "run", "-o", f"{folder}/{name}", *options, "--", *WORKER])

        sides = {
            "bare": Side(WORKER),
            "bare again": Side(WORKER),
            "always on": wrapped("on", "--capture-range", "manual"),
            "after capture": wrapped("after", "--steps", "2-3"),
            "capturing": wrapped("capturing"),
            "torch.profiler": Side([*WORKER, "--profile"]),
        }
        large = report_steps(sides, "large", 5)
        report_steps(sides, "small", 15)
        launch = report_launches(
            {key: sides[key] for key in ("bare", "capturing", "torch.profiler")}
        )
        for side in sides.values():
            side.process.communicate()
    targets = {
        "under 1% always on": large["always on"] < 0.01,
        "under 1% after a capture": large["after capture"] < 0.01,
        "under 3% while capturing": large["capturing"] < 0.03,
        "less CPU a launch than torch.profiler": launch["capturing"] < launch["torch.profiler"],
    }
    for target, is_met in targets.items():
        print("met:   " if is_met else "MISSED:", target)
    return 0 if all(targets.values()) else 1


sys.exit(main())
