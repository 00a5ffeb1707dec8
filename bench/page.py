"""Measures the report's page: its size, the time until it is usable, and what writing it adds.

    python bench/page.py [--steps N] [--rounds N]

The large job is synthetic, and is written by the real recorder. It has stack samples, and one slow
rank and one slow step, which must still be there to point at. The other job is real, and captures
many ranges.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, LONG_JOB_SAMPLE_RATE, PROGRAM, ROOT, cost, least_seconds

sys.path.append(str(ROOT / "tests" / "e2e" / "helpers"))

from browser import Browser

MAP = "#work .area"


def measure(name: str, run: Path, browser: Browser, rounds: int) -> None:
    page = run.with_suffix(".html")
    report = [PROGRAM, "report", run, "--json"]
    without, with_page = least_seconds(report, [*report, "--html", page], rounds=rounds)
    usable = "performance.getEntriesByName('usable')[0].startTime / 1000"
    times = [browser.open(page).evaluate(usable) for _ in range(rounds)]
    assert browser.problems == []
    print(
        f"{name}\n"
        f"  size        {page.stat().st_size / 1e6:.2f} MB\n"
        f"  usable in   {statistics.median(times):.2f} s; at worst {max(times):.2f} s\n"
        f"  report's CPU time {without:.2f} s, and with the page {with_page:.2f} s "
        f"({with_page / without:.2f} times)"
    )


def point_at(browser: Browser, step_share: float, rank_share: float) -> str:
    """What the heat map says at those shares of its steps and ranks."""
    # The margins are those of src/read/page/assets/heat_map.js, for ranks of four digits.
    box = browser.each(MAP, "e.getBoundingClientRect().toJSON()")[0]
    x = (76 + step_share * (box["width"] - 78)) / box["width"]
    browser.hover(MAP, x, (12 + rank_share * (box["height"] - 34)) / box["height"])
    return browser.text("#tip")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ranks, steps = 1024, options.steps
    slow_rank, slow_step = 700, steps * 3 // 7

    with tempfile.TemporaryDirectory() as scratch, Browser() as browser:
        large, captured = Path(scratch, "large"), Path(scratch, "captured")
        sizes = [f"nodes={ranks // 8}", f"ranks={ranks}", f"steps={steps}", "block_ms=60000"]
        sizes += [f"sample_rate={LONG_JOB_SAMPLE_RATE}", "sample_flush_ms=120000"]
        faults = [f"slow_rank={slow_rank}", f"slow_step={slow_step}"]
        cost(BUILD / "tests" / "synthetic_run", large, *sizes, *faults)
        measure(f"{ranks:,} ranks, {steps:,} steps", large, browser, options.rounds)
        at_step = point_at(browser, (slow_step - 0.5) / steps, 0.25)
        at_rank = point_at(browser, 0.75, (slow_rank + 0.5) / ranks)
        print(f"  at the slow step: {at_step}\n  at the slow rank: {at_rank}")
        assert f", step {slow_step:,} " in at_step and at_rank.startswith(f"Rank {slow_rank} ")

        job = ["--step-range=step", "--nproc-per-node=4", BUILD / "tests" / "scripted_rank"]
        command = [PROGRAM, "run", "-o", captured, *job, "steps:100:20000:5"]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        measure("4 ranks, 100 steps, 8 million captured ranges", captured, browser, options.rounds)


if __name__ == "__main__":
    main()
