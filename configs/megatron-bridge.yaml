# yaml-language-server: $schema=job.schema.json
# The profiling block of a Megatron-Bridge configuration, as it stands.
# Turn both profilers off in the job's own copy, so that only trainprof starts one.

command: [torchrun, --nproc-per-node, 8, pretrain.py]

profiling:
  use_nsys_profiler: false
  use_pytorch_profiler: true   # with both off, trainprof's own backend records
  profile_step_start: 10       # Bridge counts finished steps and leaves the end out,
  profile_step_end: 12         # so these are steps 11 and 12
  profile_ranks: [0, 4]        # [0] if left out; [] for all
  record_shapes: true
