# yaml-language-server: $schema=job.schema.json
# The training.profiler block of an oumi configuration.
# Take it out of the job's own copy, so that only trainprof starts a profiler.

command: [oumi, train, -c, train.yaml]

profiler:
  enable_cpu_profiling: true   # with both off, nothing is captured
  enable_cuda_profiling: true
  profile_memory: true
  schedule:                    # steps 4-6 and 9-11
    enable_schedule: true
    skip_first: 1
    wait: 1
    warmup: 1
    active: 3
    repeat: 2
