"""A rank of exit_delay.py: it sleeps through steps of a second, in a few hundred different stacks.

Usage: sampled_rank.py STEPS

Then it pauses as scripted_rank does at `pause:end`. It imports little, since there may be 1,024.
"""

import os
import sys
import time

import trainprof

DEPTH, BRANCHES, NAPS = 20, 8, 5


def descend(depth: int, path: int) -> None:
    if depth == 0:
        time.sleep(1 / NAPS)
    elif depth <= BRANCHES and path >> depth & 1:
        descend(depth - 1, path)
    else:
        descend(depth - 1, path)  # another line, and so another stack


for _ in range(int(sys.argv[1])):
    for _ in range(NAPS):
        descend(DEPTH, int.from_bytes(os.urandom(2)))
    trainprof.step()
mark = f"end.{os.environ['RANK']}"
with open(f"{mark}.part", "w") as file:
    file.write(str(os.getpid()))
os.rename(f"{mark}.part", mark)
while not os.path.exists("end"):
    time.sleep(0.2)
os._exit(0)
