"""Judges the reports on accuracy.py's runs against the faults that were planted in them."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from accuracy_cases import PHASES, Case, Fault, is_on_device, manner_of

RIGHT_GOALS = {0.05: 0.95, 0.15: 0.99}  # of the faults from that size
LEAST_SIZE, ERROR_GOAL, ALARM_GOAL = min(RIGHT_GOALS), 0.03, 0.01
LINE_SIZE, LINE_GOAL = 0.10, 0.95


@dataclass
class Run:
    case: Case
    # With all faults, without each one, and with none; None if the job failed or lacks steps.
    variant_seconds: list[float] | None
    findings: list[dict]
    is_sized: bool  # or else `variant_seconds` are as they were drawn
    lines: list[dict | None]  # for each fault, the planted one


def read_run(truth_file: Path, program: Path) -> Run:
    truth = json.loads(truth_file.read_text())
    case = Case.from_json(truth["case"])
    lines = truth.get("lines", [None] * len(case.faults))
    run = Run(case, truth["variant_seconds"], [], truth.get("is_sized", True), lines)
    if run.variant_seconds is not None:
        command = [program, "report", truth_file.with_suffix(""), "--json"]
        report, job = json.loads(subprocess.check_output(command)), run.case.job
        run.findings = report["findings"]
        counts = [(rank["steps"] or {}).get("count") for rank in report["ranks"]]
        if counts != [job.steps] * job.ranks:  # or else it could pass for a clean run
            run.variant_seconds = None
    return run


def is_about(finding: dict, fault: Fault) -> bool:
    """Whether it has the fault's cause, and blames no rank that is free of it."""
    kind, cause = finding["kind"], finding["cause"]
    if kind == "unexplained" or not {*finding["ranks"]} <= {*fault.ranks}:
        return False
    if fault.scope == "stage":
        return kind == "stage_imbalance"
    if fault.scope == "all" and kind in ("straggler", "moving_straggler", "stage_imbalance"):
        return False
    if fault.place == "any":
        return kind == "moving_straggler" and cause in (*PHASES, None)
    if fault.place == "kernels":  # where all GPUs slow down together, none shows what is usual
        return cause == "gpu_compute" or (fault.scope == "all" and cause in ("forward", "backward"))
    return cause == fault.place


@dataclass
class Outcome:
    run: Run
    fault: Fault
    size: float  # the share of the time in steps that removing it saves
    size_if_last: float  # the share that it saves once the case's other fault is gone
    reported: float  # 0 if no finding is about it
    is_right: bool
    planted: dict | None
    hotspot: dict | None  # the first, of the findings about it

    @property
    def has_right_line(self) -> bool:
        return self.hotspot is not None and self.planted.items() <= self.hotspot.items()

    @property
    def is_on_device(self) -> bool:
        return is_on_device(self.run.case.job, self.fault.place)

    @property
    def error(self) -> float:
        """Two faults may hide each other. Then either order of removing them is a right answer."""
        least, most = sorted((self.size, self.size_if_last))
        return self.reported - min(max(self.reported, least), most)


def stray_findings(run: Run) -> list[dict]:
    faults = run.case.faults
    return [each for each in run.findings if not any(is_about(each, fault) for fault in faults)]


def first_hotspot(findings: list[dict]) -> dict | None:
    """With its file's name alone, so that kept runs can be scored in another checkout."""
    for finding in sorted(findings, key=lambda each: -(each["lost_share"] or 0)):
        for hotspot in finding.get("hotspots") or []:
            return {**hotspot, "file": Path(hotspot["file"]).name}
    return None


def judge(run: Run) -> list[Outcome]:
    faults, ranks = run.case.faults, run.case.job.ranks
    at_fault = {rank for fault in faults if fault.scope != "all" for rank in fault.ranks}
    blames_others = any(
        len(each["ranks"]) < ranks and not {*each["ranks"]} <= at_fault
        for each in stray_findings(run)
    )
    outcomes = []
    for index, fault in enumerate(faults):
        whole, *without, none = run.variant_seconds
        without_it, alone = (without[index], without[1 - index]) if without else (none, whole)
        found = [each for each in run.findings if is_about(each, fault)]
        named = {rank for each in found for rank in each["ranks"] or range(ranks)}
        outcomes.append(
            Outcome(
                run,
                fault,
                size=(whole - without_it) / whole,
                size_if_last=(alone - none) / whole,
                reported=sum(each["lost_share"] or 0 for each in found),
                is_right=named == {*fault.ranks} and not blames_others,
                planted=run.lines[index],
                hotspot=first_hotspot(found),
            )
        )
    return outcomes


def describe_fault(fault: Fault) -> str:
    ranks = "all ranks" if fault.scope == "all" else fault.ranks
    steps = f"{len(fault.steps)} steps of {fault.steps[0]}-{fault.steps[-1]}"
    place = f"{fault.place} {fault.manner}".rstrip()
    return f"{place} {fault.shape} on {ranks} in {steps}"


def print_run(label: str, run: Run, detail: str = "") -> None:
    job = run.case.job
    print(
        f"{label:6} {run.case.seed:05} {job.device} {job.framework} x{job.ranks} {detail}".rstrip()
    )
    for each in run.findings:
        share = each["lost_share"] or 0
        print(f"{'':13}{each['kind']} {each['ranks']} {each['cause']} {share:.3f} {each['steps']}")
        for hotspot in (each.get("hotspots") or [])[:2]:
            place = f"{Path(hotspot['file']).name}:{hotspot['line']}"
            print(
                f"{'':15}{place} {hotspot['process']} {hotspot['state']} {hotspot['seconds']:.3f}"
            )


def label_of(outcome: Outcome) -> str:
    is_miscosted = outcome.run.is_sized and abs(outcome.error) > ERROR_GOAL
    if not outcome.is_right or is_miscosted:
        return "small" if outcome.size < LEAST_SIZE else "cost" if outcome.is_right else "wrong"
    if outcome.planted and outcome.size >= LINE_SIZE and not outcome.has_right_line:
        return "line"
    return "host" if outcome.is_on_device and outcome.hotspot else "ok"


def print_misses(runs: list[Run], outcomes: list[Outcome], is_verbose: bool) -> None:
    for each in outcomes:
        label = label_of(each)
        if is_verbose or label not in ("ok", "small"):
            detail = f"{describe_fault(each.fault)}: saves {each.size:.3f}"
            if each.planted:
                detail += " at {file}:{line}".format(**each.planted)
            for other in each.run.case.faults:
                if other is not each.fault:
                    detail += f" ({each.size_if_last:.3f} without {describe_fault(other)})"
            print_run(label, each.run, detail)
    for run in runs:
        if run.variant_seconds is None:
            print_run("failed", run)
        elif not run.case.faults and run.findings:
            print_run("alarm", run)


def print_breakdown(outcomes: list[Outcome], is_right: Callable[[Outcome], bool]) -> None:
    for key in (
        lambda each: f"{each.run.case.job.device} {each.run.case.job.framework}",
        lambda each: f"{each.fault.scope} {each.fault.shape}",
        lambda each: each.fault.place,
        lambda each: manner_of(each.run.case.job, each.fault) or "no one line",
        lambda each: "in a pair" if len(each.run.case.faults) == 2 else "alone",
    ):
        counts = Counter(map(key, outcomes))
        right = Counter(key(each) for each in outcomes if is_right(each))
        print(" ", ", ".join(f"{name} {right[name]}/{counts[name]}" for name in sorted(counts)))


def print_row(what: str, count: int, total: int, goal: str = "", is_met: bool = True) -> bool:
    verdict = f"{goal}: {'met' if is_met else 'missed'}" if goal and total else goal
    share = f", {count / total:.1%}" if total else ""
    print(f"| {what} | {count} of {total}{share} | {verdict} |")
    return is_met


def print_spread(what: str, errors: list[float]) -> None:
    if errors:
        median, largest = statistics.median(errors), max(errors)
        print(f"{what}: median {median:.3f}, largest {largest:.3f}, of {len(errors)}")


def score(folder: Path, program: Path, only: set[str], is_verbose: bool) -> bool:
    """Prints each miss and the figures, and returns whether all goals are met."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = pool.map(lambda file: read_run(file, program), sorted(folder.glob("*.json")))
    runs = [run for run in runs if only <= run.case.labels]
    if not runs:
        raise SystemExit(f"{folder} has no such case")
    finished = [run for run in runs if run.variant_seconds is not None]
    clean = [run for run in finished if not run.case.faults]
    faulty = [run for run in finished if run.case.faults]
    outcomes = [each for run in faulty for each in judge(run)]
    costly = [each for each in outcomes if each.size >= LEAST_SIZE]
    print_misses(runs, outcomes, is_verbose)

    print("\n| | result | goal |\n|---|---|---|")
    met = []
    for size, goal in RIGHT_GOALS.items():
        rights = [each.is_right for each in outcomes if each.size >= size]
        what, is_met = (
            f"rank and cause right, faults from {size:.0%}",
            sum(rights) >= goal * len(rights),
        )
        met.append(print_row(what, sum(rights), len(rights), f"{goal:.0%}", is_met))
    planted = [each for each in outcomes if each.planted and each.size >= LINE_SIZE]
    right = sum(each.has_right_line for each in planted)
    what, is_met = (
        f"first hotspot right, faults from {LINE_SIZE:.0%}",
        right >= LINE_GOAL * len(planted),
    )
    met.append(print_row(what, right, len(planted), f"{LINE_GOAL:.0%}", is_met))
    blamed = [each.hotspot is not None for each in outcomes if each.is_on_device]
    print_row("a hotspot where no host line is at fault", sum(blamed), len(blamed))
    errors = [abs(each.error) for each in costly if each.run.is_sized]
    close = sum(error <= ERROR_GOAL for error in errors)
    what = f"cost within {ERROR_GOAL}, faults from {LEAST_SIZE:.0%}"
    met.append(print_row(what, close, len(errors), "all", close == len(errors)))
    alarms = sum(bool(run.findings) for run in clean)
    is_met = alarms <= ALARM_GOAL * len(clean)
    met.append(
        print_row("clean runs with any finding", alarms, len(clean), f"{ALARM_GOAL:.0%}", is_met)
    )
    small = [each.is_right for each in outcomes if each.size < LEAST_SIZE]
    print_row(f"rank and cause right, faults under {LEAST_SIZE:.0%}", sum(small), len(small))
    strays = sum(bool(stray_findings(run)) for run in faulty)
    print_row("faulty runs with a finding that fits no fault", strays, len(faulty))
    contended = sum(any(each["cause"] == "cpu_contention" for each in run.findings) for run in runs)
    print_row("runs with `cpu_contention`, which is never planted", contended, len(finished))
    print_row(
        "cases whose job failed or was not recorded in full", len(runs) - len(finished), len(runs)
    )

    print(f"\nright, of the faults from {LEAST_SIZE:.0%}:")
    print_breakdown(costly, lambda each: each.is_right)
    print(f"first hotspot right, of the faults from {LINE_SIZE:.0%}:")
    print_breakdown(planted, lambda each: each.has_right_line)
    print_spread("error of a cost", errors)
    controls = [run.variant_seconds for run in clean if run.variant_seconds]
    print_spread("error of a measured size, in clean jobs", [abs(1 - b / a) for a, b in controls])
    return all(met) and len(finished) == len(runs)
