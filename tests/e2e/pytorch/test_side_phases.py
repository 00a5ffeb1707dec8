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
    env = {
        "HF_HUB_OFFLINE": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TRITON_CACHE_DIR": str(trainprof.folder),
    }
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
        "validation_over_a_list",
        "rollouts",
        "decoding",
        "manual_updates",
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
    assert facts.get("optimizer.first_update_due", "0") == (
        "1" if case == "unused_optimizer" else "0"
    )


def test_saves_and_evaluation_after_the_last_step_are_kept(trainprof):
    _, facts = run_case(trainprof, "saves")
    assert facts["checkpoint.in_background"] == "0"


def test_a_save_on_another_thread_is_not_the_steps_time(trainprof):
    _, facts = run_case(trainprof, "background_saves")
    assert facts["checkpoint.in_background"] == "1"


def test_gathering_for_a_save_and_waiting_for_one_are_part_of_it(trainprof):
    _, facts = run_case(trainprof, "sharded_saves")
    assert facts["checkpoint.in_background"] == "1"


def test_micro_batches_are_no_steps_in_a_job_that_fails_before_its_first_update(trainprof):
    script = """
import torch
model = torch.nn.Linear(1, 1)
torch.optim.SGD(model.parameters())
for _ in range(4):
    model(torch.ones(1)).backward()
raise MemoryError"""
    assert trainprof.run("--", torch_python(), "-c", script).returncode == 1
    assert trainprof.summary()["ranks"][0]["steps"] is None


@pytest.mark.parametrize("trains", [False, True])
def test_a_window_counts_batches_until_updates_replace_them(trainprof, trains):
    script = f"""
import ctypes, os, torch
# PyTorch's CPU build has no NVTX.
get_api = ctypes.PyDLL(os.environ["TRAINPROF_PROBE"]).trainprof_get_api
get_api.restype = ctypes.POINTER(ctypes.c_void_p)
def mark(name):
    ctypes.PYFUNCTYPE(None, ctypes.c_char_p)(get_api(1)[3])(name.encode())
    ctypes.PYFUNCTYPE(None)(get_api(1)[4])()
model = torch.nn.Linear(1, 1)
for number, batch in enumerate(torch.utils.data.DataLoader(torch.ones(9, 1)), start=1):
    model(batch)
    mark(f"batch {{number}}")
if {trains}:
    optimizer = torch.optim.SGD(model.parameters())
    for number in range(1, 7):
        model(batch).backward()
        mark(f"step {{number}}")
        optimizer.step()"""
    result = trainprof.run("--steps", "3-4", "--", torch_python(), "-c", script)
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    (capture,) = report["captures"]
    assert (capture["first_step"], capture["last_step"], capture["closed_by"]) == (3, 4, "steps")
    expected = {"batch 3", "batch 4", *(["step 3", "step 4"] if trains else [])}
    assert set(report["ranks"][0]["ranges"]) == expected
    assert any("came before step 1 ended" in note for note in report["notes"]) == trains


def test_recompilations_are_counted_with_their_guard(trainprof):
    _, facts = run_case(trainprof, "recompiles")
    assert facts["compile.recompilations"] == "2"
    assert facts["compile.dynamic"] == "0"
    assert facts["compile.failed_guard"].startswith("tensor ")
    assert facts["compile.failed_guard"].endswith("size mismatch at index 0. expected 2, actual 3")


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "validation",
        "validation_over_a_list",
        "decoding",
        "look_alikes",
        "saves",
        "recompiles",
        "autotuning",
        "scoring",
        "baseline_after_optimizer",
    ],
)
def test_the_gpu_times_them_too(trainprof, case):
    use_simulated_gpu(trainprof, log=False)
    rank, _ = run_case(trainprof, case, CUDA_PYTHON)
    assert rank["steps_timed_on_gpu"] == rank["steps"]["count"] - 1


@pytest.mark.slow
@pytest.mark.parametrize("case", ["trainer", "lightning", "fabric", "libraries"])
def test_the_frameworks_own_calls_are_found(trainprof, case):
    python = os.environ.get("TRAINPROF_FRAMEWORKS_PYTHON")
    if not python:
        pytest.skip("the frameworks are not installed; run scripts/test -m slow")
    _, facts = run_case(trainprof, case, python, "framework_phases.py")
    assert facts["checkpoint.in_background"] == ("1" if case == "libraries" else "0")


@pytest.mark.slow
@pytest.mark.parametrize("case", ["deepspeed", "megatron"])
def test_so_are_those_of_frameworks_that_need_a_gpu(trainprof, case):
    use_simulated_gpu(trainprof, log=False)
    trainprof.env["TORCHDYNAMO_DISABLE"] = "1"
    _, facts = run_case(trainprof, case, CUDA_PYTHON, "framework_phases.py")
    assert facts["checkpoint.in_background"] == "0"
