#!/bin/bash
# Checks an allocation's nodes and measures their rails, then runs the job: sbatch preflight.sbatch COMMAND...
#SBATCH --job-name=preflight
#SBATCH --nodes=2
#SBATCH --exclusive
# A step gets no GPU from --exclusive alone. For other nodes: sbatch --gpus-per-node=N preflight.sbatch ...
#SBATCH --gpus-per-node=8
set -euo pipefail

railcheck check --slurm --for nccl
railcheck test --slurm --for nccl -o "html:railcheck-$SLURM_JOB_ID.html"
exec srun "$@"
