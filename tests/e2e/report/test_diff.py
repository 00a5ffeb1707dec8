"""`trainprof diff`, on traces whose times are known exactly, and on real runs."""

import json
import sys

import pytest
from harness import RANK, prose, shared_file


def write_trace(path, gemm_ms, steps=12, rank=0, world_size=1, kernel="gemm"):
    """Each step launches two kernels, and waits for them."""
    events, begin = [], 1_000_000

    def add(category, name, start, length, **args):
        on_gpu = category == "kernel"
        place = {"pid": 0, "tid": 7} if on_gpu else {"pid": 100 + rank, "tid": 100 + rank}
        args = {"device": 0, "stream": 7, **args} if on_gpu else args
        times = {"ts": start, "dur": length}
        events.append({"ph": "X", "cat": category, "name": name, **place, **times, "args": args})

    for step in range(steps):
        length = gemm_ms * 1000 + 10_000
        add("user_annotation", f"ProfilerStep#{step + 5}", begin, length)
        for index, (name, micros) in enumerate([("softmax", 9_000), (kernel, gemm_ms * 1000)]):
            add("cuda_runtime", "cudaLaunchKernel", begin + 10 * index, 5, correlation=len(events))
            add("kernel", name, begin + 100 + 9_000 * index, micros, correlation=len(events) - 1)
        begin += length
    header = {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": world_size}}
    path.write_text(json.dumps({**header, "traceEvents": events}))
    return path


@pytest.fixture
def trace(tmp_path):
    return lambda name, *args, **options: write_trace(tmp_path / f"{name}.json", *args, **options)


def diff(trainprof, *args, status=0):
    result = trainprof("diff", "--json", *args)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def record(trainprof, name, code):
    command = [sys.executable, "-c", f"import time, trainprof\n{code}"]
    assert trainprof("run", "-o", name, "--", *command).returncode == 0
    return name


def test_a_slower_kernel_explains_a_slower_step(trainprof, trace):
    found = diff(trainprof, trace("before", 90), trace("after", 110))
    assert (found["verdict"], found["over_limit"]) == ("slower", None)
    assert (found["before"]["mean"], found["after"]["mean"]) == pytest.approx((0.1, 0.12))
    assert found["change"]["low"] < found["change"]["share"] < found["change"]["high"]
    assert found["change"]["share"] == pytest.approx(0.2)
    assert [(each["name"], each["change"]) for each in found["kernels"]] == [
        ("gemm", pytest.approx(0.02))
    ]


def test_where_the_time_went_is_compared(trainprof, trace):
    paths = trace("before", 90), trace("after", 110)
    found = diff(trainprof, *paths)
    time = found["time_breakdown"]
    assert time["wall_seconds"]["change"] == pytest.approx(12 * 0.02, abs=0.001)
    changes = [each["change"] for each in time["seconds"].values() if each]
    assert sum(changes) == pytest.approx(time["wall_seconds"]["change"])
    assert time["seconds"]["startup"] is None
    for side, path in zip(("before", "after"), paths, strict=True):
        own = trainprof.report(path)["time_breakdown"]
        assert found[side]["time_breakdown"] == own
        assert {use: each and each[side] for use, each in time["shares"].items()} == own["shares"]
    text = prose(trainprof("diff", *paths).stdout)
    assert "training time 1.2 s 1.4 s +240 ms" in text
    assert "work in no known phase" in text


@pytest.mark.parametrize(
    ("gemm_ms", "verdict", "status"),
    [(90, "unchanged", 0), (93, "slower", 0), (110, "slower", 1), (50, "faster", 0)],
)
def test_the_gate_trips_only_over_its_limit(trainprof, trace, gemm_ms, verdict, status):
    paths = trace("before", 90), trace("after", gemm_ms)
    found = diff(trainprof, *paths, "--fail-slower", 5, status=status)
    assert (found["verdict"], found["limit"], found["over_limit"]) == (verdict, 0.05, status == 1)


def test_too_few_steps_are_not_judged_and_fail_the_gate(trainprof, trace):
    paths = trace("before", 90), trace("after", 1900, steps=4)
    found = diff(trainprof, *paths, "--fail-slower", 5, status=1)
    assert (found["verdict"], found["over_limit"], found["passed"]) == ("unknown", None, False)
    assert found["gate_failures"] == ["AFTER has 4 steps after warm-up, and a comparison takes 5"]
    assert diff(trainprof, *paths)["passed"] is None
    assert trainprof("diff", *paths).stdout.startswith("Too few steps")


def test_the_gate_fails_without_steps(trainprof, trace):
    paths = trace("before", 90), record(trainprof, "idle", "trainprof.counter('loss', 1)")
    assert diff(trainprof, *paths)["change"] is None
    result = trainprof("diff", *paths, "--fail-slower", 5)
    assert result.returncode == 1 and "The gate fails: AFTER has no steps" in result.stdout


@pytest.mark.parametrize(
    ("after", "why"),
    [
        (["--nproc-per-node=2", RANK, "steps:12:1:2"], None),
        (["--nproc-per-node=2", RANK, "steps:12:1:2", "meet", "1@kill"], "AFTER crashed"),
        ([RANK, "steps:12:1:2"], "steps of 2 ranks cannot be compared with steps of 1"),
    ],
)
def test_the_gate_passes_only_the_same_job_run_to_its_end(trainprof, after, why):
    before = ["--nproc-per-node=2", RANK, "steps:12:1:2"]
    for name, job in [("before", before), ("after", after)]:
        trainprof("run", "-o", name, "--step-range=step", *job)
    result = trainprof("diff", "before", "after", "--fail-slower", 1000)
    assert result.returncode == (1 if why else 0), result.stdout
    assert why is None or f"The gate fails: {why}" in prose(result.stdout)


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["a.json"],
        ["a.json"] * 3,
        ["a.json", "absent"],
        ["a.json", "a.json", "--fail-slower", "-5"],
        ["a.json", "a.json", "--fail-slower", "nan"],
    ],
)
def test_bad_usage_is_status_2(trainprof, trace, args):
    trace("a", 90)
    result = trainprof("diff", *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("trainprof: ")


def test_runs_with_other_batches_are_pointed_out(trainprof):
    loop = "for _ in range(8): trainprof.step(tokens={})"
    paths = [record(trainprof, f"run{tokens}", loop.format(tokens)) for tokens in (1000, 2000)]
    found = diff(trainprof, *paths)
    assert found["before"]["warmup"][0][0] == 1
    assert "1,000 tokens in BEFORE and 2,000 in AFTER" in " ".join(found["notes"])


def test_a_run_and_a_trace_of_another_size_fit_one_screen(trainprof, trace):
    run = record(trainprof, "run", "for _ in range(8): trainprof.step()")
    text = trainprof("diff", run, trace("wide", 90, world_size=8)).stdout
    assert "BEFORE has 1 rank and AFTER 8" in prose(text)
    assert "Only AFTER is a trace" in prose(text)
    assert len(text.splitlines()) < 24 and max(map(len, text.splitlines())) <= 80


def test_a_kernels_name_stays_text(trainprof, trace):
    text = trainprof("diff", trace("a", 90), trace("b", 110, kernel="\x1b[2J" + "x" * 500)).stdout
    assert "\x1b" not in text and "\\x1b[2J" in text
    assert max(map(len, text.splitlines())) <= 80


def test_real_traces_without_steps_still_compare_kernels(trainprof):
    paths = [shared_file(f"data/nsys/two-gpus-{side}.sqlite") for side in ("before", "after")]
    found = diff(trainprof, *paths)
    assert (found["verdict"], found["kernels_per_step"]) == ("unknown", False)
    assert "flash_fwd_kernel" in found["kernels"][0]["name"]
    assert found["kernels"][0]["change"] < 0


def test_a_crash_of_after_is_said_first(trainprof):
    for name, ending in [("before", []), ("after", ["kill"])]:
        trainprof("run", "-o", name, "--step-range=step", RANK, "steps:12:1:2", *ending)
    shown = trainprof("diff", "before", "after").stdout
    assert shown.startswith("AFTER has a crash on rank 0; only its finished steps are compared.")
