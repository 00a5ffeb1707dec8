"""Each rank's comm_wait against the simulated GPU's log, and its cost in events."""

import sqlite3
from contextlib import closing
from statistics import pstdev

import pytest
from harness import WORKLOADS, findings
from simulated_gpu import CUDA_PYTHON, GPU_JOB, truth, use_simulated_gpu

STEPS = 5  # of each way in gpu_waits.py
WAYS = [
    "blocking",
    "asynchronous",
    "overlapped",
    "awaited_on_side_stream",
    "event",
    "wait_stream",
    "wait_stream_outside",
    "synchronize_event",
    "synchronize_stream",
    "synchronize_device",
    "batched_pair",
    "functional_collective",
    "as_inductor_calls_it",
    "compute_on_side_stream",
]


def record(trainprof, *command, tflops, env=None):
    """For each rank, its steps after the first: the truth, and the seconds of comm_wait."""
    use_simulated_gpu(trainprof, tflops)
    options = ["--nproc-per-node", 2, "--capture-range", "manual"]
    result = trainprof.run(*options, "--", CUDA_PYTHON, *command, env=env)
    assert result.returncode == 0, result.stderr
    assert trainprof("export", trainprof.out, "-o", "steps.sqlite").returncode == 0
    query = "SELECT comm_wait_ns / 1e9 FROM steps WHERE on_gpu AND rank = ? ORDER BY step"
    with closing(sqlite3.connect(trainprof.folder / "steps.sqlite")) as steps:
        return [
            list(zip(true[1:], (row[0] for row in steps.execute(query, [rank])), strict=True))
            for rank, true in truth(trainprof).items()
        ]


def duration(steps):
    return sum(true.duration for true, _ in steps)


def true_share(steps):
    return sum(true.waiting for true, _ in steps) / duration(steps)


def error(steps):
    return sum(seconds for _, seconds in steps) / duration(steps) - true_share(steps)


def standard_error(steps):
    """Many waits are estimated from a sample, whose error grows on a busy host."""
    errors = [seconds - true.waiting for true, seconds in steps]
    return pstdev(errors) * len(steps) ** 0.5 / duration(steps)


def steps_with_events_in_flight(steps):
    """DDP records one itself in each of its first ten passes, which here is up to step 5."""
    return [
        number
        for number, (true, _) in enumerate(steps, start=2)
        if true.timing_events_in_flight > (2 if number <= 5 else 0)
    ]


def check(ranks):
    print("true shares", [true_share(each) for each in ranks], "errors", [*map(error, ranks)])
    for steps in ranks:
        assert abs(error(steps)) < 0.05 + 2 * standard_error(steps)
        events = sum(true.timing_events for true, _ in steps)
        assert events <= 256 * len(steps) + duration(steps) / 0.004
    assert true_share(ranks[0]) > 0.1


def test_every_way_of_waiting_counts_and_work_on_a_side_stream_does_not(trainprof):
    # Steps are long, since a busy host wakes late from a synchronisation, which counts as waiting.
    ranks = record(trainprof, WORKLOADS / "gpu_waits.py", *WAYS, tflops=0.2)
    for index, way in enumerate(WAYS):
        print(way, end=": ")
        check([steps[STEPS * index : STEPS * (index + 1) - 1] for steps in ranks])
    assert findings(trainprof.summary(), "straggler")[0]["ranks"] == [1]


@pytest.mark.slow
def test_waiting_in_inductors_code(trainprof):
    check(record(trainprof, WORKLOADS / "gpu_waits.py", "compiled", tflops=0.4))


def test_30_000_collectives_in_a_step(trainprof):
    ranks = record(trainprof, WORKLOADS / "gpu_waits.py", "many", tflops=400)
    assert {true.collectives for steps in ranks for true, _ in steps} == {30_000}
    check(ranks)


def test_with_one_queue_events_seldom_come_between_a_launch_and_its_wait(trainprof):
    job = [GPU_JOB, "megatron", "--layers=32", "--micro-batches=2", "--steps=16", "--slow-rank=1"]
    ranks = record(trainprof, *job, tflops=100, env={"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
    check(ranks)
    assert [steps_with_events_in_flight(steps) for steps in ranks] == [[2], [2]]


def test_with_one_queue_overlapped_work_stays_work(trainprof):
    job = [WORKLOADS / "gpu_waits.py", *["overlapped"] * 3]
    check(record(trainprof, *job, tflops=0.8, env={"CUDA_DEVICE_MAX_CONNECTIONS": "1"}))


@pytest.mark.slow
@pytest.mark.parametrize("connections", ["1", "8"])
@pytest.mark.parametrize(
    "strategy", ["ddp", "ddp-no-set-device", "fsdp2", "dtensor-tp", "megatron", "zero2", "zero3"]
)
def test_waiting_in_each_framework(trainprof, strategy, connections):
    job = [GPU_JOB, strategy, "--layers=32", "--micro-batches=2", "--steps=16", "--slow-rank=1"]
    ranks = record(trainprof, *job, tflops=100, env={"CUDA_DEVICE_MAX_CONNECTIONS": connections})
    check(ranks)
    if connections == "1":
        assert {step for steps in ranks for step in steps_with_events_in_flight(steps)} <= {2}


@pytest.mark.parametrize(
    ("way", "where"),
    [
        ("graphed", "inside CUDA graphs"),
        pytest.param("future", "outside Python", marks=pytest.mark.slow),
    ],
)
def test_waiting_that_no_event_can_see_is_told(trainprof, way, where):
    use_simulated_gpu(trainprof, tflops=10)
    job = [CUDA_PYTHON, WORKLOADS / "gpu_waits.py", way, way]
    result = trainprof.run("--nproc-per-node", 2, "--capture-range", "manual", "--", *job)
    assert result.returncode == 0, result.stderr
    text = trainprof.full_text()
    assert where in text
    assert "No straggler" not in text
