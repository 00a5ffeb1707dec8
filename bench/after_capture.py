"""Compares a PyTorch job's step time after a capture with that before it, for each backend.

Run it with PyTorch's Python. The control has no capture, and shows the method's own noise.
"""

import statistics
import subprocess
import sys
import tempfile

from measure import PROGRAM

ROUNDS = 3
WINDOW = ["--steps", "501-520"]

# Many small modules, so that anything left behind by a profiler would show.
JOB = """
import statistics, time, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(50)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
times = []
for _ in range(1200):
    begin = time.thread_time()
    model(torch.ones(16)).sum().backward()
    optimizer.step()
    times.append(time.thread_time() - begin)
print(statistics.median(times[800:]) / statistics.median(times[100:500]))
"""


def after_over_before(options: list[str]) -> float:
    with tempfile.TemporaryDirectory() as run:
        command = [PROGRAM, "run", "-o", run, *options, "--", sys.executable, "-c", JOB]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)


def main() -> None:
    cases = {"no capture": ["--capture-range", "manual"]}
    cases |= {backend: [*WINDOW, "--backend", backend] for backend in ("native", "torch", "nsys")}
    rounds = [{case: after_over_before(cases[case]) for case in cases} for _ in range(ROUNDS)]
    print("| backend | CPU time of a step, after over before | range |\n|---|---|---|")
    for case in cases:
        ratios = [each[case] for each in rounds]
        print(f"| {case} | {statistics.median(ratios):.2f} | {min(ratios):.2f}-{max(ratios):.2f} |")


if __name__ == "__main__":
    main()
