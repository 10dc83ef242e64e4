#!/bin/sh
# An array of four, two at a time: `batchyard run squares.sbatch`, or `sbatch squares.sbatch`.
#SBATCH --job-name=squares
#SBATCH --array=1-4%2
#SBATCH --time=1
#SBATCH --mem=100M

number=$SLURM_ARRAY_TASK_ID
echo "$number squared is $((number * number))"
