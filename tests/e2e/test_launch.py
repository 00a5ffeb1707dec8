"""The job gets what it would have had without trainprof, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys

import pytest
from harness import PROGRAM, RANK, SH_RANK, TIMEOUT, children, findings, is_alive, prose, wait_until


def test_arguments_arrive_untouched(trainprof):
    arguments = ["[a,b]", "", "--", "--session", "two words", "$HOME", "é", "-h"]
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    result = trainprof.run("--", sys.executable, "-c", script, *arguments)
    assert json.loads(result.stdout) == arguments


def test_the_program_sees_its_name_as_typed(trainprof):
    assert trainprof.run("--", "sh", "-c", "echo $0").stdout == "sh\n"


def test_streams_are_the_jobs_own(trainprof):
    result = trainprof.run("--", "sh", "-c", "cat; echo oops >&2", input="in\0put")
    assert result.stdout == "in\0put"
    assert result.stderr.startswith("oops\n")


@pytest.mark.parametrize(
    "setup", ["exec 7</dev/null 9>/dev/null", "exec <&- 2>&-", "trap '' HUP PIPE CHLD; umask 027"]
)
def test_descriptors_limits_and_signal_state_are_inherited_exactly(trainprof, setup):
    def seen_by(*command):
        shell = ["bash", "-c", f'{setup}; ulimit -Sn 200; exec "$@"', "-", *command]
        return subprocess.check_output(shell, env=trainprof.env, stdin=subprocess.DEVNULL)

    for probe in (
        ["ls", "/proc/self/fd"],
        ["grep", "-E", "^(SigBlk|SigIgn|Umask)", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
    ):
        assert seen_by(PROGRAM, "run", "-f", "-o", trainprof.out, "--", *probe) == seen_by(*probe)


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 9", 9), ("kill -9 $$", 137)])
def test_the_exit_status_is_the_jobs(trainprof, script, status):
    assert trainprof.run("--", "sh", "-c", script).returncode == status
    assert trainprof.summary()["job"]["exit_code"] == status


def test_a_closed_standard_error_does_not_change_the_exit_status(trainprof):
    reader, writer = os.pipe()
    os.close(reader)
    assert trainprof.run("--", "sh", "-c", "exit 3", stderr=writer).returncode == 3
    os.close(writer)


@pytest.mark.parametrize(
    ("content", "mode", "status", "message"),
    [
        (None, 0, 127, "no such file"),
        ("#!/bin/sh\n", 0o644, 126, "Permission denied"),
        ("#!/bin/sh\r\n", 0o755, 127, "CRLF"),
    ],
)
def test_a_command_that_cannot_run_fails_as_in_a_shell(trainprof, content, mode, status, message):
    if content:
        (trainprof.folder / "job").write_bytes(content.encode())
        (trainprof.folder / "job").chmod(mode)
    result = trainprof.run("--", "./job")
    assert (result.returncode, trainprof.out.exists()) == (status, False)
    assert message in result.stderr


def test_a_script_without_an_interpreter_line_runs(trainprof):
    (trainprof.folder / "job").write_text("echo ran $1\n")
    (trainprof.folder / "job").chmod(0o755)
    assert trainprof.run("--", "./job", "x").stdout == "ran x\n"


def test_spawned_ranks_get_torchruns_variables(trainprof):
    script = "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $GROUP_RANK"
    script += " $MASTER_ADDR:$MASTER_PORT"
    options = "--nproc-per-node 2 --nnodes 3 --node-rank 1 --master-addr head --master-port 99"
    result = trainprof.run(*options.split(), "--", "sh", "-c", script)
    assert sorted(result.stdout.splitlines()) == ["2 0 6 2 1 head:99", "3 1 6 2 1 head:99"]


def test_one_ranks_failure_ends_the_others_and_gives_the_status(trainprof):
    job = trainprof.start("--nproc-per-node", 3, RANK, "pause:go", "1@exit:7", "pause:never")
    pids = trainprof.paused("go", 3)
    os.kill(pids[2], signal.SIGSTOP)
    trainprof.finish(job)
    assert job.returncode == 7
    assert not any(map(is_alive, pids))
    assert findings(trainprof.summary(), "crash")[0]["ranks"] == [1]


def test_a_leftover_that_ignores_sigterm_is_killed(trainprof):
    script = f"(trap '' TERM; exec {SH_RANK} pause:never) & {SH_RANK} pause:go exit:4"
    job = trainprof.start("--", "sh", "-c", script)
    [stubborn] = trainprof.paused("never")
    trainprof.finish(job)
    assert (job.returncode, is_alive(stubborn)) == (4, False)


def test_workers_in_their_own_sessions_do_not_outlive_a_killed_launcher(trainprof):
    script = f"for r in 0 1; do RANK=$r setsid {SH_RANK} steps:20:5 pause:never & done; wait"
    job = trainprof.start("--step-range", "step", "--", "sh", "-c", script)
    workers = trainprof.paused("never", 2)
    ours = children(job.pid)
    os.kill(next(pid for pid in ours if children(pid)), signal.SIGKILL)
    assert job.wait(TIMEOUT) == 137
    assert not any(map(is_alive, workers + ours))
    assert [rank["steps"]["count"] for rank in trainprof.summary()["ranks"]] == [20, 20]
    assert list(trainprof.runtime.glob("*/*")) == []
    assert findings(trainprof.summary(), "crash") == []
    assert "command failed with status 137 (SIGKILL)" in job.stderr.read()


def test_a_failed_jobs_status_is_not_held_up_by_a_workers_detached_child(trainprof):
    worker = f"setsid {SH_RANK} pause:never & {SH_RANK} pause:go exit:7"
    job = trainprof.start("--nproc-per-node=1", "--", "sh", "-c", worker)
    trainprof.paused("never")
    trainprof.resume("go")
    assert job.wait(TIMEOUT) == 7
    trainprof.finish(job, "never")


def test_a_detached_child_holding_stdout_is_not_waited_for(trainprof):
    job = trainprof.start("--", "sh", "-c", f"setsid {SH_RANK} pause:go &")
    [daemon] = trainprof.paused("go")
    assert job.wait(TIMEOUT) == 0
    assert is_alive(daemon)
    assert "The job left 1 process running" in prose(trainprof.finish(job))
    wait_until(lambda: not is_alive(daemon), "the daemon ends")
