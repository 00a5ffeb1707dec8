"""Jobs that run for weeks: restarts, what is stored, and captures at any age."""

import json
import signal
import subprocess

import pytest
from exports import export, rows
from harness import (
    BUILD,
    RANK,
    SH_RANK,
    TIMEOUT,
    TOKEN,
    count,
    findings,
    free_port,
    prose,
    wait_until,
)
from stalling import suspend
from torch_traces import python

STEPS = "--step-range=step"
# Rank 1 loads data slowly and is then killed. After the restart both make two steps.
SLOW_THEN_SHORT = f"""
{SH_RANK} 0@phases:40:1:20 1@phases:40:21:0 ranges:before:3 1@kill
TORCHELASTIC_RESTART_COUNT=1 {SH_RANK} ranges:after:5 phases:2:1:0
"""


def report_of(trainprof, *options):
    result = trainprof("report", trainprof.out, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def bytes_stored(folder):
    return sum(file.stat().st_size for file in folder.rglob("process-*.tpr"))


def test_the_report_is_of_all_attempts_and_each_can_be_picked(trainprof):
    printed = trainprof.run("--nproc-per-node=2", "sh", "-c", SLOW_THEN_SHORT).stderr
    whole = trainprof.summary()
    assert whole == trainprof.report()
    told = [(each["kind"], each["ranks"], each["attempts"]) for each in whole["findings"]]
    assert ("straggler", [1], [1]) in told
    assert told[-1] == ("crash", [1], [1])
    assert "Rank 1 " in printed
    assert "This was in attempt 1." in trainprof.full_text()
    outline = [(each["steps"], each["ending"]) for each in whole["attempts"]]
    assert outline == [(40, "crash"), (2, None)]
    for rank in whole["ranks"]:
        assert (rank["state"], rank["steps"]["count"]) == ("exited", 42)
        assert (count(rank, "before"), count(rank, "after")) == (3, 5)

    first, second = (report_of(trainprof, "--attempt", number) for number in (1, 2))
    assert (first["ranks"][1]["state"], first["ranks"][1]["steps"]["count"]) == ("killed", 40)
    assert (second["job"]["attempt"], second["findings"], second["other_attempts"]) == (2, [], [])
    parts = sum(each["ranks"][1]["steps"]["total"] for each in (first, second))
    assert whole["ranks"][1]["steps"]["total"] == pytest.approx(parts)
    assert (
        findings(whole, "straggler")[0]["lost_share"]
        < findings(first, "straggler")[0]["lost_share"]
    )

    steps = "SELECT attempt, count(*) FROM steps GROUP BY attempt"
    ranges = "SELECT name, count(*) FROM spans WHERE kind = 'range' GROUP BY name"
    timeline = export(trainprof, trainprof.out, "all.sqlite")
    assert rows(timeline, steps) == [(1, 80), (2, 4)]
    assert rows(timeline, ranges) == [("after", 10), ("before", 6)]
    assert rows(export(trainprof, trainprof.out, "2.sqlite", "--attempt=2"), steps) == [(2, 4)]

    compared = trainprof("diff", "--json", "--attempt=2", trainprof.out, trainprof.out)
    assert json.loads(compared.stdout)["after"]["steps"] <= 2
    gate = trainprof("diff", "--fail-slower=5", trainprof.out, trainprof.out)
    assert gate.returncode == 1
    assert "AFTER crashed in step 41 (attempt 1)" in prose(gate.stdout)
    assert "AFTER had 2 attempts, and the steps of attempt 1 are compared" in prose(gate.stdout)
    for verb in (["report"], ["export", "-o", "3.json"], ["diff", trainprof.out]):
        refused = trainprof(*verb, trainprof.out, "--attempt=3")
        assert refused.returncode == 2
        assert "--attempt 3: the job had 2 attempts" in refused.stderr


def test_a_fault_of_one_attempt_is_told_with_its_share_of_all(trainprof):
    slow = f"{SH_RANK} 0@phases:30:1:20 1@phases:30:21:0"
    script = f"{slow}; TORCHELASTIC_RESTART_COUNT=1 {SH_RANK} phases:30:21:0"
    trainprof.run("--nproc-per-node=2", "sh", "-c", script)
    [finding] = findings(trainprof.summary(), "straggler")
    assert finding["lost_share"] < 0.8
    assert finding["message"].endswith(f"all attempts' time, it costs {finding['lost_share']:.0%}.")


def start_node(trainprof, port, node, nodes, *words):
    options = [STEPS, f"--nnodes={nodes}", "--nproc-per-node=1", "--master-addr=127.0.0.1"]
    return trainprof.start(*options, "--control-port", port, "--node-rank", node, *words, env=TOKEN)


@pytest.mark.parametrize("failed", [0, 1])
def test_a_false_start_of_one_node_is_no_part_of_the_job_that_follows(trainprof, failed):
    port = free_port()
    start_node(trainprof, port, failed, 2, "--", RANK, "steps:1:1", "kill").communicate(
        None, TIMEOUT
    )
    real = ["-f", "--", RANK, "pause:go", "steps:5:1"]
    nodes = [start_node(trainprof, port, 1 - failed, 2, *real)]
    wait_until((trainprof.folder / f"go.{1 - failed}").exists, "the other node has begun")
    nodes.append(start_node(trainprof, port, failed, 2, *real))
    trainprof.paused("go", 2)
    for node in nodes:
        trainprof.finish(node)
    report = trainprof.report()
    assert (report["job"]["exit_code"], report["other_attempts"]) == (0, [])
    assert not findings(report, "crash")
    assert [rank["steps"]["count"] for rank in report["ranks"]] == [5, 5]


def test_a_node_that_fails_at_once_and_is_started_again_is_no_crash(trainprof):
    port = free_port()
    real = ["-f", "--", RANK, "pause:go", "steps:5:1"]
    nodes = [start_node(trainprof, port, 0, 2, *real)]
    wait_until((trainprof.folder / "go.0").exists, "the leader has begun")
    start_node(trainprof, port, 1, 2, "-f", "--", "false").communicate(None, TIMEOUT)
    nodes.append(start_node(trainprof, port, 1, 2, *real))
    trainprof.paused("go", 2)
    for node in nodes:
        trainprof.finish(node)
    report = trainprof.report()
    assert (report["job"]["exit_code"], findings(report, "crash")) == (0, [])
    assert [node["exit_code"] for node in report["nodes"]] == [0, 1, 0]


def capture_by_hand(trainprof, jobs, ranks):
    """The ranks wait at `old`, then make steps and wait at `go`. Returns the report."""
    started = trainprof("start", "--session=s", "--steps=2")
    assert started.returncode == 0, started.stderr
    trainprof.resume("old")
    trainprof.paused("go", ranks)
    for job in jobs:
        trainprof.finish(job)
    report = trainprof.report()
    [_, capture] = report["captures"]
    assert (capture["closed_by"], capture["last_step"] - capture["first_step"]) == ("steps", 1)
    assert [rank["complete"] and rank["events"] > 0 for rank in capture["ranks"]] == [True] * ranks
    return report


def wait_for_capture_to_close(trainprof):
    def has_closed():
        status = trainprof("status", "--session=s", "--json")
        return status.returncode == 0 and not json.loads(status.stdout)["capturing"]

    wait_until(has_closed, "the capture closes")


def test_the_default_capture_of_a_long_job_ends_and_start_still_works(trainprof):
    script = ["updates:10001:1", "pause:old", "updates:30000:1", "pause:go"]
    job = trainprof.start("--session=s", RANK, *script)
    trainprof.paused("old")
    wait_for_capture_to_close(trainprof)
    report = capture_by_hand(trainprof, [job], 1)
    assert report["captures"][0]["closed_by"] == "age"
    assert "The default capture ended by itself after step 10001" in " ".join(report["notes"])
    [rank] = report["ranks"]
    assert (rank["steps"]["count"], count(rank, "optimizer 1")) == (40_001, 10_003)
    assert not list(trainprof.out.rglob("*.recent.tpr"))


def test_the_limit_is_that_of_all_nodes_and_start_works_after_it(trainprof):
    port = free_port()
    words = ["--session=s", "--max-detail=256K", "--", RANK, "steps:100:3000:1", "pause:old"]
    words += ["steps:150:5", "pause:go"]  # `start` picks a step that is 0.1 s ahead
    nodes = [start_node(trainprof, port, node, 4, *words) for node in range(4)]
    trainprof.paused("old", 4)
    wait_for_capture_to_close(trainprof)

    def states():
        status = json.loads(trainprof("status", "--session=s", "--json").stdout)
        return [node["state"] for node in status["nodes"]]

    wait_until(lambda: states() == ["reached"] * 4, "all nodes join")
    report = capture_by_hand(trainprof, nodes, 4)
    assert report["captures"][0]["closed_by"] == "limit"
    assert 128 << 10 < bytes_stored(trainprof.out) < 320 << 10  # with telemetry


def test_a_rank_that_is_first_read_late_gets_only_its_nodes_share_of_the_limit(trainprof):
    port = free_port()
    words = ["--max-detail=128K", "--", RANK, "pause:begin", "steps:100:3000", "pause:go"]
    nodes = [start_node(trainprof, port, node, 2, *words) for node in range(2)]
    trainprof.paused("begin", 2)
    for node in nodes:
        suspend(node.pid)
    trainprof.resume("begin")
    trainprof.paused("go", 2)
    for node in nodes:
        node.send_signal(signal.SIGCONT)
    for node in nodes:
        trainprof.finish(node)
    assert 64 << 10 < bytes_stored(trainprof.out) < 160 << 10  # with telemetry


def test_the_files_of_another_backend_count_towards_the_limit(trainprof):
    options = ["--backend=torch", "--steps=2-400,3000", "--max-detail=64K"]
    script = """if True:
        import pathlib, time, torch
        weight = torch.zeros(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for step in range(1, 3002):
            weight.sum().backward()
            optimizer.step()
            while step == 410 and not pathlib.Path("go").exists():
                time.sleep(0.01)
    """
    job = trainprof.start(*options, "--", python(), "-c", script)
    manifest = trainprof.out / "run.json"
    wait_until(lambda: manifest.exists() and "size limit" in manifest.read_text(), "it is reached")
    assert "The captures have reached their size limit of 64 KiB" in trainprof.finish(job)
    assert [folder.name for folder in trainprof.out.glob("capture-*")] == ["capture-1"]


def test_a_long_jobs_latest_steps_outlast_a_killed_trainprof(trainprof):
    script = ["train:20000", "pause:old", "train:7", "pause:go"]
    job = trainprof.start("--capture-range=manual", RANK, *script)
    trainprof.paused("old")
    assert trainprof.report()["ranks"][0]["steps"]["count"] == 20_000
    trainprof.resume("old")
    trainprof.paused("go")
    assert trainprof.report()["ranks"][0]["steps"]["count"] == 20_007
    job.send_signal(signal.SIGKILL)
    trainprof.finish(job)
    assert list(trainprof.out.rglob("*.recent.tpr"))
    [rank] = trainprof.report()["ranks"]
    totals = [rank["steps"], rank["timers"]["timer"], rank["counters"]["loss"]]
    assert [each["count"] for each in totals] == [20_007] * 3


@pytest.mark.parametrize("detail", ["ranges=3000", "collectives=300"])
def test_chosen_steps_are_exported_as_they_are_in_the_whole(trainprof, detail):
    subprocess.run(
        [BUILD / "tests" / "synthetic_run", trainprof.out, "ranks=2", "steps=60", "gpu=1", detail],
        check=True,
    )
    whole = export(trainprof, trainprof.out, "whole.sqlite")
    part = export(trainprof, trainprof.out, "part.sqlite", "--steps=11-12,40")
    for table, columns in {
        "steps": "*",
        "counters": "*",
        "spans": "rank, step, kind, name, begin_ns, end_ns",
        "gpu_events": "rank, step, name, begin_ns, end_ns, launch_id IS NULL",
        "collectives": "rank, step, sequence, kernel_id IS NULL",
    }.items():
        query = f"SELECT {columns} FROM {table}"
        assert rows(part, query) == rows(whole, query + " WHERE step IN (11, 12, 40)")
    assert len(rows(part, "SELECT id FROM spans")) > 5000
