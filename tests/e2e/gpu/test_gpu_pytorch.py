"""PyTorch on a real GPU. scripts/gpu-check runs these."""

import importlib.util
import json
import re
import subprocess
import sys

import pytest
from cuda_jobs import HAS_GPU, kernel_counts, notes
from harness import WORKLOADS, findings, planted_findings
from pages import data_of

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not HAS_GPU, reason="no GPU: see scripts/gpu-check"),
]

TRAIN = [sys.executable, WORKLOADS / "gpu_train.py"]


def record(trainprof, mode, *options):
    """The report, and the last thing that the job printed."""
    result = trainprof.run("--force-overwrite", *options, "--", *TRAIN, mode)
    assert result.returncode == 0, result.stderr
    return trainprof.summary(), json.loads(result.stdout.splitlines()[-1])


def run_alone(trainprof, mode):
    output = subprocess.check_output([*TRAIN, mode], cwd=trainprof.folder, text=True)
    return json.loads(output.splitlines()[-1])


def detached_in_step(trainprof):
    facts = data_of(trainprof.out / "report.html")["report"]["facts"]
    (when,) = (fact["value"] for fact in facts if fact["name"] == "cupti.detached")
    return int(re.search(r"step (\d+)", when)[1])


def test_after_the_default_capture_cupti_leaves_and_comes_back(trainprof):
    report, _ = record(trainprof, "captured_again")
    (rank,) = report["ranks"]
    assert (rank["steps"]["count"], rank["steps_timed_on_gpu"], rank["dropped"]) == (60, 59, 0)
    assert [n for name, n in kernel_counts(rank).items() if "spin_kernel" in name] == [20 + 5]
    assert 20 < detached_in_step(trainprof) <= 40


@pytest.mark.parametrize("connections", ["8", "1"])
def test_waits_are_sampled(trainprof, connections):
    trainprof.env["CUDA_DEVICE_MAX_CONNECTIONS"] = connections
    report, _ = record(trainprof, "many_waits", "--capture-range", "manual")
    (rank,) = report["ranks"]
    share = rank["phases"]["comm_wait"]["median"] / rank["steps"]["median"]
    print(f"steps of {rank['steps']['median']:.3f} s, {share:.1%} waiting")
    assert share == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize("strategy", ["ddp", "fsdp2", "dtensor-tp", "megatron", "zero2", "zero3"])
def test_steps_of_each_framework(trainprof, strategy):
    package = {"megatron": "megatron", "zero2": "deepspeed", "zero3": "deepspeed"}.get(strategy)
    if package and not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    # NCCL refuses two ranks on one GPU unless it takes them for two hosts.
    shared = 'LOCAL_RANK=0 NCCL_HOSTID=host$RANK NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 exec "$@"'
    size = ["--layers=4", "--steps=16", "--width=256", "--tokens=256"]
    job = [sys.executable, WORKLOADS / "gpu_job.py", strategy, *size]
    result = trainprof.run("--nproc-per-node", 2, "--", "sh", "-c", shared, "sh", *job)
    assert result.returncode == 0, result.stderr
    ranks = trainprof.summary()["ranks"]
    assert [(rank["steps"]["count"], rank["steps_timed_on_gpu"]) for rank in ranks] == [
        (16, 15)
    ] * 2


def test_kernels_match_torch_profilers(trainprof):
    theirs = run_alone(trainprof, "profiled")
    report, _ = record(trainprof, "plain", "--steps", "5-7")
    (rank,) = report["ranks"]
    assert kernel_counts(rank) == {name: len(runs) for name, runs in theirs.items()}
    our_us = sum(kernel["total_ns"] for kernel in rank["kernels"]) / 1000
    their_us = sum(duration for runs in theirs.values() for duration, _ in runs)
    print(
        f"{rank['gpu']['events']} events; kernel time {our_us / their_us:.4f} of torch.profiler's"
    )
    assert our_us == pytest.approx(their_us, rel=0.05)


def test_the_scripts_own_profiler_is_unharmed(trainprof):
    alone = run_alone(trainprof, "profiled")
    report, theirs = record(trainprof, "profiled")
    assert {name: len(runs) for name, runs in theirs.items()} == {
        name: len(runs) for name, runs in alone.items()
    }
    totals = [sum(run[0] for runs in seen.values() for run in runs) for seen in (theirs, alone)]
    assert totals[0] == pytest.approx(totals[1], rel=0.05)
    assert all(-50 < delay_us < 1e6 for runs in theirs.values() for _, delay_us in runs)
    assert "torch.profiler has taken CUPTI" in notes(report)
    assert report["ranks"][0]["steps"]["count"] == 12
    assert report["ranks"][0]["gpu"]["events"] > 0


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_rank_0s_profiler_calls_capture_all_four_ranks(trainprof, backend):
    options = ["--nproc-per-node", 4, "--capture-range=cudaProfilerApi", "--backend", backend]
    report, _ = record(trainprof, "profiler_calls", *options)
    (capture,) = report["captures"]
    ((first, last),) = {(rank["first_step"], rank["last_step"]) for rank in capture["ranks"]}
    assert first in (5, 6) and last - first in (2, 3)
    assert [rank["complete"] for rank in capture["ranks"]] == [True] * 4
    counts = [kernel_counts(rank) for rank in report["ranks"]]
    assert all(each == counts[0] for each in counts)
    assert sum(n for name, n in counts[0].items() if "nccl" in name) == last - first + 1


@pytest.mark.parametrize("mode", ["ddp_straggler", "fsdp_straggler", "blocking_straggler"])
def test_a_planted_gpu_straggler_is_named(trainprof, mode):
    report, _ = record(trainprof, mode, "--nproc-per-node", 2, "--capture-range", "manual")
    named = [(each["ranks"], each["cause"]) for each in findings(report, "straggler")]
    assert named == [([1], "forward")], [rank["phases"] for rank in report["ranks"]]


def test_the_rank_that_nccl_waits_for_is_named(trainprof):
    options = ["--nproc-per-node", 2, "--hang-timeout", "15s", "--on-hang", "kill"]
    result = trainprof.run(*options, "--", *TRAIN, "hanging")
    print(result.stderr)
    (hang,) = trainprof.summary()["hangs"]
    assert (hang["ranks"], hang["waiting"], hang["step"]) == ([1], [0], 6)
    assert hang["stacks"][0]["stack"][-1]["function"] == "read_from_a_dead_disk"


@pytest.mark.parametrize(
    ("mode", "kinds"),
    [("tiny_kernels", ["launch_bound"]), ("leaking", ["memory_growth"]), ("long", [])],
)
def test_a_planted_fault_is_the_only_finding(trainprof, mode, kinds):
    report, _ = record(trainprof, mode)
    print(*(each["message"] for each in report["findings"]))
    assert [each["kind"] for each in planted_findings(report)] == kinds


def test_an_anomaly_has_the_kernel_that_made_its_step_slow(trainprof):
    report, _ = record(trainprof, "one_slow_step", "--capture-range", "anomaly")
    spans = [(each["first_step"], each["last_step"]) for each in report["captures"]]
    assert any(first <= 30 <= last < first + 10 for first, last in spans), spans
    kernels = kernel_counts(report["ranks"][0])
    assert [n for name, n in kernels.items() if "spin_kernel" in name] == [1]


@pytest.mark.parametrize("mode", ["graphed", "compiled"])
def test_cuda_graphs_give_the_same_result(trainprof, mode):
    report, printed = record(trainprof, mode)
    assert printed == run_alone(trainprof, mode)
    (rank,) = report["ranks"]
    assert rank["dropped"] == 0
    if mode == "graphed":
        assert [n for name, n in kernel_counts(rank).items() if "spin_kernel" in name] == [13]
    else:
        assert rank["steps"]["count"] == 12


def test_cuda_timers_agree_with_pytorchs_events(trainprof):
    report, printed = record(trainprof, "timers", "--capture-range", "manual")
    (rank,) = report["ranks"]
    assert not printed["has_waited"]
    for name in ("outer", "product"):
        assert rank["cuda_timers"][name]["count"] == 10
        assert rank["cuda_timers"][name]["total"] == pytest.approx(printed["seconds"], rel=0.05)
    tracked = printed["summary"]
    assert tracked["cuda_timers"]["product"]["total"] == pytest.approx(
        rank["cuda_timers"]["product"]["total"], rel=1e-5
    )
    assert tracked["gpu_memory"] == rank["gpu_memory"]
    assert 10 < tracked["gpu_temperature"]["max"] < 100


def test_steps_memory_and_health_are_always_on(trainprof):
    report, printed = record(trainprof, "long", "--capture-range", "manual")
    (rank,) = report["ranks"]
    assert rank["steps"]["count"] == 400 and rank["steps_timed_on_gpu"] >= 398
    # On the host they take about as long as each other; on the GPU backward has twice the work.
    assert 1.4 < rank["phases"]["backward"]["median"] / rank["phases"]["forward"]["median"] < 2.5
    reserved = rank["step_memory"]["reserved"]
    assert (reserved["count"], reserved["max"]) == (400, printed["reserved"] / 2**20)
    health = rank["gpu_health"]
    assert (health["name"], health["uuid"]) == (printed["name"], printed["uuid"])
    assert 10 < health["temperature"]["max"] < 100
    assert health["power"]["max"] > 10 and health["sm_clock"]["max"] > 100
