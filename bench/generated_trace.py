"""Makes traces of a GPU job in Kineto's format, of any size."""

import gzip
import math
import os
import random
from collections.abc import Iterator
from pathlib import Path

OPERATORS_PER_STEP = 2000

EVENT = """  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {:.3f}, "dur": {:.3f},
    "args": {{
      "External id": {}{}
    }}
  }},
"""
FLOW = """  {{
    "ph": "{}", "id": {}, "pid": {}, "tid": {}, "ts": {:.3f},
    "cat": "ac2g", "name": "ac2g"
  }},
"""
SHAPES = ', "Sequence number": 1, "Fwd thread id": 0, "Input Dims": [[64, 512], [512, 512], []]'
GRID = ', "device": 0, "stream": 7, "grid": [128, 1, 1], "block": [256, 1, 1], "shared memory": 0'


def step_text(step: int, draw: random.Random) -> str:
    """One step as Kineto writes it: operators, each with a launch, a kernel and an arrow."""
    begin = 1e12 + step * OPERATORS_PER_STEP * 50
    length = OPERATORS_PER_STEP * 50
    parts = [EVENT.format("user_annotation", f"ProfilerStep#{step}", 9, 9, begin, length, 0, "")]
    for index in range(OPERATORS_PER_STEP):
        number = step * OPERATORS_PER_STEP + index
        at = begin + index * 50 + draw.random() * 5
        kernel = f"void at::native::kernel_{index % 97}<float, 128, at::native::Functor<float> >()"
        name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL" if index % 100 == 0 else kernel
        link = f', "correlation": {number}'
        parts += [
            EVENT.format("cpu_op", "aten::addmm", 9, 9, at, 30 + draw.random(), number, SHAPES),
            EVENT.format("cuda_runtime", "cudaLaunchKernel", 9, 9, at + 5, 6, number, link),
            FLOW.format("s", number, 9, 9, at + 5),
            EVENT.format("kernel", name, 0, 7, at + 15, draw.random() * 40, number, link + GRID),
            FLOW.format("f", number, 0, 7, at + 15),
        ]
    return "".join(parts)


def trace_text(rank: int, ranks: int, steps: int) -> Iterator[str]:
    draw = random.Random(rank)
    yield f'{{"distributedInfo": {{"rank": {rank}, "world_size": {ranks}}},\n"traceEvents": [\n'
    for step in range(1, steps + 1):
        yield step_text(step, draw)
    yield '{"ph": "i", "name": "Record Window End", "pid": "", "tid": "", "ts": 1e12}\n]}\n'


def generate(folder: Path, ranks: int, steps: int, level: int = 6) -> Path:
    folder.mkdir()
    for rank in range(ranks):
        with gzip.open(folder / f"rank-{rank}.json.gz", "wt", level) as file:
            file.writelines(trace_text(rank, ranks, steps))
    return folder


def steps_for(json_bytes: float) -> int:
    return math.ceil(json_bytes / len(step_text(1, random.Random(0))))


def write_trace(path: Path, json_bytes: int) -> int:
    """Writes at least that much of one rank, uncompressed, and returns its steps."""
    steps = steps_for(json_bytes)
    with path.open("w") as file:
        file.writelines(trace_text(0, 1, steps))
    return steps


def json_size(job: Path) -> int:
    """Of a trace or a folder of traces, uncompressed."""
    total = 0
    for path in job.iterdir() if job.is_dir() else [job]:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            total += file.seek(0, os.SEEK_END)
    return total
