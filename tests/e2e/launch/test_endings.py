"""trainprof ends processes only on request, names them, and otherwise lets them be."""

import os
import signal

import pytest
from harness import RANK, SH_RANK, TIMEOUT, children, count, findings, is_alive, prose, wait_until

STEPS = ["--step-range", "step"]
# As an uploader is: on its own, and no rank.
UPLOADER = "setsid nohup sh -c 'echo $$ >.pid; mv .pid upload.0; exec sleep 300' >/dev/null 2>&1 &"
WAITING = "its ranks are recorded until they do"


def steps(trainprof):
    return [rank["steps"]["count"] for rank in trainprof.summary()["ranks"]]


def start_under_wrapper(trainprof, number):
    """The signal kills the wrapper shell, and the rank goes on to save its checkpoint."""
    rank = f"trap '' {number:d}; exec {SH_RANK} steps:3:1 pause:saved steps:2:1"
    job = trainprof.start(*STEPS, "sh", "-c", f"({rank}); true", start_new_session=True)
    [pid] = trainprof.paused("saved")
    assert trainprof("status").returncode == 0  # which has met the rank
    os.killpg(job.pid, number)
    assert WAITING in job.stderr.readline()
    return job, pid


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_rank_that_outlives_its_signalled_wrapper_is_recorded_to_its_end(trainprof, number):
    job, _ = start_under_wrapper(trainprof, number)
    trainprof.finish(job, "saved")
    summary = trainprof.summary()
    assert (job.returncode, steps(trainprof)) == (128 + number, [5])
    assert (summary["ranks"][0]["exit_code"], summary["notes"]) == (0, [])


def test_a_second_signal_ends_the_wait_for_ranks_and_not_the_ranks(trainprof):
    job, rank = start_under_wrapper(trainprof, signal.SIGTERM)
    job.terminate()
    assert (job.wait(TIMEOUT), is_alive(rank), steps(trainprof)) == (143, True, [3])
    assert "The job left 1 process running" in trainprof.summary()["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--nproc-per-node=2"]])
def test_a_checkpoint_of_40_seconds_completes_after_sigterm(trainprof, options):
    rank = f"trap '' TERM; exec {SH_RANK} steps:3:1 pause:go sleep:40000 steps:1:1"
    script = f"({rank}); true"
    job = trainprof.start(*STEPS, *options, "sh", "-c", script, start_new_session=True)
    ranks = len(trainprof.paused("go", 2 if options else 1))
    assert trainprof("status").returncode == 0
    os.killpg(job.pid, signal.SIGTERM)
    trainprof.finish(job)
    assert (job.returncode, steps(trainprof)) == (143, [4] * ranks)


def test_a_spawned_rank_that_a_signal_ends_does_not_end_the_one_that_saves(trainprof):
    script = f"[ $RANK = 0 ] && trap '' TERM; exec {SH_RANK} steps:3:1 pause:saved steps:2:1"
    job = trainprof.start(*STEPS, "--nproc-per-node=2", "sh", "-c", script)
    _, other = trainprof.paused("saved", 2)
    job.terminate()
    wait_until(lambda: other not in children(job.pid), "the other rank is reaped")
    trainprof.finish(job, "saved")
    assert (job.returncode, steps(trainprof), trainprof.summary()["notes"]) == (143, [5, 3], [])


@pytest.mark.parametrize("options", [[], ["--nproc-per-node=1"]])
@pytest.mark.parametrize(("ending", "status"), [("exit:0", 0), ("exit:1", 1), ("pause:never", 143)])
def test_an_uploader_outlives_the_job_and_is_not_waited_for(trainprof, options, ending, status):
    job = trainprof.start(
        *options, "sh", "-c", f"{UPLOADER} exec {SH_RANK} train:1 pause:go {ending}"
    )
    [uploader] = trainprof.paused("upload")
    trainprof.paused("go")
    trainprof.resume("go")
    if status == 143:
        job.terminate()
    assert "The job left 1 process running" in prose(trainprof.finish(job))
    assert (job.returncode, is_alive(uploader)) == (status, True)


def test_a_detached_child_holding_stdout_is_not_waited_for(trainprof):
    job = trainprof.start("--", "sh", "-c", f"setsid {SH_RANK} pause:go &")
    [daemon] = trainprof.paused("go")
    assert (job.wait(TIMEOUT), is_alive(daemon)) == (0, True)


def test_one_ranks_failure_ends_the_others_but_not_what_they_detached(trainprof):
    rank = f"{SH_RANK} train:1 pause:go 1@exit:7 pause:never"
    script = f"if [ $RANK = 0 ]; then {UPLOADER} fi; {rank}; exit $?"
    job = trainprof.start("--nproc-per-node=3", "sh", "-c", script)
    pids = trainprof.paused("go", 3)
    [uploader] = trainprof.paused("upload")
    os.kill(pids[2], signal.SIGSTOP)
    trainprof.finish(job)
    summary = trainprof.summary()
    assert (job.returncode, any(map(is_alive, pids)), is_alive(uploader)) == (7, False, True)
    assert findings(summary, "crash")[0]["ranks"] == [1]
    assert "--nproc-per-node ended ranks 0,2, sh (2)." in summary["notes"][0]


def start_workers_in_own_sessions(trainprof, prepare=""):
    worker = f"RANK=$r WORLD_SIZE=2 exec setsid {SH_RANK} steps:20:5 pause:never"
    job = trainprof.start(*STEPS, "sh", "-c", f"for r in 0 1; do ({prepare}{worker}) & done; wait")
    return job, trainprof.paused("never", 2)


def test_workers_outlive_a_killed_launcher_and_their_steps_are_kept(trainprof):
    job, workers = start_workers_in_own_sessions(trainprof)
    ours = children(job.pid)
    os.kill(next(pid for pid in ours if children(pid)), signal.SIGKILL)
    assert (job.wait(TIMEOUT), steps(trainprof)) == (137, [20, 20])
    assert all(map(is_alive, workers)) and not any(map(is_alive, ours))
    assert list(trainprof.runtime.glob("*/*")) == []
    assert findings(trainprof.summary(), "crash") == []
    said = prose(trainprof.finish(job, "never"))
    assert "command failed with status 137 (SIGKILL)" in said
    assert "The job left 2 processes running" in trainprof.full_text()


def test_stop_kill_ends_and_names_workers_in_their_own_sessions(trainprof):
    job, workers = start_workers_in_own_sessions(trainprof, "[ $r = 1 ] && trap '' TERM; ")
    assert trainprof("stop", "--kill").returncode == 0
    assert not any(map(is_alive, workers))
    summary = trainprof.summary()
    assert [(rank["signal"], count(rank, "work")) for rank in summary["ranks"]] == [
        (15, 100),
        (9, 100),
    ]
    assert summary["notes"] == [
        "trainprof stop --kill ended ranks 0-1, sh. It took SIGKILL to end rank 1."
    ]
    assert (job.wait(TIMEOUT), findings(summary, "crash")) == (143, [])


@pytest.mark.parametrize("status", [0, 3])
def test_sigterm_ends_the_final_report_with_the_jobs_status(trainprof, status):
    job = trainprof.start(*STEPS, RANK, "steps:3:1", "pause:go", f"exit:{status}")
    trainprof.paused("go")
    blocker = trainprof.out / "summary.json.partial"
    os.mkfifo(blocker)  # which the report waits to open
    trainprof.resume("go")
    wait_until((trainprof.out / "recording" / "ledger.tpr").exists, "the recording has ended")
    job.terminate()
    assert f"trainprof report {trainprof.out}" in trainprof.finish(job)
    assert job.returncode == status
    assert list(trainprof.runtime.glob("*/*")) == []
    blocker.unlink()
    report = trainprof.report()
    assert (report["job"]["exit_code"], report["ranks"][0]["steps"]["count"]) == (status, 3)
