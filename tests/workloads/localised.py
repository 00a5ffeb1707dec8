"""A job that adopts its user's locale and uses the Python API. argv[1] names its counter."""

import json
import locale
import os
import sys
import time
from pathlib import Path

import trainprof


def pause(tag):
    Path(f".{tag}").write_text(str(os.getpid()))
    os.rename(f".{tag}", f"{tag}.0")
    while not os.path.exists(tag):
        time.sleep(0.01)


if "LOCPATH" in os.environ:
    locale.setlocale(locale.LC_ALL, "")
tracker = trainprof.TelemetryTracker()
trainprof.counter(sys.argv[1], 0.5)
pause("go")
for _ in range(20):
    with tracker.timer("update"):
        trainprof.counter(sys.argv[1], 0.5)
    trainprof.step(tokens=1234)
pause("end")

answers = {
    "mfu": trainprof.calculate_mfu_from_model_flops_per_second(
        "NVIDIA A100 80GB PCIe", 1, "bf16", 78e12
    ),
    "dp": trainprof.layout().sizes["dp"],
    "timed": tracker.get_summaries_from_all_ranks()[0]["timers"]["update"]["count"],
}
print(json.dumps({"half": locale.str(0.5), "answers": answers}))
