# yaml-language-server: $schema=job.schema.json
# A few steps on a few ranks.  Run it with: trainprof run --config steps.yaml

command: [torchrun, --nproc-per-node, 8, train.py]  # the words as they are, with no shell
working_dir: .                                      # relative to this file
env:
  OMP_NUM_THREADS: 1

output: runs/%h-%n   # the host, and the first free number
steps: 11-12,50      # two captures; steps count from 1, and both ends are included

ranks: [1]           # this rank, and the lowest of each pipeline stage: 0, 1 and 4
one_per_stage: true
tp: 2
pp: 2
