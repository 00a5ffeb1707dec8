"""A finding's first hotspot is the line that holds its excess, and not the longest line."""

import pytest
from harness import WORKLOADS, prose, tool, torch_python
from named_lines import first_in, line_named, place

SCRIPT = WORKLOADS / "slow_lines.py"


def first_hotspot(trainprof, cause, *command):
    result = trainprof.run("--", *command)
    assert result.returncode == 0, result.stderr
    finding = next(each for each in trainprof.summary()["findings"] if each["cause"] == cause)
    assert finding["hotspots"], finding
    return finding["hotspots"][0]


def test_a_straggler_is_compared_with_its_peers(trainprof):
    torchrun = [tool("torchrun"), "--standalone", "--nproc-per-node=2"]
    spot = first_hotspot(trainprof, "forward", *torchrun, SCRIPT, "straggler")
    name, line = line_named(SCRIPT, "straggler")
    assert (place(spot), spot["phase"], spot["ranks"]) == ((name, line), "forward", [1])
    assert 0.015 < spot["seconds_per_step"] < 0.05
    assert f"{name}:{line} in forward: " in prose(trainprof.full_text())


@pytest.mark.parametrize(
    ("scene", "cause"), [("slowdown", "forward"), ("stall", "other"), ("collect", "gc")]
)
def test_slow_steps_are_compared_with_the_others(trainprof, scene, cause):
    spot = first_hotspot(trainprof, cause, torch_python(), SCRIPT, scene)
    assert place(spot) == line_named(SCRIPT, scene)


def test_the_samples_at_both_ends_of_an_evaluation_have_their_true_phase(trainprof):
    spot = first_hotspot(trainprof, "eval", torch_python(), SCRIPT, "validation")
    assert place(spot) == line_named(SCRIPT, "validation")
    assert place(first_in(trainprof.summary(), "other")) == line_named(SCRIPT, "metrics")


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_wait_for_data_is_followed_into_the_worker(trainprof, start_method):
    spot = first_hotspot(trainprof, "data", torch_python(), SCRIPT, "worker", start_method)
    assert place(spot) == line_named(SCRIPT, "worker")
    assert (spot["process"], spot["state"], spot["phase"]) == ("loader_worker", "blocked", "data")
    assert "per step, sleeping in a loader worker" in trainprof.full_text()


def test_a_worker_that_runs_another_program_is_at_work(trainprof):
    spot = first_hotspot(trainprof, "data", torch_python(), SCRIPT, "program", "fork")
    assert (place(spot), spot["process"]) == (line_named(SCRIPT, "program"), "loader_worker")


def test_of_two_sleeping_threads_the_one_that_ends_the_wait_is_named(trainprof):
    spot = first_hotspot(trainprof, "other", torch_python(), SCRIPT, "prefetch")
    assert place(spot) == line_named(SCRIPT, "prefetch")
    shown = [each for each in trainprof.summary()["hotspots"] if each["function"] == "beat"]
    assert sum(each["seconds"] for each in shown) < spot["seconds"] / 4


def test_a_thread_that_holds_the_gil_is_named(trainprof):
    assert trainprof.run("--", torch_python(), SCRIPT, "hog").returncode == 0
    # Whether the wait is one finding or several depends on how it falls among the phases.
    spot = next(each for each in trainprof.summary()["hotspots"] if each["process"] == "thread")
    assert place(spot) == line_named(SCRIPT, "hog")
