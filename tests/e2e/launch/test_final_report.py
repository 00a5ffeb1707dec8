"""`trainprof run` leaves to `trainprof report` what would keep the job's allocation waiting."""

import os

import pytest
from harness import RANK, prose

STEPS = ["--step-range", "step"]
AUTO = {"TRAINPROF_REPORT": ""}
LINE = "trainprof: for the full report, run: trainprof report {}\n"


def start_large(trainprof, *args, **options):
    """Its report never ends, however quick the machine is."""
    job = trainprof.start(*STEPS, *args, **options)
    trainprof.paused("go", 2)
    for name, make in [("recording/.bulk", grow), ("summary.json.partial", os.mkfifo)]:
        make(trainprof.out / name)
    return job


def grow(path):
    path.touch()
    os.truncate(path, 1 << 30)


def test_a_small_run_has_all_its_files_by_default(trainprof):
    result = trainprof.run(*STEPS, RANK, "steps:5:10", env=AUTO)
    assert result.stderr.endswith(f"Report: {trainprof.out}/report.html\n")
    assert trainprof.summary() == trainprof.report()
    assert (trainprof.out / "telemetry" / "rank-0.json").exists()


def test_a_large_run_ends_with_its_verdict_its_status_and_the_way_to_the_rest(trainprof):
    script = ["steps:7:10", "pause:go", "1@exit:3", "pause:never"]
    job = start_large(trainprof, "--nproc-per-node=2", RANK, *script, env=AUTO)
    message = trainprof.finish(job)
    assert job.returncode == 3
    assert "Rank 1" in message and "first to die" in prose(message)
    assert message.endswith(LINE.format(trainprof.out))
    assert [rank["steps"]["count"] for rank in trainprof.report()["ranks"]] == [7, 7]


def make_unreadable_in_time(run):
    grow(run / "recording" / ".bulk")
    (run / "recording" / "node-9").mkdir()
    os.mkfifo(run / "recording" / "node-9" / "node.json")  # which reading waits for


def test_a_run_that_cannot_be_read_in_time_gets_its_verdict_from_the_latest_steps(trainprof):
    script = ["train:300", "pause:go", "1@exit:3", "pause:never"]
    job = trainprof.start("--nproc-per-node=2", RANK, *script, env=AUTO)
    trainprof.paused("go", 2)
    make_unreadable_in_time(trainprof.out)
    message = trainprof.finish(job)
    assert job.returncode == 3
    assert "From the steps alone, without lines of code" in message
    assert "Rank 1" in message and "first to die" in prose(message)
    assert "2 of 2 ranks recorded, no events dropped" in message
    assert "still running" not in message
    assert message.endswith(LINE.format(trainprof.out))


def test_a_verdict_from_the_latest_steps_tells_of_the_attempt_before(trainprof):
    script = f"{RANK} train:300 kill; TORCHELASTIC_RESTART_COUNT=1 {RANK} train:200 pause:go"
    job = trainprof.start("--nproc-per-node=1", "sh", "-c", script, env=AUTO)
    trainprof.paused("go")
    make_unreadable_in_time(trainprof.out)
    message = trainprof.finish(job)
    assert "From the steps alone" in message
    assert "Attempt 1: Rank 0 " in prose(message)
    assert "500 steps in " in message and " and 2 attempts: " in prose(message)


@pytest.mark.parametrize("how", ["flag", "file", "variable"])
def test_report_none_leaves_all_to_the_report_command(trainprof, how):
    (trainprof.folder / "job.yaml").write_text("report: none\n")
    args = {"flag": ["--report=none"], "file": ["--config=job.yaml"], "variable": []}[how]
    env = {"TRAINPROF_REPORT": "none" if how == "variable" else "full"}
    result = trainprof.run(*args, *STEPS, RANK, "steps:5:10", "exit:4", env=env)
    assert (result.returncode, result.stderr) == (4, LINE.format(trainprof.out))
    assert not (trainprof.out / "summary.json").exists()
    assert trainprof.report()["ranks"][0]["steps"]["count"] == 5


def test_an_unknown_kind_of_report_is_refused_before_the_job_starts(trainprof):
    result = trainprof.run("touch", "ran", env={"TRAINPROF_REPORT": "short"})
    assert result.returncode == 125
    assert "TRAINPROF_REPORT" in result.stderr and "auto" in result.stderr
    assert not (trainprof.folder / "ran").exists()


def test_a_report_that_is_cut_short_leaves_no_page_of_an_earlier_launch(trainprof):
    slurm = {**AUTO, "SLURM_JOB_ID": "77"}
    trainprof.run(*STEPS, RANK, "steps:9:1", "kill", env=slurm)
    assert (trainprof.out / "report.html").exists()
    job = trainprof.start(*STEPS, RANK, "pause:go", env={**slurm, "SLURM_RESTART_COUNT": "1"})
    trainprof.paused("go")
    grow(trainprof.out / "recording" / ".bulk")
    os.mkfifo(trainprof.out / "report.html.partial")
    assert trainprof.finish(job).endswith(LINE.format(trainprof.out))
    assert not (trainprof.out / "report.html").exists()
