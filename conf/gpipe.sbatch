#!/bin/sh
# Shares a batch among the tasks of a job array. Arguments go to `gpipe run`:
#
#     sbatch conf/gpipe.sbatch pipelines/sar.yaml -i 'scenes/*/echo.ci8' --set 'out=out/{parent}'
#
# Submit it again to finish what failed or ran out of time. See docs/guide/scaling.md.
#SBATCH --job-name=gpipe
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --output=gpipe-%A_%a.log

exec gpipe run --shard slurm --resume --device "${GPIPE_DEVICE:-cuda}" \
    --report "gpipe-${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}.json" "$@"
