"""Whatever breaks, the job is unharmed and the report says what is missing."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from harness import (
    BUILD,
    PROGRAM,
    RANK,
    SH_RANK,
    TIMEOUT,
    children,
    count,
    findings,
    is_alive,
    process_state,
    prose,
    shared_file,
    tool,
    wait_until,
)

STEPS = ["--step-range", "step"]


def stored(rank):
    kinds = [*rank["ranges"].values(), *rank["timers"].values(), rank["steps"] or {"count": 0}]
    return sum(stats["count"] for stats in kinds)


def steps_on_disk(trainprof):
    """Of a copy, since a report on the live run would ask it to write."""
    copy = trainprof.folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(trainprof.out, copy, ignore=shutil.ignore_patterns(".*", "*.partial"))
    return [rank["steps"] and rank["steps"]["count"] for rank in trainprof.report(copy)["ranks"]]


def test_workers_that_are_killed_with_their_launcher_keep_their_finished_steps(trainprof):
    worker = f"RANK=$rank WORLD_SIZE=4 {SH_RANK} steps:20:5 push:step pause:never"
    job = trainprof.start(*STEPS, "sh", "-c", f"for rank in 0 1 2 3; do {worker} & done; wait")
    workers = trainprof.paused("never", 4)
    [launcher] = [pid for pid in children(job.pid) if children(pid)]
    for pid in [*workers[1:], launcher, workers[0]]:
        os.kill(pid, signal.SIGKILL)
    assert job.wait(TIMEOUT) == 137
    ranks = trainprof.report()["ranks"]
    assert [(r["steps"]["count"], count(r, "work")) for r in ranks] == [(20, 100)] * 4


def test_32_ranks_that_are_told_to_end_and_then_killed_with_trainprof_keep_their_data(trainprof):
    script = f"trap '' TERM; exec {SH_RANK} pause:warned steps:10:5 pause:never"
    job = trainprof.start(*STEPS, "--nproc-per-node=32", "sh", "-c", script, start_new_session=True)
    trainprof.paused("warned", 32)
    os.killpg(job.pid, signal.SIGTERM)
    trainprof.resume("warned")
    ranks = trainprof.paused("never", 32)
    try:
        wait_until(lambda: steps_on_disk(trainprof) == [10] * 32, "the steps are written unasked")
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        print(job.communicate()[1], job.returncode, steps_on_disk(trainprof))
    assert job.wait(TIMEOUT) == -signal.SIGKILL
    wait_until(lambda: not any(map(is_alive, ranks)), "the ranks are dead")
    assert [count(rank, "work") for rank in trainprof.report()["ranks"]] == [50] * 32


def test_sigkill_two_seconds_after_sigterm_loses_nothing_from_before_sigterm(trainprof):
    script = f"trap '' TERM; exec {SH_RANK} pause:ready steps:50:5 pause:warned steps:100000:5:5"
    job = trainprof.start(*STEPS, "--nproc-per-node=4", "sh", "-c", script, start_new_session=True)
    trainprof.paused("ready", 4)
    trainprof.resume("ready")
    trainprof.paused("warned", 4)
    os.killpg(job.pid, signal.SIGTERM)
    trainprof.resume("warned")
    time.sleep(2)  # as a scheduler does
    os.killpg(job.pid, signal.SIGKILL)
    assert job.wait(TIMEOUT) == -signal.SIGKILL
    report = trainprof.report()
    assert [
        rank["steps"]["count"] > 50 and count(rank, "work") > 250 for rank in report["ranks"]
    ] == [True] * 4
    assert "unfinished" in report["notes"][0]


def test_a_killed_rank_keeps_every_range_that_it_closed_and_is_named(trainprof):
    script = ["steps:7:1000", "push:all_reduce", "pause:go", "2@kill", "pause:never"]
    job = trainprof.start(*STEPS, "--nproc-per-node", 4, RANK, *script)
    trainprof.paused("go", 4)
    message = prose(trainprof.finish(job))
    summary = trainprof.summary()
    assert job.returncode == 137
    assert [count(rank, "work") for rank in summary["ranks"]] == [7000] * 4
    assert (summary["ranks"][2]["state"], summary["ranks"][2]["signal"]) == ("killed", 9)
    assert [finding["ranks"] for finding in findings(summary, "crash")] == [[2]]
    assert 'first to die: it was killed by SIGKILL after step 7, inside the range "all_' in message


def test_a_rank_killed_under_another_launcher_is_named(trainprof):
    script = f"RANK=1 {SH_RANK} steps:3:10 kill; RANK=0 {SH_RANK} steps:3:10 exit:1"
    assert trainprof.run("sh", "-c", script).returncode == 1
    summary = trainprof.summary()
    assert findings(summary, "crash")[0]["ranks"] == [1]
    assert (summary["ranks"][0]["state"], summary["ranks"][0]["exit_code"]) == ("failed", 1)


def test_a_rank_that_fails_before_it_connects_is_blamed_not_its_victim(trainprof):
    script = f"[ $RANK = 1 ] && exec {SH_RANK} pause:go exit:3; exec {SH_RANK} steps:1:1 pause:x"
    launcher = [tool("torchrun"), "--standalone", "--nproc-per-node=2", "--no-python"]
    job = trainprof.start("--", *launcher, "sh", "-c", script)
    trainprof.paused("x")
    assert "Rank 1 probably failed before" in trainprof.finish(job)
    assert findings(trainprof.summary(), "crash")[0]["ranks"] == [1]


ABORTS = """
import os, trainprof
class AbortsInShutdown:
    def __del__(self, abort=os.abort):
        abort()
if os.environ["RANK"] == "1":
    kept = AbortsInShutdown()
for step in range(3):
    trainprof.step()
"""


@pytest.mark.parametrize(
    ("last_line", "verdict"),
    [
        ("", "had finished training: it was killed by SIGABRT as it exited, after step 3."),
        ("kept = None", "was the first to die: it was killed by SIGABRT after step 3."),
        ("os.environ['RANK'] == '0' and trainprof.step()", "was the first to die"),
        ("assert os.environ['RANK'] == '0'", "was the first to die: it raised AssertionError"),
    ],
)
def test_a_rank_that_aborts_is_said_to_have_finished_only_if_it_had(trainprof, last_line, verdict):
    ranks = 'ulimit -c 0; for RANK in 0 1; do export RANK; WORLD_SIZE=2 "$@"; done'
    result = trainprof.run("sh", "-c", ranks, "-", sys.executable, "-c", ABORTS + last_line)
    assert result.returncode == 134
    [crash] = findings(trainprof.summary(), "crash")
    assert crash["ranks"] == [1]
    assert verdict in crash["message"]


def test_a_statically_linked_program_runs_unrecorded(trainprof):
    result = trainprof.run(BUILD / "tests" / "static_rank")
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert "Statically linked programs" in prose(result.stderr)


def test_the_outside_nvtx_workload_is_counted_exactly(trainprof):
    source = shared_file("workloads/nvtx_load.cpp")
    cache = (BUILD / "CMakeCache.txt").read_text()
    headers = cache.split("NVTX3_INCLUDE_DIR:PATH=")[1].splitlines()[0]
    program = trainprof.folder / "nvtx_load"
    compiler = [tool("c++"), "-std=c++17", "-pthread", "-I", headers]
    subprocess.run([*compiler, source, "-o", program, "-ldl"], check=True)
    load = "--steps 10 --ranges 5000 --threads 4 --kill-rank 1 --kill-after 6"
    assert trainprof.run(*STEPS, "--nproc-per-node", 2, program, *load.split()).returncode == 137
    killed = trainprof.summary()["ranks"][1]
    assert (count(killed, "work"), killed["steps"]["count"], killed["dropped"]) == (120_000, 6, 0)


def test_the_job_outlives_a_killed_trainprof_and_the_recording_opens(trainprof):
    script = f"{SH_RANK} steps:5:100 pause:go steps:5:1000000"
    script += f" && {SH_RANK} steps:1:1 && echo done $RANK"
    job = trainprof.start(*STEPS, "--session=s", "--nproc-per-node=2", "sh", "-c", script)
    trainprof.paused("go", 2)
    ours = children(job.pid)
    wait_until(lambda: steps_on_disk(trainprof) == [5, 5], "the steps are written unasked")
    job.kill()
    job.wait()
    assert trainprof("run", "--session=s", "-o", "again", "true").returncode == 0
    trainprof.resume("go")
    assert sorted(job.communicate(timeout=TIMEOUT)[0].splitlines()) == ["done 0", "done 1"]
    wait_until(lambda: not any(map(is_alive, ours)), "nothing of the session is left")

    report = trainprof.report()
    assert [count(rank, "work") for rank in report["ranks"]] == [500, 500]
    assert [(rank["state"], rank["dropped"]) for rank in report["ranks"]] == [("unknown", None)] * 2
    assert report["job"]["exit_code"] is None
    assert "unfinished" in report["notes"][0]


def test_a_flooded_ring_drops_and_counts_ranges_but_no_step_or_timer(trainprof):
    job = trainprof.start(*STEPS, RANK, "pause:flood", "steps:10:300000", "timers:50", "pause:go")
    trainprof.paused("flood")
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(job.pid) == "T", "the agent stands still")
    trainprof.resume("flood")
    trainprof.paused("go")
    job.send_signal(signal.SIGCONT)
    message = trainprof.finish(job)
    summary = trainprof.summary()
    [rank] = summary["ranks"]
    assert job.returncode == 0
    assert rank["dropped"] > 1_000_000
    assert stored(rank) + rank["dropped"] == 3_000_000 + 10 + 10 + 50
    assert (rank["steps"]["count"], rank["timers"]["timer"]["count"]) == (10, 50)
    assert summary["captures"][0]["ranks"][0]["complete"] is False
    assert f"{rank['dropped']:,} events dropped on rank 0" in prose(message)


def test_a_rank_that_overwrites_its_ring_costs_only_that_ring(trainprof):
    script = ["ranges:first:1", "1@scribble", "threads:2:50"]
    assert trainprof.run("--nproc-per-node", 2, RANK, *script).returncode == 0
    summary = trainprof.summary()
    assert [(count(r, "work"), r["dropped"]) for r in summary["ranks"]] == [(100, 0), (100, None)]
    assert summary["notes"][0].startswith("Rank 1: The process overwrote a ring")


def on_small_disk(trainprof, prepare, *command):
    """Runs with the output on a real file system of 1 MB, and copies the run out afterwards."""
    mount = [tool("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*mount, "true"], check=False).returncode != 0:
        pytest.skip("this user may not mount a file system")
    script = f'mkdir disk && mount -t tmpfs -o size=1m none disk && {prepare} "$@"; status=$?; '
    script += "cp -r disk/run .; exit $status"
    full = [*mount, "sh", "-c", script, "-", PROGRAM, "run", "-o", "disk/run", *command]
    options = {"cwd": trainprof.folder, "env": trainprof.env, "text": True, "timeout": TIMEOUT}
    return subprocess.run(full, capture_output=True, check=False, **options)


def test_a_disk_that_fills_costs_detail_and_the_loss_is_counted(trainprof):
    result = on_small_disk(trainprof, "", *STEPS, RANK, "steps:300:100000", "exit:5")
    assert result.returncode == 5
    assert "No space left on device" in result.stderr
    summary = trainprof.summary()
    [rank] = summary["ranks"]
    assert rank["steps"]["count"] == 300
    assert rank["dropped"] > 0
    assert summary["captures"][0]["closed_by"] == "disk"
    assert trainprof.report() == summary


def test_a_disk_that_is_full_from_the_start_does_not_stop_the_job(trainprof):
    fill = "! cat /dev/zero >disk/filler 2>/dev/null &&"
    result = on_small_disk(trainprof, fill, *STEPS, RANK, "steps:3:10", "exit:5")
    assert result.returncode == 5
    assert "1 of 1 rank recorded" in result.stderr
    assert "events dropped on rank 0" in prose(result.stderr)


def test_events_that_could_not_be_written_are_counted_exactly(trainprof):
    job = trainprof.start(*STEPS, RANK, "steps:2:10", "pause:go", "timers:70")
    trainprof.paused("go")
    assert trainprof("stop").returncode == 0
    file = trainprof.out / "recording" / "process-0.tpr"
    file.rename(file.with_name("kept.tpr"))
    file.symlink_to("/dev/full")
    trainprof.finish(job)
    [rank] = trainprof.summary()["ranks"]
    assert (job.returncode, stored(rank), rank["dropped"]) == (0, 24, 70)


def test_detail_stops_at_its_limit_and_telemetry_goes_on(trainprof):
    trainprof.run(*STEPS, "--max-detail=100K", RANK, "steps:400:5000:1")
    summary = trainprof.summary()
    assert "closed at its size limit of 100 KiB" in trainprof.full_text()
    assert summary["ranks"][0]["steps"]["count"] == 400
    assert 0 < count(summary["ranks"][0], "work") < 2_000_000
    assert summary["captures"][0]["closed_by"] == "limit"
    assert (trainprof.out / "recording" / "process-0.tpr").stat().st_size < 110 * 1024


def test_a_rank_that_never_connects_is_listed_as_missing(trainprof):
    script = f'if [ "$RANK" = 2 ]; then exec env -i {SH_RANK} steps:1:1; fi; {SH_RANK} steps:1:1'
    result = trainprof.run("--nproc-per-node", 4, "sh", "-c", script)
    summary = trainprof.summary()
    missing = summary["ranks"][2]
    assert (missing["state"], missing["dropped"], missing["total_time"]) == ("missing", None, None)
    assert findings(summary, "missing_rank")[0]["ranks"] == [2]
    assert "Rank 2 is missing" in result.stderr
    assert "3 of 4 ranks recorded" in result.stderr


def test_a_cut_or_lost_file_is_missed_by_an_exact_count(trainprof):
    trainprof.run(*STEPS, "--nproc-per-node", 2, RANK, "steps:10:30000")
    cut, lost = sorted((trainprof.out / "recording").glob("process-*"))
    os.truncate(cut, cut.stat().st_size // 2)
    lost.unlink()
    report = json.loads(trainprof("report", "--json", trainprof.out).stdout)
    assert [stored(rank) + rank["dropped"] for rank in report["ranks"]] == [300_020] * 2
    assert min(stored(rank) for rank in report["ranks"]) == 0 < max(map(stored, report["ranks"]))
    assert "process-0.tpr is cut short" in trainprof.full_text()
    assert "recording/process-1.tpr is missing." in report["notes"]


def test_rank_files_may_have_any_names(trainprof):
    uneven = [f"{rank}@ranges:work:{rank}" for rank in range(4)]
    trainprof.run(*STEPS, "--nproc-per-node=4", RANK, "steps:3:10", *uneven)
    before = trainprof.report()
    assert [count(rank, "work") for rank in before["ranks"]] == [30, 31, 32, 33]
    seeded = random.Random(1)
    for file in sorted((trainprof.out / "recording").glob("process-*")):
        file.rename(file.with_name(f"node-{seeded.getrandbits(32):x}_rank{seeded.randrange(4)}"))
    assert trainprof.report() == before


def test_without_a_folder_for_its_sockets_the_job_runs_unrecorded(trainprof):
    script = "import trainprof; trainprof.step(); exit(6)"
    result = trainprof.run(sys.executable, "-c", script, env={"TRAINPROF_RUNTIME_DIR": "/dev/null"})
    assert result.returncode == 6
    assert "nothing will be recorded" in result.stderr
