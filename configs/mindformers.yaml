# yaml-language-server: $schema=job.schema.json
# The arguments of MindFormers' ProfileMonitor.

command: [torchrun, --nproc-per-node, 8, train.py]
pp: 4                          # profile_pipeline needs the number of stages

profile_monitor:
  start_step: 5                # from 1, and both ends are included
  stop_step: 8
  output_path: ./profile
  profile_rank_ids: [1]        # united with the ranks of profile_pipeline
  profile_pipeline: True
  profile_communication: True
  profiler_level: 1            # 0 if left out
