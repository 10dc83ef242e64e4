"""The jobs that the measures run, and the test of whether they did."""

import os
import tempfile
from pathlib import Path

from benchmarks.processes import BenchmarkError, wait_until

TRIVIAL = "#!/bin/sh\necho ran\n"
SLEEPER = "#!/bin/sh\necho ran\nexec sleep 900\n"


def script(text: str) -> str:
    """The path of a new file with this text."""
    descriptor, path = tempfile.mkstemp(".sh", "job-", Path.cwd())
    with open(descriptor, "w") as file:
        file.write(text)
    os.chmod(path, 0o755)
    return path


class Outputs:
    """A new directory for the output files `0.out`, `1.out`..., one from each job."""

    def __init__(self, jobs: int) -> None:
        self.directory = tempfile.mkdtemp(prefix="outputs-", dir=Path.cwd())
        self.paths = [f"{self.directory}/{number}.out" for number in range(jobs)]

    def await_all(self) -> None:
        """Looks at one file at a time, so that waiting takes little from the jobs."""
        missing = self.paths[::-1]

        def are_written() -> bool:
            while missing and os.path.exists(missing[-1]) and os.path.getsize(missing[-1]):
                missing.pop()
            return not missing

        wait_until(are_written, "the jobs' output")

    def verify(self) -> None:
        for path in self.paths:
            if (text := Path(path).read_text()) != "ran\n":
                raise BenchmarkError(f"a job wrote {text[:200]!r}")
