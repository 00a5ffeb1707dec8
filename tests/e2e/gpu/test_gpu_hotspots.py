"""A host that waits for a busy GPU is not the cause of anything."""

import pytest
from harness import WORKLOADS
from named_lines import first_in, line_named, place
from simulated_gpu import CUDA_PYTHON, use_simulated_gpu

SCRIPT = WORKLOADS / "gpu_logging.py"


@pytest.mark.parametrize("has_kernels", [True, False])
def test_the_line_that_leaves_the_gpu_idle_comes_before_a_longer_wait(trainprof, has_kernels):
    use_simulated_gpu(trainprof, tflops=40, log=False)
    options = [] if has_kernels else ["--capture-range=manual"]
    result = trainprof.run(*options, "--", CUDA_PYTHON, SCRIPT)
    assert result.returncode == 0, result.stderr
    report = trainprof.summary()
    assert place(first_in(report, "other")) == line_named(SCRIPT, "wait")
    finding = next(each for each in report["findings"] if each["cause"] == "other")
    assert place(finding["hotspots"][0]) == line_named(SCRIPT, "log")
