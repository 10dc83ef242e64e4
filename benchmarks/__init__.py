"""Measures Batchyard beside a private Slurm and the machine's floors: `python -m benchmarks`."""
