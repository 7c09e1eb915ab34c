#!/bin/sh
# One shard of a campaign, as one task of a job array. See docs/campaigns.md.
#
#   sbatch --array=1-SHARDS slurm-array.sbatch DIR SHARDS [flags of doorbell run]
#
# DIR must be shared by the nodes. A task that is requeued, or submitted again, resumes.
#SBATCH --job-name=doorbell
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu
dir=$1 shards=$2 shard=$SLURM_ARRAY_TASK_ID
shift 2
mkdir -p "$dir"
# With exec, the SIGTERM at the time limit reaches doorbell, which saves its checkpoint.
exec doorbell run "$@" --shard "$shard/$shards" --jobs "${SLURM_CPUS_PER_TASK:-1}" \
	--checkpoint "$dir/shard-$shard.checkpoint" --out "$dir/shard-$shard" --json >"$dir/shard-$shard.json"
