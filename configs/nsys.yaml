# yaml-language-server: $schema=job.schema.json
# Nsight Systems records the first three "evaluate" ranges of the job.

command: [bash, train.sh]

backend: nsys
nvtx_capture: evaluate
capture_range_end: repeat:3
trace: [cuda, nvtx, osrt, cudnn]
sample: none
nic_metrics: true
nsys_arg:            # whatever else nsys takes, one word each
  - --cuda-graph-trace=node
