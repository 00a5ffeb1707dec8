"""Judges the reports of accuracy.py's runs against the faults that were planted in them."""

from __future__ import annotations

import json
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from accuracy_cases import Fault, Job
from measure import PROGRAM

LEAST_COST = 0.15
TARGET_RIGHT, TARGET_ALARMS, TARGET_ERROR = 0.95, 1 / 50, 0.1


@dataclass
class Run:
    name: str
    job: Job
    fault: Fault | None
    seconds: list[float]  # of each step, by the job's own clock
    findings: list[dict]

    def mean(self, first: int, last: int) -> float:
        """Step 1 is left out: it holds PyTorch's set-up."""
        return statistics.fmean(self.seconds[max(first, 2) - 1 : last])


def read_run(case: Path) -> Run:
    kept = json.loads(case.read_text())
    report = subprocess.check_output([PROGRAM, "report", case.with_suffix(""), "--json"])
    fault = kept["fault"] and Fault(**kept["fault"])
    findings = json.loads(report)["findings"]
    return Run(case.stem, Job(**kept["job"]), fault, kept["seconds"], findings)


def names(finding: dict, fault: Fault) -> bool:
    causes = ("forward", "backward") if fault.phase == "layers" else (fault.phase,)
    if finding["cause"] not in causes:
        return False
    if fault.kind == "moving":
        return finding["kind"] == "moving_straggler" or (
            fault.phase == "gc" and finding["kind"] != "straggler" and len(finding["ranks"]) != 1
        )
    is_of_stage = finding["kind"] == "stage_imbalance"
    return finding["ranks"] == fault.ranks and is_of_stage == (fault.kind == "stage")


@dataclass
class Outcome:
    run: Run
    cost: float  # how much longer the steps with the fault took
    saved: float  # the share of the job's time that running without the fault saved
    is_right: bool
    lost_share: float  # as reported; 0 if the fault was not named

    @property
    def error(self) -> float:
        return self.lost_share - self.saved


def judge(run: Run, clean: Run, cured: Run) -> Outcome:
    fault, steps = run.fault, run.job.steps
    span = fault.first_step, fault.last_step
    named = [finding for finding in run.findings if names(finding, fault)]
    blames_others = any(f["kind"] == "straggler" and f not in named for f in run.findings)
    return Outcome(
        run,
        cost=run.mean(*span) / clean.mean(*span) - 1,
        saved=1 - cured.mean(1, steps) / run.mean(1, steps),
        is_right=bool(named) and named[0] == run.findings[0] and not blames_others,
        lost_share=sum(finding["lost_share"] or 0 for finding in named),
    )


def describe(run: Run) -> str:
    job, fault = run.job, run.fault
    text = f"{run.name} {job.wrapper} {job.schedule or ''} {job.stages}x{job.replicas}"
    if fault:
        text += (
            f", {fault.kind} {fault.ranks} {fault.phase} in {fault.first_step}-{fault.last_step}"
        )
    found = (
        f"{f['kind']} {f['ranks']} {f['cause']} {f['lost_share'] or 0:.2f}" for f in run.findings
    )
    return f"{' '.join(text.split())}: {'; '.join(found) or 'no finding'}"


def print_breakdown(costly: list[Outcome]) -> None:
    for key in (lambda r: r.job.method, lambda r: r.fault.kind, lambda r: r.fault.phase):
        cases = Counter(key(each.run) for each in costly)
        right = Counter(key(each.run) for each in costly if each.is_right)
        print("   ", ", ".join(f"{name} {right[name]}/{cases[name]}" for name in sorted(cases)))


def print_noise(clean: Iterable[Run]) -> None:
    """What the savings are measured against is itself only so steady."""
    drifts = []
    for run in clean:
        half = run.job.steps // 2
        drifts.append(abs(run.mean(1, half) / run.mean(half + 1, run.job.steps) - 1))
    print(
        f"the machine's noise: the halves of a clean run differ by {statistics.median(drifts):.1%}"
        f" (median), {max(drifts):.1%} at most"
    )


def score(folder: Path, is_verbose: bool) -> bool:
    """Prints the figures, and returns whether all meet their targets."""
    runs = [read_run(case) for case in sorted(folder.glob("*.json"))]
    clean = {run.job.seed: run for run in runs if run.fault is None}
    even = {run.name.removesuffix("-even"): run for run in runs if run.name.endswith("-even")}
    outcomes = [
        judge(run, clean[run.job.seed], even.get(run.name, clean[run.job.seed]))
        for run in runs
        if run.fault and not run.name.endswith("-even")
    ]
    costly = [each for each in outcomes if each.cost >= LEAST_COST]
    if not costly:
        raise SystemExit(f"{folder} has no run whose fault costs {LEAST_COST:.0%} of a step")
    alarms = [run for run in clean.values() if run.findings]
    for each in outcomes if is_verbose else costly:
        label = "ok" if abs(each.error) <= TARGET_ERROR else "share"
        label = label if each.is_right else "wrong" if each in costly else "small"
        if is_verbose or label != "ok":
            print(f"{label:5} {describe(each.run)} (cost {each.cost:.2f}, saved {each.saved:.2f})")
    for run in alarms:
        print(f"alarm {describe(run)}")

    right = sum(each.is_right for each in costly)
    errors = [abs(each.error) for each in costly]
    close = sum(error <= TARGET_ERROR for error in errors)
    print(f"{len(outcomes)} faults, of which {len(costly)} cost {LEAST_COST:.0%} of a step or more")
    print(
        f"rank and cause right: {right} of {len(costly)}, {right / len(costly):.1%} "
        f"(target {TARGET_RIGHT:.0%})"
    )
    print_breakdown(costly)
    print(f"clean runs with any finding: {len(alarms)} of {len(clean)} (target 1 in 50)")
    print(
        f"lost_share within {TARGET_ERROR} of the measured saving: {close} of {len(costly)}; "
        f"median error {statistics.median(errors):.3f}, largest {max(errors):.3f}"
    )
    print_noise(clean.values())
    enough = TARGET_RIGHT * len(costly)
    return right >= enough and close >= enough and len(alarms) <= TARGET_ALARMS * len(clean)
