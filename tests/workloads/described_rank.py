"""A rank that states facts and counts tokens, as the framework hooks do. JOB in its environment is
JSON: {"steps": N, "tokens": [by rank], "facts": [by rank]}. Its arguments are not read."""

import json
import os
import time
from pathlib import Path

import trainprof
from trainprof import _native

job = json.loads(os.environ["JOB"])
rank = int(os.environ["RANK"])
trainprof.counter("connected", 1)
for key, value in job.get("facts", [{}] * (rank + 1))[rank].items():
    _native.fact(key, value)
if job.get("pause"):
    Path(f".go.{rank}").write_text(str(os.getpid()))
    Path(f".go.{rank}").rename(f"go.{rank}")
    while not Path("go").exists():
        time.sleep(0.01)
for _ in range(job.get("steps", 4)):
    trainprof.step(tokens=job.get("tokens", [0] * (rank + 1))[rank])
