"""The run's folder and the runtime folder are removed, renamed or stalled under a live job."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import RANK, SH_RANK, TIMEOUT, count, prose, wait_until

STEPS = ["--step-range", "step"]
AUTO = {"TRAINPROF_REPORT": ""}


def assert_whole(report, steps, ranks=1):
    counts = [(r["steps"]["count"], count(r, "work"), r["dropped"]) for r in report["ranks"]]
    assert counts == [(steps, 10 * steps, 0)] * ranks
    assert [capture["closed_by"] for capture in report["captures"]] == ["exit"]


def flush(trainprof):
    """A report on a live run has it written first."""
    return trainprof.report()


def local_folders(trainprof):
    return list(trainprof.runtime.glob("trainprof-run-*"))


def named_folder(message):
    return Path(re.search(r"is in (\S+) on this host", prose(message))[1])


def test_a_job_may_begin_by_removing_the_folder_above_its_run_and_making_it_anew(trainprof):
    trainprof.out = trainprof.folder / "out" / "prof"
    script = f"set -e; rm -r out; sleep 4; mkdir out; {SH_RANK} steps:50:10"
    result = trainprof.run(*STEPS, "sh", "-c", script)
    assert result.returncode == 0, result.stderr
    assert_whole(trainprof.summary(), 50)
    assert trainprof.report() == trainprof.summary()
    assert (trainprof.out / ".gitignore").exists()
    assert local_folders(trainprof) == []


@pytest.mark.parametrize("removed", [".", "recording", "recording/process-0.tpr"])
def test_what_was_written_before_a_removal_is_written_again(trainprof, removed):
    job = trainprof.start(
        *STEPS, "--nproc-per-node=2", RANK, "steps:20:10", "pause:go", "steps:30:10"
    )
    trainprof.paused("go", 2)
    flush(trainprof)
    path = trainprof.out / removed
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
    assert "The recording was written again, whole." in prose(trainprof.finish(job))
    assert_whole(trainprof.report(), 50, ranks=2)


def test_a_removed_run_comes_back_unasked_and_is_live_again(trainprof):
    job = trainprof.start(*STEPS, RANK, "steps:20:10", "pause:on", "steps:10:10:200", "pause:go")
    trainprof.paused("on")
    flush(trainprof)
    shutil.rmtree(trainprof.out, ignore_errors=True)
    wait_until(lambda: local_folders(trainprof), "trainprof has noticed")
    trainprof.resume("on")
    trainprof.paused("go")
    wait_until((trainprof.out / "recording/.mail/owner").exists, "a login node can reach it")
    assert trainprof.report()["ranks"][0]["steps"]["count"] == 30
    assert "a live session is writing" in trainprof.run("-f", "true").stderr
    trainprof.finish(job)
    assert_whole(trainprof.report(), 30)


def test_a_folder_that_is_renamed_for_a_while_loses_nothing(trainprof):
    script = ["steps:20:10", "pause:away", "steps:15:10", "pause:go", "steps:15:10"]
    job = trainprof.start(*STEPS, RANK, *script)
    trainprof.paused("away")
    aside = trainprof.out.rename(trainprof.folder / "aside")
    trainprof.resume("away")
    trainprof.paused("go")
    wait_until(lambda: local_folders(trainprof), "trainprof has noticed")
    aside.rename(trainprof.out)  # which fails if trainprof has put a folder there
    trainprof.finish(job)
    assert_whole(trainprof.report(), 50)
    assert trainprof.summary()["notes"] == []
    assert local_folders(trainprof) == []


def test_a_new_run_in_the_place_of_a_removed_one_is_left_alone(trainprof):
    trainprof("run", "-o", "new", "--session=new", *STEPS, RANK, "steps:3:10")
    job = trainprof.start(*STEPS, "--session=old", RANK, "steps:20:10", "pause:go")
    trainprof.paused("go")
    # Usually before the job's first block is written.
    trainprof.out.rename(trainprof.folder / "aside")
    (trainprof.folder / "new").rename(trainprof.out)
    local = named_folder(trainprof.finish(job))
    assert_whole(trainprof.report(), 3)
    assert_whole(json.loads((local / "summary.json").read_text()), 20)


def test_a_rank_that_restarts_after_the_runtime_folder_was_cleaned_is_recorded(trainprof):
    script = f"{SH_RANK} steps:10:10 pause:go; {SH_RANK} steps:50:10 pause:end"
    job = trainprof.start(*STEPS, "--session=s", "sh", "-c", script)
    trainprof.paused("go")
    [folder] = trainprof.runtime.glob("trainprof-*/s")
    names = {file.name for file in folder.iterdir()}
    shutil.rmtree(folder.parent, ignore_errors=True)
    wait_until(lambda: all((folder / name).exists() for name in names), "the files are back")
    trainprof.resume("go")
    trainprof.paused("end")
    assert json.loads(trainprof("status", "--json").stdout)["ranks"][0]["step"] == 50
    assert "already running" in trainprof("run", "--session=s", "-o", "other", "true").stderr
    trainprof.finish(job, "end")
    summary = trainprof.summary()
    assert "were put back" in " ".join(summary["notes"])
    assert summary["ranks"][0]["steps"]["count"] >= 50
    assert list(trainprof.runtime.glob("trainprof-*/*")) == []


def test_the_name_of_a_killed_session_whose_files_were_put_back_is_free(trainprof):
    job = trainprof.start("--session=s", RANK, "pause:go")
    trainprof.paused("go")
    [control] = trainprof.runtime.glob("trainprof-*/s/control")
    control.unlink()
    wait_until(control.exists, "it is back")
    job.kill()
    job.wait(TIMEOUT)
    again = trainprof("run", "--session=s", "-o", "again", RANK, "steps:1:1")
    assert "1 of 1 rank recorded" in again.stderr


def test_a_file_system_that_is_stalled_from_the_start_is_passed_over(trainprof, mount):
    trainprof.out = mount.path / "run-%n"
    mount.stop()
    result = trainprof.run(*STEPS, RANK, "steps:20:10", "exit:3", env=AUTO)
    assert result.returncode == 3
    assert "run-1 does not answer" in result.stderr
    assert_whole(json.loads((named_folder(result.stderr) / "summary.json").read_text()), 20)


def test_a_stalled_folder_that_the_job_never_needs_on_its_path_is_passed_over(trainprof, mount):
    mount.stop()
    env = {"PATH": f"{trainprof.env['PATH']}:{mount.path}/bin"}
    assert trainprof.run(*STEPS, RANK, "steps:20:10", env=env).returncode == 0
    assert_whole(trainprof.summary(), 20)


@pytest.mark.parametrize("report", ["auto", "full"])
def test_a_file_system_that_stalls_in_mid_job_does_not_hold_up_the_exit(trainprof, mount, report):
    trainprof.out = mount.path / "run"
    script = ["steps:20:10", "pause:go", "steps:30:10", "exit:3"]
    job = trainprof.start(*STEPS, "--report", report, RANK, *script)
    trainprof.paused("go")
    flush(trainprof)
    mount.stop(job.pid)
    message = trainprof.finish(job)
    assert job.returncode == 3
    assert "1 of 1 rank recorded, no events dropped" in message
    assert_whole(trainprof.report(named_folder(message)), 50)


def test_the_recording_moves_back_when_the_file_system_answers_again(trainprof, mount):
    trainprof.out = mount.path / "run"
    script = ["steps:20:10", "pause:stall", "steps:15:10", "pause:go", "steps:15:10"]
    job = trainprof.start(*STEPS, RANK, *script)
    trainprof.paused("stall")
    mount.stop()
    trainprof.resume("stall")
    trainprof.paused("go")
    local = named_folder(job.stderr.readline())
    wait_until(
        lambda: [(r["steps"] or {}).get("count") for r in trainprof.report(local)["ranks"]] == [35],
        "the local folder has every step",
    )
    mount.resume()
    assert "the recording is back in" in job.stderr.readline()
    trainprof.finish(job)
    assert_whole(trainprof.report(), 50)
    assert local_folders(trainprof) == []
