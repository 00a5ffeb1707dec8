"""eval, generate, checkpoint and compile, and the steps of a job without an optimizer."""

import json
import os

import pytest
from harness import WORKLOADS, torch_python
from pages import data_of
from simulated_gpu import CUDA_PYTHON, use_simulated_gpu

SIDE_PHASES = ("eval", "generate", "checkpoint", "compile")


def run_case(trainprof, case, python=None, script="side_phases.py"):
    """Checks the phases against the job's stopwatches. Returns the rank, and its facts."""
    env = {"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    result = trainprof.run("--", python or torch_python(), WORKLOADS / script, case, env=env)
    assert result.returncode == 0, result.stderr
    assert "hook" not in result.stderr
    expected = json.loads((trainprof.folder / "expected.json").read_text())
    (rank,) = trainprof.summary()["ranks"]
    assert rank["steps"]["count"] == expected["steps"]
    totals = {name: phase["total"] for name, phase in rank["phases"].items()}
    assert sum(totals.values()) == pytest.approx(rank["steps"]["total"], rel=1e-6)
    for name, total in totals.items():
        assert total >= 0.97 * expected["seconds"].get(name, 0), name
        if name in SIDE_PHASES and name not in expected["seconds"]:
            assert total == 0, name
    facts = data_of(trainprof.out / "report.html")["about"]["facts"]
    facts = {fact["name"]: fact["value"] for fact in facts}
    for name in (f"tail.{phase}" for phase in SIDE_PHASES):
        least = expected["seconds"].get(name)
        assert float(facts[f"{name}_seconds"]) >= least if least else f"{name}_seconds" not in facts
    return rank, facts


@pytest.mark.parametrize(
    "case",
    [
        "validation",
        "kept_iterator",
        "look_alikes",
        "skipped_batches",
        "scoring",
        pytest.param("scoring_without_loader", marks=pytest.mark.slow),
        "baseline_before_optimizer",
        "baseline_after_optimizer",
        "unused_optimizer",
        "marked",
    ],
)
def test_each_stall_is_in_its_phase(trainprof, case):
    _, facts = run_case(trainprof, case)
    assert [name for name in facts if name.startswith(("checkpoint.", "compile."))] == []


def test_saves_and_evaluation_after_the_last_step_are_kept(trainprof):
    _, facts = run_case(trainprof, "saves")
    assert facts["checkpoint.in_background"] == "0"


def test_a_save_on_another_thread_is_not_the_steps_time(trainprof):
    _, facts = run_case(trainprof, "background_saves")
    assert facts["checkpoint.in_background"] == "1"


def test_recompilations_are_counted_with_their_guard(trainprof):
    _, facts = run_case(trainprof, "recompiles")
    assert facts["compile.recompilations"] == "2"
    assert facts["compile.dynamic"] == "0"
    assert facts["compile.failed_guard"].startswith("tensor ")
    assert facts["compile.failed_guard"].endswith("size mismatch at index 0. expected 2, actual 3")


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    ["validation", "look_alikes", "saves", "recompiles", "scoring", "baseline_after_optimizer"],
)
def test_the_gpu_times_them_too(trainprof, case):
    use_simulated_gpu(trainprof, log=False)
    rank, _ = run_case(trainprof, case, CUDA_PYTHON)
    assert rank["steps_timed_on_gpu"] == rank["steps"]["count"] - 1


@pytest.mark.slow
@pytest.mark.parametrize("case", ["trainer", "lightning", "libraries"])
def test_the_frameworks_own_calls_are_found(trainprof, case):
    python = os.environ.get("TRAINPROF_FRAMEWORKS_PYTHON")
    if not python:
        pytest.skip("the frameworks are not installed; run scripts/test -m slow")
    _, facts = run_case(trainprof, case, python, "framework_phases.py")
    assert facts["checkpoint.in_background"] == ("1" if case == "libraries" else "0")
