# yaml-language-server: $schema=job.schema.json
# Telemetry alone, until you ask for more from another terminal:
#   trainprof start --session pretrain --steps 3

command: torchrun --nproc-per-node 8 train.py 2>&1 | tee train.log  # a string goes to /bin/sh

session: pretrain
capture_range: manual
backend: torch       # torch.profiler, with operators
record_shapes: true
with_stack: true
ranks: 0
