"""Real multi-rank jobs: a planted fault must be blamed on its rank and phase."""

import subprocess

import pytest
from harness import TIMEOUT, WORKLOADS, findings, shared_file, tool, with_gloo_ending

STEPS = 12
STALL = 0.15


def torchrun(*args):
    return [tool("torchrun"), "--standalone", "--nproc-per-node", "2", *args]


def run_parallel(trainprof, method, fault):
    result = trainprof.run("--", *torchrun(WORKLOADS / "parallel.py", method, fault))
    assert result.returncode == 0, result.stderr
    return result


def assert_whole_steps(report, world_size, steps):
    assert [rank["rank"] for rank in report["ranks"]] == list(range(world_size))
    # Python's resource tracker may outlive the job by a moment.
    assert [note for note in report["notes"] if not note.startswith("The job left")] == []
    for rank in report["ranks"]:
        assert (rank["state"], rank["dropped"], rank["steps"]["count"]) == ("exited", 0, steps)
        total = sum(phase["total"] for phase in rank["phases"].values())
        assert total == pytest.approx(rank["steps"]["total"], rel=1e-6)


def stragglers(report):
    return [(finding["ranks"], finding["cause"]) for finding in findings(report, "straggler")]


def test_unchanged_ddp_job_has_its_slow_loader_named(trainprof):
    script = trainprof.folder / "ddp.py"
    script.write_text(with_gloo_ending(shared_file("workloads/ddp.py").read_text()))
    launch = [tool("torchrun"), "--standalone", "--nproc-per-node", "4", script, "--steps", "20"]
    # Longer than a rank waits for a core, where four share two with other work.
    fault = ["--fault", "data", "--fault-rank", "2", "--fault-ms", "250"]
    result = trainprof("run", "--session", "demo", "--", *launch, *fault)
    assert result.returncode == 0, result.stderr
    run = trainprof.out = trainprof.folder / "trainprof-runs" / "demo"
    text = trainprof.full_text()
    assert "Rank 2" in text and "slow in data loading" in text
    assert sorted(path.name for path in (run / "telemetry").iterdir()) == [
        f"rank-{rank}.json" for rank in range(4)
    ]
    report = trainprof.report(run)
    assert_whole_steps(report, world_size=4, steps=20)
    assert stragglers(report) == [([2], "data")]


@pytest.mark.parametrize(
    ("method", "fault", "cause"),
    [
        ("ddp", "backward", "backward"),
        ("ddp", "optimizer", "optimizer"),
        ("ddp", "final-callback", "backward"),
        ("accumulation", "forward", "forward"),
        ("batchnorm", "data", "data"),
        ("checkpoint", "other", "other"),
        ("fsdp2", "data", "data"),
        ("fsdp2", "final-callback", "backward"),
        ("all_reduce", "forward", "forward"),
        ("send_recv", "other", "other"),
        ("barrier", "backward", "backward"),
        ("monitored_barrier", "data", "data"),
        ("functional", "forward", "forward"),
    ],
)
def test_slow_rank_is_blamed_and_its_peer_waits(trainprof, method, fault, cause):
    run_parallel(trainprof, method, fault)
    report = trainprof.summary()
    assert_whole_steps(report, world_size=2, steps=STEPS)
    assert stragglers(report) == [([1], cause)]
    peer, slow = (rank["phases"] for rank in report["ranks"])
    assert slow[cause]["min"] >= STALL
    assert max(peer, key=lambda phase: peer[phase]["median"]) == "comm_wait"


def test_loss_is_bit_identical(trainprof):
    command = torchrun(WORKLOADS / "parallel.py", "batchnorm", "none")
    plain = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True)
    assert plain.stdout.startswith("0x")
    assert run_parallel(trainprof, "batchnorm", "none").stdout == plain.stdout


def test_loader_workers_are_not_ranks(trainprof):
    launch = [tool("torchrun"), "--standalone", WORKLOADS / "children.py", "loaders"]
    result = trainprof.run("--", *launch)
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    assert_whole_steps(report, world_size=1, steps=9)
    assert report["ranks"][0]["timers"] == {}


@pytest.mark.parametrize("start_method", ["spawn", "fork"])
def test_ranks_without_a_launcher_are_known_by_their_group(trainprof, start_method):
    # The interpreter that has PyTorch need not be the one that runs the tests.
    python = tool("torchrun").removesuffix("torchrun") + "python"
    result = trainprof.run(
        "--", python, WORKLOADS / "children.py", start_method, trainprof.folder / "meet"
    )
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    assert_whole_steps(report, world_size=2, steps=3)
    assert [rank["counters"]["rank"]["mean"] for rank in report["ranks"]] == [0, 1]


def test_the_ending_of_gloo_jobs_finds_the_threads_that_it_waits_for():
    script = """
import gloo_ending, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
while not gloo_ending.gloo_threads():  # each names itself once it runs
    pass
"""
    python = tool("torchrun").removesuffix("torchrun") + "python"
    subprocess.run([python, "-Bc", script], cwd=WORKLOADS, timeout=TIMEOUT, check=True)
