# yaml-language-server: $schema=job.schema.json
# A vision encoder and a language model on 8 ranks, each with a layout of its own.
# See the grid with: trainprof topology --config configs/modules.yaml --world-size 8
command: [torchrun, --nproc-per-node, 8, train.py]

modules:
  vision: {ranks: 0-3, tp: 2}
  text: {ranks: 4-7, pp: 2, cp: 2}
language_model: text

steps: 11-12
one_per_stage: true # ranks 0, 4 and 6

# For MFU, where the job does not tell them.
params: 8B
tokens_per_step: 65536
