"""Compares the size of `trainprof export` with the uncompressed JSON that it came from.

    python bench/export.py [FOLDER] [--megabytes N]

Each file and each subfolder of FOLDER is one job. Without FOLDER, it makes a trace of that size.
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(os.environ.get("TRAINPROF_BUILD", Path(__file__).resolve().parents[1] / "build"))
FORMATS = (".pftrace", ".json.gz", ".sqlite")
OPERATORS_PER_STEP = 1000


def write_trace(path: Path, size: int) -> int:
    """Writes at least `size` bytes of a GPU job in Kineto's format, and returns its steps."""
    chance = random.Random(1)
    host = '{{"ph":"X","cat":"{}","name":"{}","pid":9,"tid":9,"ts":{:.3f},"dur":{:.3f},'
    host += '"args":{{{}}}}},\n'
    gpu = host.replace('"pid":9,"tid":9', '"pid":0,"tid":7')
    now = gpu_free = 1e6
    steps = 0
    with path.open("w") as file:
        file.write('{"schemaVersion":1,"traceEvents":[\n')
        while file.tell() < size:
            steps, begin = steps + 1, now
            for index in range(OPERATORS_PER_STEP):
                number = steps * OPERATORS_PER_STEP + index
                outer = f'"External id":{number}'
                ids = f'{outer},"correlation":{number}'
                took, busy = chance.uniform(20, 40), chance.uniform(5, 50)
                start = max(gpu_free, now + chance.uniform(10, 15))
                launch = (now + chance.uniform(1, 8), chance.uniform(3, 9))
                file.write(host.format("cpu_op", f"aten::op{index % 60}", now, took, outer))
                file.write(host.format("cuda_runtime", "cudaLaunchKernel", *launch, ids))
                ids += ',"device":0,"stream":7'
                file.write(gpu.format("kernel", f"void kernel<{index % 60}>()", start, busy, ids))
                now, gpu_free = now + took + 1, start + busy + 1
            step = f"ProfilerStep#{steps}"
            file.write(host.format("user_annotation", step, begin, now - begin - 0.5, ""))
        last = {"ph": "M", "name": "process_name", "pid": 9, "tid": 0, "args": {"name": "python"}}
        file.write(json.dumps(last) + "]}\n")
    return steps


def json_size(job: Path) -> int:
    total = 0
    for path in job.iterdir() if job.is_dir() else [job]:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            total += file.seek(0, os.SEEK_END)
    return total


def export(job: Path, output: Path) -> tuple[int, float, int] | None:
    """Its size, CPU seconds and peak bytes of memory; None if the job is refused."""
    command = [BUILD / "bin" / "trainprof", "export", job, "-o", output]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode == 2:
        return None
    assert process.returncode == 0, job
    return output.stat().st_size, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--megabytes", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs = sorted(options.folder.iterdir()) if options.folder else [Path(scratch, "made.json")]
        if not options.folder:
            write_trace(jobs[0], options.megabytes * 10**6)
        print(f"| job | JSON, MB | {' | '.join(FORMATS)} | CPU for .pftrace | peak memory |")
        print("|---" * (len(FORMATS) + 4) + "|")
        for job in jobs:
            results = [export(job, Path(scratch, "export" + ending)) for ending in FORMATS]
            if None in results:
                print(f"| {job.name} | refused |")
                continue
            size = json_size(job)
            ratios = " | ".join(f"1/{size / result[0]:.1f}" for result in results)
            cost = f"{results[0][1]:.2f} s | {max(result[2] for result in results) / 1e6:.0f} MB"
            print(f"| {job.name} | {size / 1e6:.2f} | {ratios} | {cost} |")


if __name__ == "__main__":
    main()
