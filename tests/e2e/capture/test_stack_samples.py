"""The sampler, on each CPython that it reads."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from harness import WORKLOADS, tool
from named_lines import first_in, line_named, place

SCRIPT = WORKLOADS / "sampled.py"
AT_WORK = ("running", "waiting_for_cpu")
each_version = pytest.mark.parametrize("minor", range(9, 16))


def python(minor):
    path = Path(os.environ.get("TRAINPROF_PYTHONS", ""), f"python3.{minor}/bin/python3")
    return path if path.exists() else tool(f"python3.{minor}")


def sample(trainprof, *command, rate=500):
    result = trainprof.run(f"--sample-rate={rate}", "--", *command)
    assert result.returncode == 0, result.stderr
    return trainprof.summary()


def folded_stacks(trainprof):
    path = trainprof.folder / "stacks.folded"
    assert trainprof("export", trainprof.out, "-o", path).returncode == 0
    lines = [line.rpartition(" ") for line in path.read_text().splitlines()]
    return [(stack, int(weight)) for stack, _, weight in lines]


def check_lines(report):
    def described(phase):
        spot = first_in(report, phase)
        return place(spot), spot["function"], spot["process"], spot["blocked_on"]

    # On a busy host, importing can take longer than these.
    sleeps = {(spot["phase"], place(spot)) for spot in report["hotspots"] if spot["blocked_on"]}
    assert {(phase, line_named(SCRIPT, phase)) for phase in ("startup", "shutdown")} <= sleeps
    assert described("data") == (line_named(SCRIPT, "child"), "serve", "subprocess", "sleep")
    assert described("forward") == (line_named(SCRIPT, "spin"), "spin", "rank", None)
    assert first_in(report, "forward")["state"] in AT_WORK
    assert described("backward") == (line_named(SCRIPT, "sleep"), "größe", "rank", "sleep")
    assert first_in(report, "backward")["state"] == "blocked"
    holders = [spot for spot in report["hotspots"] if spot["process"] == "thread"]
    assert place(holders[0]) == line_named(SCRIPT, "gil")
    assert report["sampling"]["lost"] == 0
    assert report["sampling"]["torn"] < report["sampling"]["samples"] / 10


@each_version
def test_each_phase_has_its_line_and_a_wait_leads_to_whoever_works(trainprof, minor):
    start_method = ("fork", "spawn", "forkserver")[minor % 3]
    check_lines(sample(trainprof, python(minor), SCRIPT, "lines", start_method))


def test_a_python_is_found_behind_a_script_that_becomes_it_late(trainprof):
    command = shlex.join([sys.executable, str(SCRIPT), "lines", "fork"])
    check_lines(sample(trainprof, "sh", "-c", f"sleep 0.2; exec {command}"))


def test_threads_are_found_in_a_pid_namespace(trainprof):
    unshare = [tool("unshare"), "--user", "--map-root-user", "--pid", "--fork"]
    check_lines(sample(trainprof, *unshare, sys.executable, SCRIPT, "lines", "fork"))


@each_version
def test_no_stack_is_shown_that_never_was(trainprof, minor):
    sampling = sample(trainprof, python(minor), SCRIPT, "calls", rate=1000)["sampling"]
    assert sampling["torn"] < sampling["samples"] / 4
    lines = {line_named(SCRIPT, name)[1]: name for name in ("left", "right")}
    counts = {True: 0, False: 0}
    for stack, weight in folded_stacks(trainprof):
        frames = re.findall(r"(\w+) \([^;]*sampled\.py:(\d+)\)", stack)
        if frames and frames[0][0] == "calls":
            side = lines.get(int(frames[0][1]))
            callees = [name for name, _ in frames[1:]]
            counts[callees == [side, f"{side}_leaf"][: len(callees)]] += weight
    assert counts[True] > 0
    assert counts[False] <= counts[True] / 200


@pytest.mark.parametrize("minor", [10, 13])
def test_code_at_the_address_of_freed_code_has_its_own_name(trainprof, minor):
    sample(trainprof, python(minor), SCRIPT, "generated")
    text = "\n".join(stack for stack, _ in folded_stacks(trainprof))
    places = set(re.findall(r"made-(\d+)\.py:(\d+)", text))
    assert len(places) > 15
    # One may be replaced while the sampler waits for a core between two of its reads.
    assert sum(number != line for number, line in places) <= 1


def test_a_deep_stack_keeps_both_ends(trainprof):
    report = sample(trainprof, sys.executable, SCRIPT, "deep")
    assert place(first_in(report, "other")) == line_named(SCRIPT, "deep")
    stack, _ = max(folded_stacks(trainprof), key=lambda each: each[1])
    assert "<module>" in stack and "frames left out" in stack
    assert stack.count(";") < 300


def test_a_secret_in_a_path_is_not_stored(trainprof):
    secret = "hf_qZxWvB7Kp2Lm9Rt4"
    script = trainprof.folder / secret / "job.py"
    script.parent.mkdir()
    script.write_text(SCRIPT.read_text())
    trainprof.env["HF_TOKEN"] = secret
    report = sample(trainprof, sys.executable, script, "deep")
    assert first_in(report, "other")["file"].endswith("/***/job.py")
    assert not any(secret in stack for stack, _ in folded_stacks(trainprof))


def test_a_rate_of_0_takes_none(trainprof):
    report = sample(trainprof, sys.executable, SCRIPT, "deep", rate=0)
    assert (report["sampling"], report["hotspots"], report["notes"]) == (None, [], [])


@pytest.mark.parametrize("is_all_refused", [False, True])
def test_where_memory_may_not_be_read_it_says_how_to_allow_that_and_goes_on(
    trainprof, is_all_refused
):
    """A container may forbid only the system call, and then /proc/PID/mem serves."""
    command = [
        sys.executable,
        "-c",
        "import trainprof as t, time; t.step(); time.sleep(1); t.step()",
    ]
    refusing = [tool("strace"), "-f", "-o/dev/null", "--seccomp-bpf", "-etrace=process_vm_readv"]
    if is_all_refused:
        # Without this capability even root may not read a process that is not dumpable.
        refusing = [tool("setpriv"), "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else ["env"]
        command[2] = "import ctypes; ctypes.CDLL(None).prctl(4, 0); " + command[2]
    else:
        refusing.append("-einject=process_vm_readv:error=EPERM")
    program, trainprof.program = trainprof.program, refusing[0]
    result = trainprof(*refusing[1:], program, "run", "-o", trainprof.out, "--", *command)
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    assert report["ranks"][0]["steps"]["count"] == 2
    is_told = any("--cap-add SYS_PTRACE" in note for note in report["notes"])
    has_line = any(spot["phase"] == "other" for spot in report["hotspots"])
    assert (is_told, has_line) == (is_all_refused, not is_all_refused)
