"""Counts to $LAST, and goes on from its last checkpoint after a requeue.

qsub -c w=10 -j oe -- python "$PWD/count.py"
"""

import os
import time

from batchyard import checkpoint

count = checkpoint.load(0)
if checkpoint.resuming():
    print(f"resuming from {count}")
print("counting", flush=True)
while count < int(os.environ.get("LAST", "1000")):
    time.sleep(0.1)
    count += 1
    if checkpoint.due():
        checkpoint.save(count)
print(f"counted to {count}")
