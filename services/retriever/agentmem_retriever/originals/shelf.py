"""Packed originals on disk. The files have no names, so they go with the process."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from agentmem_kv.lru import FairLru
from agentmem_retriever.originals.original import Key

_CAPACITY_BYTES = 1 << 30
# Each file holds a descriptor, so each counts as at least this large.
_LEAST_BYTES = 4 << 20
# The store may share the disk.
_LEFT_FREE_BYTES = 1 << 30


class _File:
    def __init__(self, folder: Path, data: bytes) -> None:
        self._file, self._size = tempfile.TemporaryFile(dir=folder), len(data)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(data)
        self._file.flush()

    def read(self) -> bytes:
        return os.pread(self._file.fileno(), self._size, 0)


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder if folder.is_dir() else Path(tempfile.gettempdir())
        self._files: FairLru[Key, _File] = FairLru(_CAPACITY_BYTES)

    def get(self, key: Key) -> bytes | None:
        return file.read() if (file := self._files.get(key.tenant, key)) else None

    def put(self, key: Key, data: bytes) -> None:
        """Without room, the original is parsed again when it is needed."""
        with suppress(OSError):
            if shutil.disk_usage(self._folder).free - len(data) > _LEFT_FREE_BYTES:
                self._files.put(key.tenant, key, _File(self._folder, data), max(len(data), _LEAST_BYTES))

    def discard(self, key: Key) -> None:
        self._files.discard(key.tenant, key)

    def keys(self, tenant: str) -> list[Key]:
        return list(self._files.held(tenant))
