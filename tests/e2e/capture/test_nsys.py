"""--backend nsys, with the real nsys: its report has what was asked, unnoticed by the job."""

import os
import signal
import socket
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from harness import RANK, SH_RANK, TIMEOUT, children, is_alive, tool, wait_until

NSYS = ["--backend", "nsys"]
REPORT = socket.gethostname() + ".nsys-rep"


@pytest.fixture(autouse=True)
def scratch(trainprof):
    """The job's TMPDIR, which every test must leave empty."""
    tool("nsys")
    folder = trainprof.folder / "scratch"
    folder.mkdir()
    trainprof.env["TMPDIR"] = str(folder)
    yield folder
    trainprof.close()
    assert list(folder.glob("trainprof-*")) == list(folder.glob("nvidia")) == []


def recorded(trainprof, capture=1):
    """For each process in nsys's report, how often each range and mark is there."""
    report = trainprof.out / f"capture-{capture}" / REPORT
    export = trainprof.folder / f"export-{capture}.sqlite"
    subprocess.run([tool("nsys"), "export", "-qtrue", "-tsqlite", "-o", export, report], check=True)
    query = """SELECT globalTid >> 24, coalesce(text, value, '') FROM NVTX_EVENTS
               LEFT JOIN StringIds ON id = textId WHERE eventType IN (34, 59, 60)"""
    processes = {}
    with closing(sqlite3.connect(export)) as database:
        for process, name in database.execute(query):
            processes.setdefault(process, Counter())[name] += 1
    return list(processes.values())


def completeness(trainprof):
    return [[rank["complete"] for rank in c["ranks"]] for c in trainprof.summary()["captures"]]


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def test_four_ranks_under_torchrun_are_in_the_report_and_have_telemetry(trainprof):
    torchrun = [tool("torchrun"), "--standalone", "--nproc-per-node=4", "--no-python"]
    result = trainprof.run(*NSYS, "--step-range=step", *torchrun, RANK, "steps:5:3")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert recorded(trainprof) == [{"step": 5, "work": 15}] * 4
    assert os.listdir(trainprof.out / "capture-1") == [REPORT]
    summary = trainprof.summary()
    assert [rank["steps"]["count"] for rank in summary["ranks"]] == [5] * 4
    assert [rank["events"] for rank in summary["captures"][0]["ranks"]] == [20] * 4
    assert "left" not in result.stderr


def test_every_form_of_nvtx_call_reaches_both_tools(trainprof):
    assert trainprof.run(*NSYS, "--step-range=registered@blue", RANK, "forms").returncode == 0
    once = ["", "wide é步🚀", "extended", "registered", "handed over", "overlapping"]
    assert recorded(trainprof) == [{**dict.fromkeys(once, 1), "shared": 2, "mark": 3}]
    steps = trainprof.summary()["ranks"][0]["steps"]
    assert (steps["count"], steps["total"] >= 0.05) == (1, True)


def test_a_window_of_steps_has_those_steps_of_a_rank_that_is_behind(trainprof):
    script = [word for step in range(1, 7) for word in (f"ranges:in {step}:1", "steps:1:0")]
    options = ["--steps=3-4", "--step-range=step", "--nproc-per-node=2"]
    result = trainprof.run(*NSYS, *options, RANK, "1@sleep:500", *script)
    assert result.returncode == 0, result.stderr
    assert [(rank["in 3"], rank["in 4"]) for rank in recorded(trainprof)] == [(1, 1)] * 2
    assert completeness(trainprof) == [[True, True]]


def test_an_nvtx_range_opens_the_capture_and_is_in_it(trainprof):
    script = ["ranges:before:2", "push:wanted", "ranges:inside:3", "pop"]
    result = trainprof.run(*NSYS, "--capture-range=nvtx", "--nvtx-capture=wanted", RANK, *script)
    assert result.returncode == 0, result.stderr
    assert recorded(trainprof) == [{"wanted": 1, "inside": 3}]


def test_start_and_stop_by_hand_make_a_report_each_time(trainprof):
    script = [word for n in range(5) for word in (f"ranges:part {n}:2", f"pause:at{n}")]
    job = trainprof.start(*NSYS, "--capture-range=manual", "--nproc-per-node=2", RANK, *script)
    for part, verb in enumerate(["start", "stop", "start", "stop"]):
        trainprof.paused(f"at{part}", ranks=2)
        result = trainprof(verb)
        assert result.returncode == 0, result.stderr
        trainprof.resume(f"at{part}")
    trainprof.finish(job, "at4")
    assert recorded(trainprof, 1) == [{"part 1": 2}] * 2
    assert recorded(trainprof, 2) == [{"part 3": 2}] * 2


def test_a_killed_rank_does_not_cost_the_others_their_report(trainprof):
    job = trainprof.start(
        *NSYS, "--nproc-per-node=2", RANK, "ranges:work:9", "pause:go", "1@pause:on"
    )
    first, second = trainprof.paused("go", ranks=2)
    trainprof.resume("go")
    wait_until(lambda: not is_alive(first), "rank 0 has ended")
    os.kill(second, signal.SIGKILL)
    job.communicate(timeout=TIMEOUT)
    assert job.returncode == 128 + signal.SIGKILL
    assert {"work": 9} in recorded(trainprof)
    assert completeness(trainprof) == [[True, False]]


def test_a_rank_that_is_absent_from_the_report_is_named(trainprof):
    script = f'[ $RANK = 1 ] && unset TRAINPROF_NEXT_NVTX_TOOL; exec "{SH_RANK}" steps:2:1'
    trainprof.run(*NSYS, "--nproc-per-node=3", "sh", "-c", script)
    assert completeness(trainprof) == [[True, False, True]]
    assert "report has nothing of rank 1." in trainprof.full_text()


def test_streams_arguments_and_exit_status_are_the_jobs_own(trainprof, scratch):
    script = 'cat; printf "[%s]" "$@" "$TMPDIR"; echo oops >&2; exit 7'
    result = trainprof.run(*NSYS, "--", "sh", "-c", script, "sh", "a b", "%h", "", input="fed\n")
    assert (result.returncode, result.stdout) == (7, f"fed\n[a b][%h][][{scratch}]")
    assert result.stderr.startswith("oops\n")


@pytest.mark.parametrize("ending", ["control-c", "scheduler", "trainprof killed"])
def test_an_open_capture_is_saved_however_the_run_ends(trainprof, ending):
    job = trainprof.start(*NSYS, RANK, "ranges:work:9", "pause:go", start_new_session=True)
    [rank] = trainprof.paused("go")
    others = [pid for pid in descendants(job.pid) if pid != rank]
    if ending == "control-c":
        os.killpg(job.pid, signal.SIGINT)
    elif ending == "scheduler":
        for pid in [*others, job.pid, rank]:
            os.kill(pid, signal.SIGTERM)
    else:
        job.kill()
    wait_until(lambda: not any(map(is_alive, others)), "nsys has ended")
    assert is_alive(rank) == (ending == "trainprof killed")
    trainprof.finish(job)
    assert (trainprof.out / "capture-1" / REPORT).exists()


def test_the_job_and_its_telemetry_outlive_nsys(trainprof):
    job = trainprof.start(*NSYS, "--step-range=step", RANK, "steps:2:1", "pause:go", "steps:3:1")
    trainprof.paused("go")
    [agent] = [
        pid
        for pid in descendants(job.pid)
        if b"--start-agent" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    os.kill(agent, signal.SIGKILL)
    trainprof.finish(job)
    assert (job.returncode, trainprof.summary()["ranks"][0]["steps"]["count"]) == (0, 5)
    assert "nsys stop failed" in trainprof.full_text()
    assert completeness(trainprof) == [[False]]


def test_a_launch_that_nsys_gives_up_on_a_busy_host_is_tried_again(trainprof):
    """Its helper process makes a semaphore with link(), which is held up the first time."""
    slowly = f"{tool('strace')} -D -f -o /dev/null -e trace=link -e inject=link:delay_enter=3000000"
    wrapper = trainprof.folder / "nsys"
    wrapper.write_text(
        f"""#!/bin/sh
        case "$2" in --session-new=*) mkdir "$0.tried" 2>/dev/null && slowly="{slowly}";; esac
        exec $slowly {tool("nsys")} "$@"
        """
    )
    wrapper.chmod(0o755)
    env = {"PATH": f"{trainprof.folder}:{os.environ['PATH']}"}
    result = trainprof.run(*NSYS, "--keep-raw", RANK, "ranges:work:9", env=env)
    assert result.returncode == 0, result.stderr
    assert recorded(trainprof) == [{"work": 9}]
    [log] = (trainprof.out / "capture-1").glob("*.log")
    assert log.read_text().count("$ nsys launch") > 1


def test_nsys_args_reach_the_command_that_takes_them_and_raw_files_are_kept(trainprof):
    extra = ["--nsys-arg=-e FROM_NSYS=yes", "--nsys-arg=--export=text"]
    result = trainprof.run(*NSYS, *extra, "--keep-raw", "printenv", "FROM_NSYS")
    assert (result.returncode, result.stdout) == (0, "yes\n"), result.stderr
    suffixes = {file.suffix for file in (trainprof.out / "capture-1").iterdir()}
    assert suffixes == {".nsys-rep", ".txt", ".sqlite", ".log"}


def test_no_secret_is_in_nsyss_files_and_only_their_owner_reads_them(trainprof):
    script = f'export INNER=made-up-inner; {SH_RANK} ranges:work:9000 "ranges:a $MY_KEY:1"; true'
    options = ["--keep-raw", "--nsys-arg=-eGIVEN=made-up-given", "--nproc-per-node=2"]
    command = ["sh", "-c", script, "--hf-token", "made-up-argument"]
    env = {"OUTER": "made-up-outer", "MY_KEY": "made-up-key-of-20-ch"}
    result = trainprof.run(*NSYS, *options, *command, env=env, umask=0)
    assert result.returncode == 0 and "masked" not in result.stderr
    assert recorded(trainprof) == [{"work": 9000, "a " + "*" * 20: 1}] * 2
    files = list((trainprof.out / "capture-1").iterdir())
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 3
    # The report is compressed, and only this form of it has the processes' arguments.
    whole = trainprof.folder / "whole.json"
    report = trainprof.out / "capture-1" / REPORT
    subprocess.run([tool("nsys"), "export", "-qtrue", "-tjson", "-o", whole, report], check=True)
    assert b"--hf-token" in whole.read_bytes() and b"OUTER=" in whole.read_bytes()
    assert [file.name for file in [*files, whole] if b"made-up" in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--no-such-option=1", "unrecognised option '--no-such-option=1'"),
        ("--backtrace=sideways", "sideways"),
        ("-oelsewhere", "use trainprof's own --output"),
    ],
)
def test_what_nsys_would_refuse_later_is_refused_before_the_job(trainprof, argument, message):
    result = trainprof.run(*NSYS, "--steps=5-6", f"--nsys-arg={argument}", "echo", "ran")
    assert (result.returncode, result.stdout, trainprof.out.exists()) == (125, "", False)
    assert message in result.stderr


def test_a_missing_nsys_is_explained(trainprof):
    result = trainprof.run(*NSYS, "/bin/echo", "ran", env={"PATH": str(trainprof.folder)})
    assert (result.returncode, result.stdout) == (125, "")
    assert "install nsight-systems-cli" in result.stderr
