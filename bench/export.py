"""Compares the size of `trainprof export` with the uncompressed JSON that it came from.

    python bench/export.py [FOLDER] [--megabytes N]

Each file and each subfolder of FOLDER is one job. Without FOLDER, it makes a trace of that size.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from generated_trace import json_size, write_trace
from measure import PROGRAM, cost

FORMATS = (".pftrace", ".json.gz", ".sqlite")


def export(job: Path, output: Path) -> tuple[int, float, int] | None:
    """Its size, CPU seconds and peak bytes of memory; None if the job is refused."""
    try:
        spent = cost(PROGRAM, "export", job, "-o", output, stderr=subprocess.DEVNULL)
    except subprocess.CalledProcessError as error:
        if error.returncode != 2:
            raise
        return None
    return output.stat().st_size, *spent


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
            spent = f"{results[0][1]:.2f} s | {max(result[2] for result in results) / 1e6:.0f} MB"
            print(f"| {job.name} | {size / 1e6:.2f} | {ratios} | {spent} |")


if __name__ == "__main__":
    main()
