"""`trainprof mfu`, and the same figure in the report of a job."""

import json
import shlex

import described
import pytest
from harness import prose, shared_file

ONE_SECOND = "--devices 1 --seconds 1 --flops-per-step 1e12"
MEGATRON = "--num-layers 2 --hidden-size 64 --num-attention-heads 4 --micro-batch-size 2"


def mfu(trainprof, options):
    result = trainprof("mfu", "--json", *shlex.split(options))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_figures_are_those_of_oumi_and_the_palm_paper(trainprof):
    cases = json.loads(shared_file("data/expected-mfu.json").read_text())
    assert cases
    for case in cases:
        answer = mfu(trainprof, shlex.join(case["args"]))
        key = "mfu" if "mfu" in case else "hfu"
        assert answer[key] == pytest.approx(case[key], rel=1e-12), case["name"]
        assert (answer["hfu"] is None) == (key == "mfu")
        assert 100 * answer[key] == pytest.approx(
            case.get("published_percent", 100 * case[key]), abs=0.1
        )


def test_recomputation_raises_hfu_and_leaves_mfu(trainprof):
    job = "--peak-tflops 100 --devices 2 --params 1B --tokens 20000 --seconds 2"
    attention = "--layers 10 --heads 8 --head-size 64 --seq-len 1000"
    answer = mfu(trainprof, f"{job} {attention} --remat")
    assert answer["flops_per_token"] == 6e9 + 61_440_000
    assert answer["mfu"] == pytest.approx(0.303072)
    assert answer["hfu"] == pytest.approx(0.303072 + (1.46e9 + 61_440_000) * 1e4 / 2e14)


@pytest.mark.parametrize(
    ("device", "dtype", "tflops"),
    [
        ("NVIDIA A100 80GB PCIe", "bf16", 312),
        ("NVIDIA A100-PG509-200", "tf32", 156),
        ("NVIDIA A10", "fp16", 125),
        ("NVIDIA A10G", "fp16", 70),
        ("NVIDIA L4", "float32", 30.3),
        ("NVIDIA L40S", "torch.bfloat16", 362),
        ("NVIDIA H20-3e", "bf16", 148),
        ("NVIDIA H100 80GB HBM3", "float8_e4m3fn", 1979),
        ("NVIDIA H100 PCIe", "bf16", 756),
        ("NVIDIA GH200 144GB HBM3e", "bf16", 989),
        ("NVIDIA GB200", "bf16", 2500),
        ("NVIDIA B200", "bf16", 2250),
        ("Tesla V100-PCIE-16GB", "fp16", 112),
        ("Tesla V100S-PCIE-32GB", "fp16", 130),
        ("AMD Instinct MI250X/MI250", "bf16", 191.5),
        ("TPU v5 lite", "bf16", 197),
        ("TPU v5", "bf16", 459),
        ("h100 sxm5 80 GB", "bf16", 989),
        ("H100 94GB", "bf16", None),
        ("Tesla V100-FHHL-16GB", "fp16", None),
        ("A100 H100", "bf16", None),
        ("H100 SXM PCIe", "bf16", None),
        ("H200 PCIe", "bf16", None),
        ("AMD H100", "bf16", None),
        ("TPU v4 v5p", "bf16", None),
        ("Acme X1", "bf16", None),
        ("NVIDIA T400", "fp16", None),
        ("Tesla T4", "bf16", None),
        ("NVIDIA GeForce RTX 3090 Ti", "bf16", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "bf16", None),
        ("NVIDIA A10-4Q", "fp16", None),
    ],
)
def test_a_peak_is_found_by_whole_words_and_never_guessed(trainprof, device, dtype, tflops):
    answer = mfu(trainprof, f"{ONE_SECOND} --device '{device}' --dtype {dtype}")
    assert answer["flops_per_second"] == 1e12
    assert answer["peak_flops"] == (tflops and pytest.approx(tflops * 1e12))
    assert answer["mfu"] == (tflops and pytest.approx(1 / tflops))
    assert ("--peak-tflops" in "".join(answer["notes"])) == (tflops is None)


DRIVER_NAMES = {
    "V100 SXM2": ["Tesla V100-SXM2-32GB", "Tesla V100-SXM2-16GB"],
    "T4": ["Tesla T4"],
    "A100": ["NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB", "NVIDIA A100-PCIE-40GB"],
    "L40": ["NVIDIA L40"],
    "RTX 3090": ["NVIDIA GeForce RTX 3090"],
    "RTX 4090": ["NVIDIA GeForce RTX 4090"],
    "H100 NVL": ["NVIDIA H100 NVL"],
    "H200 NVL": ["NVIDIA H200 NVL"],
    "H20": ["NVIDIA H20"],
    "GH200": ["NVIDIA GH200 480GB", "NVIDIA GH200 120GB", "NVIDIA GH200 96GB HBM3"],
    "MI250X": ["AMD Instinct MI250X"],
    "MI300X": ["AMD Instinct MI300X", "AMD Instinct MI300X VF", "AMD Instinct MI300X HF"],
    "MI325X": ["AMD Instinct MI325X"],
    "TPU v4": ["TPU v4"],
    "TPU v5e": ["TPU v5e"],
    "TPU v5p": ["TPU v5p"],
    "TPU v6e": ["TPU v6 lite", "TPU v6e"],
}


@pytest.mark.parametrize("row", DRIVER_NAMES)
def test_a_drivers_name_finds_its_row(trainprof, row):
    for name in DRIVER_NAMES[row]:
        assert mfu(trainprof, f"{ONE_SECOND} --device '{name}'")["peak_source"].startswith(
            f"{row},"
        )


def test_the_terminal_shows_the_formula_the_dense_peak_and_what_was_assumed(trainprof):
    options = ["--device", "NVIDIA H200", "--devices", 1, "--params", "7B", "--seconds", 1]
    text = prose(trainprof("mfu", *options, "--tokens", 10000).stdout)
    for part in ("MFU 42.5%", "420 TFLOP/s", "989 TFLOP/s", "6 x params", "assumed dtype bf16"):
        assert part in text
    assert "over 100%" in trainprof("mfu", *options, "--tokens", 30000).stdout


def test_counts_are_read_as_people_write_them(trainprof):
    for text in ("1.1B", "1.1e9", "1100m", "1,100,000,000", "1_100_000_000"):
        answer = mfu(trainprof, f"--devices 1 --seconds 1 --tokens 1 --params {text}")
        assert answer["flops_per_token"] == 6.6e9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--params 1B --tokens 1 --layers 2 --heads 2", "also needs --head-size, --seq-len"),
        ("--params 1,5B --tokens 1", "--params: expected a whole number"),
        ("--params nan --tokens 1", "--params: expected"),
        ("--params 1B --tokens 0", "--tokens: expected a number above 0"),
        ("--params 1B --tokens 1 --dtype int8", "fp32, tf32, fp16, bf16, fp8 or fp4"),
        ("--params 1B --active-params 2B --tokens 1", "--active-params is more than --params"),
        ("--params 1B --tokens 1 --peak-tflops 989e12", "such as 989"),
        ("--params 1B --tokens 1 --peak-tflops 0", "above 0, such as 989,"),
        ("--params 1B --tokens 1 --seq-len 8k", '"8k" could be 8000 or 8192'),
        ("--params 1B --tokens 1 --seq-len 1M", "could be 1000000 or 1048576"),
        ("--params 1B", "needs --tokens"),
        ("--tokens 1", "such as --params 8B"),
    ],
)
def test_bad_input_is_refused(trainprof, options, message):
    result = trainprof("mfu", "--devices", 1, "--seconds", 1, *options.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_report_has_the_mfu_of_the_command_and_takes_other_options_later(trainprof):
    model = "--params 1M --device A100"
    report, _ = described.run(trainprof, 4, f"--tp 2 {model}", tokens=[100, 100, 60, 60])
    measured = described.inputs(report, "measured")
    assert measured["tokens_per_step"] == 160
    assert described.inputs(report, "assumed")["params"] == 1e6
    alone = mfu(trainprof, f"{model} --devices 4 --tokens 160 --seconds {measured['step_seconds']}")
    assert report["throughput"]["mfu"] == pytest.approx(alone["mfu"])
    full = trainprof.full_text()
    assert " MFU " in full
    assert "warm-up step" in full
    assert "312 TFLOP/s a device (A100, dense bf16)" in full

    later = json.loads(trainprof("report", trainprof.out, "--json", "--params=2M", "--tp=1").stdout)
    assert described.inputs(later)["tokens_per_step"] == 320
    assert later["throughput"]["flops_per_token"] == 2 * alone["flops_per_token"]
    assert trainprof("report", trainprof.out, "--seq-len", 8).returncode == 2


def test_a_job_on_an_unlisted_gpu_ends_well_with_a_hint_and_no_mfu(trainprof):
    def run_on(gpu):
        facts = [{"model.params": "1000", "gpu.name": gpu}]
        return described.run(trainprof, 1, tokens=[64], facts=facts)

    assert run_on("NVIDIA A100 80GB PCIe")[0]["throughput"]["peak_flops"] == 312e12
    report, text = run_on("Acme X1")[0], trainprof.full_text()
    assert report["throughput"]["mfu"] is None
    assert "Acme X1" in text and "--peak-tflops" in text


def test_the_measured_length_wins_over_the_configured_one(trainprof):
    flags = f"{MEGATRON} --seq-length 8192 --global-batch-size 8 --vocab-size 128"
    report, _ = described.run(trainprof, 1, flags=flags)
    assumed = described.inputs(report, "assumed")
    assert (assumed["seq_len"], assumed["tokens_per_step"]) == (8192, 8 * 8192)

    facts = [{"model.seq_len": "1024"}]
    report, _ = described.run(trainprof, 1, flags=flags, tokens=[8 * 1024], facts=facts)
    measured = described.inputs(report, "measured")
    assert (measured["seq_len"], measured["tokens_per_step"]) == (1024, 8 * 1024)
    assert "own seq_len is 1024, not the 8192 given" in trainprof.full_text("--seq-len", 8192)


def test_more_experts_cost_only_their_routing(trainprof):
    def flops(experts):
        widths = "--ffn-hidden-size 8192 --moe-ffn-hidden-size 1024 --disable-bias-linear"
        flags = f"{MEGATRON} {widths} --seq-length 16 --num-experts {experts} --moe-router-topk 2"
        report, _ = described.run(trainprof, 1, flags=flags)
        assert "no vocabulary size" in trainprof.full_text()
        return report["throughput"]["flops_per_token"]

    layers, hidden = 2, 64
    active = (
        layers * (4 * hidden**2 + 2 * 2 * hidden * 1024 + 64 * hidden + 4 * hidden) + 2 * hidden
    )
    assert flops(64) == 6 * active + 12 * layers * hidden * 16
    assert flops(128) - flops(64) == 6 * layers * hidden * 64


def later(trainprof, *options):
    """The inputs and the notes of the run's report under other options."""
    report = json.loads(trainprof("report", trainprof.out, "--json", *options).stdout)
    return described.inputs(report), " ".join(report["throughput"]["notes"])


@pytest.mark.parametrize(
    "job",
    [
        {"flags": f"{MEGATRON} --seq-length 16 --num-experts 64"},
        {"facts": [{"model.params": "4000000", "model.active_params": "200000"}]},
        {"options": "--params 4M --active-params 200k"},
    ],
    ids=["flags", "facts", "options"],
)
def test_given_parameters_leave_the_idle_experts_out(trainprof, job):
    own = described.inputs(described.run(trainprof, 1, tokens=[32], **job)[0])
    params, active = own["params"], own["active_params"]
    for more in (-params // 20, 0, params // 20, params // 5):
        inputs, _ = later(trainprof, "--params", params + more)
        assert inputs["active_params"] == active + max(more, 0)
    inputs, notes = later(trainprof, "--params", params // 2)
    assert "active_params" not in inputs
    assert "far below" in notes
    inputs, notes = later(trainprof, "--params", params // 2, "--active-params", 7)
    assert (inputs["active_params"], "far below" in notes) == (7, False)


def test_experts_that_cannot_be_counted_are_said_to_be_taken_as_active(trainprof):
    flags = f"{MEGATRON} --num-experts 8 --hybrid-override-pattern M-"
    described.run(trainprof, 1, "--params 1M", flags, tokens=[32])
    assert "All of --params count as active" in trainprof.full_text()


def test_a_missing_figure_is_explained_where_one_is_expected(trainprof):
    hint = "No MFU: no tokens were counted; give --tokens-per-step"
    model = {"model.params": "1000"}
    report, text = described.run(trainprof, 1, facts=[model])
    assert "MFU" not in text
    (note,) = report["throughput"]["notes"]
    assert note.startswith(hint)
    assert "--device" in note
    assert "--params" not in note
    for option in ("--device=H100", "--peak-tflops=9", "--dtype=bf16", "--remat"):
        assert hint in trainprof.full_text(option)
    described.run(trainprof, 1, facts=[{**model, "gpu.name": "NVIDIA H200"}])
    text = trainprof.full_text()
    assert hint in text
    assert "--device" not in text


def test_the_runs_file_is_named_only_while_it_has_the_same_figures(trainprof):
    described.run(trainprof, 2, "--params 1M --device A100", tokens=[8, 8])
    for options, is_named in (
        ("", True),
        ("--params 1M", True),
        ("--params 2M", False),
        ("--tp 2", False),
    ):
        text = trainprof("report", trainprof.out, *options.split()).stdout
        assert ("report.html" in text) == is_named, options
