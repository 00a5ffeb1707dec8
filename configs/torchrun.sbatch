#!/bin/bash
# A job of two nodes, with one trainprof and one torchrun on each. Submit it from a folder that all
# nodes see:
#
#   sbatch --gpus-per-node=8 torchrun.sbatch train.py ARGUMENTS...
#
# The run is runs/JOB, and the session is job-JOB. If the job is requeued, the run gains an attempt.

#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue

master=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

srun --cpus-per-task="$SLURM_CPUS_ON_NODE" \
  trainprof run --output "runs/$SLURM_JOB_ID" --session "job-$SLURM_JOB_ID" --steps 5-7 -- \
  torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" \
  --rdzv-backend c10d --rdzv-endpoint "$master:29400" --rdzv-id "$SLURM_JOB_ID" "$@"
