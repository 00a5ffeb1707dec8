"""Kernel captures and GPU timing. Each test runs on the stand-ins, and in gpu-check on a GPU."""

import os
import signal

import pytest
from cuda_jobs import CUDA_RANK, HAS_GPU, SPIN, notes, spins, use_simulated_driver
from harness import count, findings, wait_until

FOUR = ("--nproc-per-node", 4)


@pytest.fixture(autouse=True)
def cuda(trainprof):
    if not HAS_GPU:
        use_simulated_driver(trainprof, "cupti")


def record(trainprof, *arguments, status=0):
    split = arguments.index("--") + 1
    result = trainprof.run(*arguments[:split], CUDA_RANK, *arguments[split:])
    assert result.returncode == status, result.stderr
    return trainprof.summary()


def completeness(report, capture=0):
    return [rank["complete"] for rank in report["captures"][capture]["ranks"]]


def test_every_kernel_copy_and_memset_is_recorded(trainprof):
    script = ["launch:300:10", "transfer", "threads:3:100", "sync", "pause:go"]
    job = trainprof.start(*FOUR, "--", CUDA_RANK, *script)
    trainprof.paused("go", 4)
    # A job that ends before that gets a note.
    wait_until(
        lambda: all(rank["gpu_health"] for rank in trainprof.report()["ranks"]), "NVML answers"
    )
    said = trainprof.finish(job)
    assert job.returncode == 0, said
    report = trainprof.summary()
    for rank in report["ranks"]:
        assert (spins(rank), rank["gpu"]["events"], rank["dropped"]) == (600, 602, 0)
        assert rank["gpu"]["compute_ns"] >= 300 * 9_000
        assert rank["gpu"]["memory_ns"] > 0
    assert completeness(report) == [True] * 4
    assert report["notes"] == []


def test_kernels_still_running_at_exit_are_waited_for(trainprof):
    report = record(trainprof, "--", "launch:5:50000")
    assert (spins(report["ranks"][0]), completeness(report)) == (5, [True])


@pytest.mark.parametrize("steps", ["steps:{}:20:200", "bare-steps:{}:20"])
def test_one_ranks_profiler_calls_capture_the_same_steps_on_all(trainprof, steps):
    script = [steps.format(5), "0@profiler-start", steps.format(3), "0@profiler-stop"]
    script += [steps.format(5), "sync"]
    report = record(trainprof, *FOUR, "--capture-range=cudaProfilerApi", "--", *script)
    (capture,) = report["captures"]
    windows = {(rank["first_step"], rank["last_step"]) for rank in capture["ranks"]}
    # Another rank may already have begun step 6.
    assert windows in ({(6, 8)}, {(7, 9)}, {(6, 9)})
    ((first, last),) = windows
    assert [spins(rank) for rank in report["ranks"]] == [20 * (last - first + 1)] * 4
    assert completeness(report) == [True] * 4


def test_profiler_calls_bound_a_capture_without_steps(trainprof):
    script = ["launch:7:10", "profiler-start", "launch:11:1000", "profiler-stop", "launch:13:10"]
    report = record(trainprof, "--capture-range=cudaProfilerApi", "--", *script, "sync")
    assert spins(report["ranks"][0]) == 11


@pytest.mark.parametrize("level", [0, 1])
def test_windows_keep_their_own_kernels_while_the_gpu_lags(trainprof, level):
    options = ["--steps", "3-4,6-6,8-10", "--level", level]
    report = record(trainprof, *options, "--", "steps:12:10:2000", "sync")
    assert spins(report["ranks"][0]) == 60
    # A range, a phase, and ten kernels with their launches.
    each_step = 2 + 10 * (1 + level)
    events = [capture["ranks"][0]["events"] for capture in report["captures"]]
    assert events == [2 * each_step, each_step, 3 * each_step]


def test_only_chosen_ranks_record_kernels(trainprof):
    report = record(trainprof, *FOUR, "--ranks", "1,3", "--", "steps:3:10:10", "sync")
    assert [spins(rank) for rank in report["ranks"]] == [0, 30, 0, 30]


def test_stop_gets_the_kernels_of_ranks_that_make_no_call(trainprof):
    script = ["launch:100:100", "pause:go", "launch:50:10", "sync"]
    job = trainprof.start(*FOUR, "--", CUDA_RANK, *script)
    trainprof.paused("go", 4)
    stopped = trainprof("stop")
    assert stopped.returncode == 0, stopped.stdout + stopped.stderr
    assert [spins(rank) for rank in trainprof.report()["ranks"]] == [100] * 4
    trainprof.finish(job)
    assert [spins(rank) for rank in trainprof.summary()["ranks"]] == [100] * 4


def test_stop_names_a_rank_that_cannot_answer(trainprof):
    job = trainprof.start("--nproc-per-node", 2, "--", CUDA_RANK, "steps:2:5:10", "pause:go")
    pids = trainprof.paused("go", 2)
    os.kill(pids[1], signal.SIGSTOP)
    stopped = trainprof("stop")
    os.kill(pids[1], signal.SIGCONT)
    assert stopped.returncode == 1
    lines = (stopped.stdout + stopped.stderr).splitlines()
    assert [line.split(":")[0] for line in lines if "incomplete" in line] == ["rank 1"]
    trainprof.finish(job)
    assert completeness(trainprof.summary()) == [True, True]


def test_stop_counts_a_kernel_that_does_not_end(trainprof):
    job = trainprof.start("--", CUDA_RANK, "launch:9:10", "launch:1:20000000", "pause:go")
    trainprof.paused("go")
    assert trainprof("stop").returncode == 1
    rank = trainprof.report()["ranks"][0]
    assert (spins(rank), rank["dropped"]) == (9, 1)
    trainprof("stop", "--kill")
    job.communicate()


def test_a_killed_rank_keeps_its_kernels(trainprof):
    # The GPU is never idle, so CUPTI's newest buffer is never complete.
    job = trainprof.start(*FOUR, "--", CUDA_RANK, "launch:100000:2000", "pause:never")

    def have_kernels():
        ranks = trainprof.report()["ranks"] if (trainprof.out / "run.json").exists() else []
        return len(ranks) == 4 and all(spins(rank) >= 50 for rank in ranks) and ranks

    before = wait_until(have_kernels, "running ranks have stored kernels")
    os.kill(before[2]["pid"], signal.SIGKILL)
    job.communicate()
    report = trainprof.summary()
    assert findings(report, "crash")[0]["ranks"] == [2]
    assert all(spins(now) >= spins(then) for now, then in zip(report["ranks"], before, strict=True))
    assert completeness(report)[2] is False


def test_a_rank_that_was_only_finishing_is_not_named_for_anothers_crash(trainprof):
    script = ["0@launch:1:20000000", "meet", "1@sleep:200", "1@kill"]
    report = record(trainprof, "--nproc-per-node", 2, "--", "launch:1:1", *script, status=137)
    assert findings(report, "crash")[0]["ranks"] == [1]


# Step 3 ends while the graph is being captured.
@pytest.mark.parametrize(("steps", "kernels"), [("1-99", 26), ("5-9", 20), ("4-9", 20), ("1-3", 6)])
def test_kernels_inside_a_graph_are_recorded(trainprof, steps, kernels):
    script = ["timed-steps:2:0:0:0", "capture-graph:4", "bare-steps:1:0", "launch-graph:5"]
    report = record(trainprof, "--steps", steps, "--", *script, "bare-steps:5:0", "sync")
    rank = report["ranks"][0]
    assert spins(rank) == kernels
    assert (rank["cuda_timers"], rank["dropped"]) == ({}, 0)


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize(("steps", "launches"), [("1-3", 2), ("3-3", 1), ("1-2,5-5,9-10", 4)])
def test_a_graphs_later_launches_stay_out_of_a_capture(trainprof, steps, launches, level):
    script = ["capture-graph:4", *["launch-graph:1", "bare-steps:1:0"] * 12, "sync"]
    report = record(trainprof, "--steps", steps, "--level", level, "--", *script)
    assert spins(report["ranks"][0]) == 4 * launches


@pytest.mark.parametrize("fork", ["fork", "fork-exec"])
def test_a_forked_child_leaves_cupti_alone(trainprof, fork):
    report = record(trainprof, "--", "launch:10:10", fork, "launch:10:10", "sync")
    assert [spins(rank) for rank in report["ranks"]] == [20]


def test_yielding_cupti_keeps_earlier_kernels_and_later_ranges(trainprof):
    report = record(trainprof, "--", "steps:2:5:1000", "yield", "steps:3:5:10", "sync")
    rank = report["ranks"][0]
    assert (spins(rank), count(rank, "work"), rank["steps"]["count"]) == (10, 5, 5)
    assert "a test's profiler has taken CUPTI" in notes(report)


def test_a_graph_outlasts_the_yielding_of_cupti(trainprof):
    script = ["capture-graph:4", "launch-graph:2", "sync", "yield", "launch-graph:3", "sync"]
    assert spins(record(trainprof, "--", *script)["ranks"][0]) == 8


def test_phases_are_timed_on_the_stream(trainprof):
    script = ["timed-steps:30:2000:4000:1000"]  # and it exits with most of that still queued
    rank = record(trainprof, "--capture-range", "manual", "--", *script)["ranks"][0]
    assert (rank["steps"]["count"], rank["steps_timed_on_gpu"], rank["gpu"]) == (30, 29, None)
    medians = [rank["phases"][name]["median"] for name in ("forward", "backward", "comm_wait")]
    assert medians == pytest.approx([0.002, 0.004, 0.001], rel=0.25)
    total = sum(phase["total"] for phase in rank["phases"].values())
    assert total == pytest.approx(rank["steps"]["total"])


def test_cuda_timers_measure_the_gpu_without_waiting_for_it(trainprof):
    timer = record(trainprof, "--", "timers:20:5000")["ranks"][0]["cuda_timers"]["kernel"]
    assert timer["count"] == 20
    assert timer["median"] == pytest.approx(0.005, rel=0.2)


def test_the_report_shows_kernels(trainprof):
    trainprof.run("--", CUDA_RANK, "steps:3:5:100", "sync")
    assert SPIN.partition("(")[0] in trainprof.full_text()
