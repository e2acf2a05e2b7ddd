#!/usr/bin/env bash
# One study over a Slurm array. The arguments are those of `steerscope study run`:
#
#   job=$(sbatch --parsable array.sbatch thesis --out results --device cuda)
#   sbatch --dependency=afterok:$job --mem=8G --wrap "steerscope study merge results"
#
# A task that is killed or times out resumes when it is submitted again, as in `sbatch --array=3 …`.
# Without a GPU, delete the --gres line and leave out --device.
#SBATCH --job-name=steerscope
#SBATCH --array=1-8
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --gres=gpu:1
#SBATCH --time=04:00:00
set -euo pipefail

# The end of the --array range above. Slurm's own count changes when only some tasks are submitted.
shard_count=8

export RAYON_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}
exec steerscope study run "$@" --shard "$SLURM_ARRAY_TASK_ID/$shard_count"
