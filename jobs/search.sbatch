#!/usr/bin/env bash
# Shares the fits of a search among GPUs, with a rank for each.
#
#     sbatch --account A --partition P jobs/search.sbatch search data.h5 --hidden 2:25 -o study
#
# Options before the script's name replace those below.
#SBATCH --job-name=marq
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

unset "${!SQUEUE_@}" # a user's default filters could hide the job
# This runs as a copy in Slurm's own folder. marq-job is beside the original, or else on PATH.
script=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %o)
PATH=$(dirname "${script%%.sbatch*}"):$PATH exec marq-job gpu "$@"
