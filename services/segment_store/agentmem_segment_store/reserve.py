"""Disk space that is held back, because even a deletion must write before it can make room."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

# SQLite overwrites what it deletes, through its log. So the largest original needs its own size.
_MOST_BYTES = 64 << 20
# What is left for that log, where the disk is nearly full.
_LOG_BYTES = 8 << 20


class Reserve:
    """Its file has no name, so it goes with the process and stays out of backups."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None

    def take(self) -> None:
        if self._file:
            return
        with suppress(OSError):
            free = shutil.disk_usage(self._folder).free
            size = min(_MOST_BYTES, max(free - _LOG_BYTES, free // 2))
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
            if sys.platform == "linux":
                os.posix_fallocate(self._file.fileno(), 0, size)
            else:
                self._file.write(bytes(size))

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
