"""One job for each size, and their results gathered: `python sweep.py`."""

import sys
from tempfile import TemporaryDirectory

from batchyard import Client

SIZES = [10, 100, 1000]
COUNT_PRIMES = """
import sys
print(sum(all(n % d for d in range(2, n)) for n in range(2, int(sys.argv[1]))))
"""

with Client() as client, TemporaryDirectory() as directory:
    commands = [[sys.executable, "-c", COUNT_PRIMES, str(size)] for size in SIZES]
    jobs = client.submit_many(commands, name="primes", cpus=1, time="1m", cwd=directory)
    for size, job in zip(SIZES, jobs, strict=True):
        if job.wait().exit_code != 0:
            sys.exit(f"job {job.id} ended as {job.state}: {job.message or job.output()}")
        print(f"{job.output().strip()} primes below {size}")
