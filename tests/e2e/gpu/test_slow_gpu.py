"""The real CUDA builds of the frameworks, under torchrun on the simulated GPU."""

import json
from statistics import mean

import pytest
from harness import WORKLOADS, planted_findings
from simulated_gpu import CUDA_PYTHON, GPU_JOB, torchrun, use_simulated_gpu

STEPS = 16
STRATEGIES = ["ddp", "ddp-no-set-device", "fsdp2", "dtensor-tp", "megatron", "zero2", "zero3"]
# Few and long kernels, so that the GPU sets the pace however busy the cores are.
FEW_LAYERS = (6, ["--layers=2"])
# So many collectives that their waits are sampled.
MANY_LAYERS = (40, ["--layers=32", "--micro-batches=2"])
NO_KERNELS = ["--capture-range=manual"]
SLOW = pytest.mark.slow
# A loaded machine really does these to a job.
BY_A_BUSY_HOST = {"stall", "periodic_stall", "gc_pause", "moving_straggler", "launch_bound"}
BY_A_BUSY_HOST |= {"input_bound", "overhead", "slowdown", "unexplained"}


def train(trainprof, strategy, ranks=2, slow=None, capture=(), size=FEW_LAYERS, **gpu):
    """The report, the terminal's text, and the steps after the first by the job's own clock."""
    tflops, model = size
    shares_layers = size == FEW_LAYERS and strategy in ("megatron", "dtensor-tp")
    use_simulated_gpu(trainprof, tflops / 2 if shares_layers else tflops, log=False, **gpu)
    trainprof.out = trainprof.folder / f"run-{slow}"
    options = [f"--steps={STEPS}", *model]
    if slow:
        options += ["--slow-rank=1", f"--slow={slow}"]
    result = trainprof.run(*capture, "--", *torchrun(ranks), GPU_JOB, strategy, *options)
    assert result.returncode == 0, result.stderr
    (truth,) = (line for line in result.stdout.splitlines() if line.startswith("truth "))
    report = trainprof.summary()
    assert [rank["steps"]["count"] for rank in report["ranks"]] == [STEPS] * ranks
    return report, trainprof.full_text(), json.loads(truth.removeprefix("truth "))["seconds"][1:]


def recorded_steps(report):
    """For a job that does not time itself."""
    steps = report["ranks"][0]["gpu_detail"]["steps"]
    return [step["span_ns"] / 1e9 for step in steps if step["step"] > 1]


def faults(report, steps):
    """The findings, but for those of a busy host if the job's own steps show one."""
    allowed = {"exposed_comm", *(BY_A_BUSY_HOST if max(steps) > 1.1 * min(steps) else ())}
    return [finding for finding in planted_findings(report) if finding["kind"] not in allowed]


def check_slow_gpu(report, text, steps, is_first_finding=True):
    """Returns its cost."""
    (finding,) = faults(report, steps)
    assert (finding["kind"], finding["ranks"]) == ("straggler", [1]), finding["message"]
    assert finding["cause"] == "gpu_compute", finding["message"]
    assert "is slow in GPU compute" in text and "nvidia-smi" in finding["advice"]
    assert "nvidia-smi" in text or not is_first_finding
    has_kernels = report["ranks"][0]["gpu"] is not None
    assert ("of the time in the captured steps from" in text) == has_kernels
    return finding["lost_share"]


def check_cost(lost_share, healthy_steps, slow_steps):
    """The fastest steps are free of the machine's load, behind which a slow GPU partly hides."""
    most = (min(slow_steps) - min(healthy_steps)) / mean(slow_steps)
    load = 1 - min(slow_steps) / mean(slow_steps)
    print(f"lost_share {lost_share:.3f}, truth {most:.3f}, load {load:.3f}")
    assert most - load - 0.03 <= lost_share <= most + 0.03


def check_healthy(report, steps, outcome="none"):
    assert [finding["message"] for finding in faults(report, steps)] == []
    assert report["straggler_search"]["outcome"] == outcome


@pytest.mark.parametrize("strategy", [each for each in STRATEGIES if each != "megatron"])
def test_every_strategy_names_the_slow_gpu_and_counts_its_steps(trainprof, strategy):
    report, text, steps = train(trainprof, strategy, slow=1.15)
    check_slow_gpu(report, text, steps)
    assert "cannot tell" not in text


def test_a_rank_with_larger_inputs_has_no_slow_gpu(trainprof):
    tflops, model = FEW_LAYERS
    report, text, steps = train(trainprof, "ddp", size=(tflops, [*model, "--large-rank=1"]))
    (finding,) = faults(report, steps)
    assert (finding["ranks"], finding["cause"]) == ([1], "inputs"), finding["message"]
    assert "1.5 times the others' input" in text and "nvidia-smi" not in text


def cases_with_costs():
    yield pytest.param("zero1", 2, "default", marks=SLOW)
    for strategy in STRATEGIES:
        for ranks in (2, 4):
            for capture in ("default", "manual"):
                is_quick = (strategy, ranks, capture) == ("megatron", 2, "default")
                yield pytest.param(strategy, ranks, capture, marks=() if is_quick else SLOW)


@pytest.mark.parametrize(("strategy", "ranks", "capture"), list(cases_with_costs()))
def test_a_gpu_15_percent_slow_costs_what_the_job_gains_without_it(
    trainprof, strategy, ranks, capture
):
    options = [] if capture == "default" else NO_KERNELS
    healthy, _, healthy_steps = train(trainprof, strategy, ranks, capture=options)
    check_healthy(healthy, healthy_steps)
    report, text, slow_steps = train(trainprof, strategy, ranks, 1.15, options)
    assert (report["ranks"][0]["gpu"] is None) == (capture == "manual")
    check_cost(check_slow_gpu(report, text, slow_steps), healthy_steps, slow_steps)


@pytest.mark.parametrize(
    "link_gbps", [0.5, pytest.param(1, marks=SLOW), pytest.param(2, marks=SLOW)]
)
def test_a_slow_gpu_costs_nothing_where_transfers_hide_it(trainprof, link_gbps):
    _, healthy_text, healthy_steps = train(trainprof, "fsdp2", link_gbps=link_gbps)
    report, text, slow_steps = train(trainprof, "fsdp2", slow=1.15, link_gbps=link_gbps)
    lost_share = check_slow_gpu(report, text, slow_steps, is_first_finding=False)
    check_cost(lost_share, healthy_steps, slow_steps)
    assert link_gbps > 0.5 or "so more overlap would save less" in healthy_text


@SLOW
@pytest.mark.parametrize("strategy", ["megatron", "zero3"])
def test_sampled_waits_alone_show_a_gpu_15_percent_slow(trainprof, strategy):
    healthy, _, healthy_steps = train(trainprof, strategy, capture=NO_KERNELS, size=MANY_LAYERS)
    check_healthy(healthy, healthy_steps)
    report, text, slow_steps = train(trainprof, strategy, 2, 1.15, NO_KERNELS, MANY_LAYERS)
    check_cost(check_slow_gpu(report, text, slow_steps), healthy_steps, slow_steps)


def test_with_collectives_in_a_graph_the_kernels_name_the_slow_gpu(trainprof):
    use_simulated_gpu(trainprof, tflops=0.4, log=False)
    job = [CUDA_PYTHON, WORKLOADS / "gpu_waits.py", "graphed", "graphed"]
    result = trainprof.run("--nproc-per-node", 2, "--", *job)
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    text = trainprof.full_text()
    check_slow_gpu(report, text, recorded_steps(report))
    assert "This is from the kernels of steps" in text
    for rank in report["ranks"]:
        assert rank["phases"]["comm_wait"] is None
        assert "CUDA graphs" in rank["unknown_waiting"]


@SLOW
@pytest.mark.parametrize(("tp", "pp"), [(2, 4), (1, 4), (1, 2)])
def test_a_slow_gpu_in_megatrons_gpt_with_a_pipeline(trainprof, tp, pp):
    def run(slow):
        use_simulated_gpu(trainprof, tflops=0.04 / tp, log=False)
        trainprof.out = trainprof.folder / f"run-{slow}"
        slow_down = ["sh", "-c", f'[ "$RANK" = 1 ] && export SIMGPU_SLOW={slow}; exec "$@"', "sh"]
        job = [
            CUDA_PYTHON,
            WORKLOADS / "megatron_job.py",
            f"--tp={tp}",
            f"--pp={pp}",
            f"--steps={STEPS}",
        ]
        result = trainprof.run(f"--nproc-per-node={tp * pp}", "--", *slow_down, *job)
        assert result.returncode == 0, result.stderr
        report = trainprof.summary()
        return report, trainprof.full_text(), recorded_steps(report)

    healthy, _, healthy_steps = run(1)
    check_healthy(healthy, healthy_steps, "none" if tp > 1 else "too_few_ranks")
    report, text, slow_steps = run(1.15)
    assert "cannot tell" not in text
    check_cost(check_slow_gpu(report, text, slow_steps), healthy_steps, slow_steps)
