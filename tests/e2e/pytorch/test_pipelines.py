"""Real pipelines of torch.distributed.pipelining: their stages, and who works and who waits."""

import pytest
from harness import WORKLOADS, findings, tool
from pages import listed_facts

STEPS = 10
STALL = 0.2


def run_pipeline(trainprof, *args):
    python = tool("torchrun").removesuffix("torchrun") + "python"
    result = trainprof.run("--", python, WORKLOADS / "pipeline.py", *args)
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    assert [rank["steps"]["count"] for rank in report["ranks"]] == [STEPS] * 4
    return report


def longest_phases(report):
    phases = (rank["phases"] for rank in report["ranks"])
    return [max(each, key=lambda name: each[name]["median"]) for each in phases]


def blamed(report, kind):
    return [(finding["ranks"], finding["cause"]) for finding in findings(report, kind)]


@pytest.mark.parametrize(
    "schedule",
    [
        "1F1B",
        pytest.param("Interleaved1F1B", marks=pytest.mark.slow),
        pytest.param("InterleavedZeroBubble", marks=pytest.mark.slow),
    ],
)
def test_a_heavy_stage_is_no_straggler_even_without_a_mesh(trainprof, schedule):
    report = run_pipeline(trainprof, schedule, "none", "forward", 1, 3)
    places = [(rank["coordinates"]["dp"], rank["coordinates"]["pp"]) for rank in report["ranks"]]
    assert places == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert longest_phases(report) == ["comm_wait", "forward"] * 2
    assert blamed(report, "straggler") == []
    assert blamed(report, "stage_imbalance") == [([1, 3], "forward")]


@pytest.mark.parametrize(
    ("schedule", "wrapper"),
    [
        ("GPipe", "fsdp2"),
        pytest.param("1F1B", "fsdp2", marks=pytest.mark.slow),
        pytest.param("1F1B", "ddp", marks=pytest.mark.slow),
        pytest.param("GPipe", "ddp", marks=pytest.mark.slow),
    ],
)
def test_a_slow_rank_makes_its_replica_and_the_other_stage_wait(trainprof, schedule, wrapper):
    report = run_pipeline(trainprof, schedule, wrapper, "backward", 2)
    assert longest_phases(report) == ["comm_wait", "comm_wait", "backward", "comm_wait"]
    assert report["ranks"][2]["phases"]["backward"]["min"] >= STALL
    assert blamed(report, "straggler") == [([2], "backward")]
    facts = listed_facts(trainprof)
    assert facts["pipeline.schedule"] == f"Schedule{schedule}"
    assert facts["pipeline.micro_batches"] == "2"
