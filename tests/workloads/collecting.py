"""Traces, to the file given, a loop that collects garbage in every third step."""

import gc
import sys

import torch
from torch.profiler import _ExperimentalConfig, profile, schedule

with profile(
    schedule=schedule(wait=0, warmup=1, active=10, repeat=1),
    with_stack=True,
    experimental_config=_ExperimentalConfig(record_python_gc_info=True),
    on_trace_ready=lambda done: done.export_chrome_trace(sys.argv[1]),
) as profiler:
    for step in range(11):
        torch.ones(8).sum()
        if step % 3 == 0:
            gc.collect()
        profiler.step()
