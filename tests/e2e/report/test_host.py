"""The host's readings of real processes, and their findings."""

import json
import sys
from pathlib import Path

import pytest
from harness import ROOT, SH_RANK, WORKLOADS, findings

MIB = 2**20


def run_on_host(trainprof, fault, *options):
    result = trainprof.run(*options, "--", sys.executable, WORKLOADS / "on_host.py", fault)
    assert result.returncode == 0, result.stderr
    return trainprof.summary()


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="no run-queue times")
def test_a_busy_process_on_the_ranks_core_is_named(trainprof):
    report = run_on_host(trainprof, "share_a_core")
    found = [each for each in report["findings"] if each["cause"] == "cpu_contention"]
    assert {each["evidence"]["knob"] for each in found} == {"neighbour"}
    host = report["ranks"][0]["host"]
    assert host["cpus"] == 1
    assert host["run_queue_seconds"] > 0.5
    assert host["cpu_seconds"] - host["children_cpu_seconds"] > 0.9
    assert host["children_cpu_seconds"] > 0.5


def test_a_leak_has_its_rank_its_rate_and_the_time_left(trainprof):
    report = run_on_host(trainprof, "keep_memory", "--nproc-per-node=2")
    [finding] = findings(report, "host_memory_growth")
    evidence = finding["evidence"]
    assert (finding["ranks"], evidence["process"]) == ([1], "rank")
    assert evidence["bytes_per_step"] == pytest.approx(3 * MIB, rel=0.1)
    assert evidence["steps_left"] == pytest.approx(evidence["left_bytes"] / (3 * MIB), rel=0.1)
    peaks = [rank["host"]["peak_memory_bytes"] for rank in report["ranks"]]
    assert peaks[1] - peaks[0] == pytest.approx(300 * MIB, rel=0.1)
    assert trainprof.report(trainprof.out / "telemetry")["cross_rank"] == report["cross_rank"]


def test_forked_workers_count_only_the_pages_that_they_copy(trainprof):
    report = run_on_host(trainprof, "copy_pages", "--sample-rate=0")
    [finding] = findings(report, "host_memory_growth")
    assert finding["evidence"]["process"] == "loader_worker"
    assert finding["evidence"]["bytes_per_step"] == pytest.approx(3 * MIB, rel=0.3)
    host = report["ranks"][0]["host"]
    assert host["workers"] == 2
    assert 650 * MIB < host["peak_memory_bytes"] < 800 * MIB


def test_the_totals_of_a_program_in_c_cover_all_its_attempts(trainprof):
    attempt = f"TORCHELASTIC_RESTART_COUNT={{}} RANK=0 WORLD_SIZE=1 {SH_RANK} steps:30:1:10"
    trainprof.run("--step-range=step", "sh", "-c", f"{attempt.format(0)}; {attempt.format(1)}")
    parts = [
        json.loads(trainprof("report", trainprof.out, "--json", "--attempt", number).stdout)
        for number in (1, 2)
    ]
    hosts = [part["ranks"][0]["host"] for part in parts]
    whole = trainprof.summary()["ranks"][0]["host"]
    assert whole["minor_faults"] == sum(host["minor_faults"] for host in hosts) > 0
    assert whole["peak_memory_bytes"] == max(host["peak_memory_bytes"] for host in hosts)


def test_a_run_without_readings_has_no_host(trainprof):
    assert {rank["host"] for rank in trainprof.report(ROOT / "tests/runs/format-2")["ranks"]} == {
        None
    }
