"""A node's files: for each keeper a record, a socket, and a scratch directory."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path


class Spool:
    def __init__(self, path: str) -> None:
        self._keepers = f"{path}/keepers"
        self._scratch = f"{path}/scratch"
        for directory, mode in ((path, 0o711), (self._scratch, 0o711), (self._keepers, 0o700)):
            os.makedirs(directory, exist_ok=True)
            os.chmod(directory, mode)
        identity = Path(self._keepers, "identity")
        if not (identity.exists() and identity.read_text()):
            identity.write_text(uuid.uuid4().hex)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self.identity = f"{boot}/{identity.read_text()}"

    def keepers(self) -> list[str]:
        names = os.listdir(self._keepers)
        return [name.removesuffix(".record") for name in names if name.endswith(".record")]

    def record(self, keeper: str) -> str:
        return f"{self._keepers}/{keeper}.record"

    def socket(self, keeper: str) -> str:
        return f"{self._keepers}/{keeper}.sock"

    def scratch(self, keeper: str) -> str:
        return f"{self._scratch}/{keeper}"

    def remove(self, keeper: str) -> None:
        # `rmtree` works from descriptors and follows no link that the job may have left.
        shutil.rmtree(self.scratch(keeper), ignore_errors=True)
        for path in (self.socket(keeper), self.record(keeper)):
            with suppress(FileNotFoundError):
                os.unlink(path)
