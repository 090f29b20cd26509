#!/usr/bin/env bash
# Runs marq on one GPU, over as many allocations as it takes.
#
#     sbatch --account A --partition P jobs/gpu.sbatch train data.h5 --hidden 64,64 -o model.h5
#
# Options before the script's name replace those below.
#SBATCH --job-name=marq
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

unset "${!SQUEUE_@}" # a user's default filters could hide the job
# This runs as a copy in Slurm's own folder. marq-job is beside the original, or else on PATH.
script=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %o)
PATH=$(dirname "${script%%.sbatch*}"):$PATH exec marq-job gpu "$@"
