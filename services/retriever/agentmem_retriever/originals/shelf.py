"""Packed originals on disk. The files have no names, so they go with the process."""

import pickle
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import cast

from agentmem_kv.lru import FairLru
from agentmem_retriever.originals.original import Key, Original

_CAPACITY_BYTES = 1 << 30
# Each file holds a descriptor, so each counts as at least this large.
_LEAST_BYTES = 4 << 20
# The store may share the disk.
_LEFT_FREE_BYTES = 1 << 30


class _File:
    def __init__(self, folder: Path, original: Original) -> None:
        self._file, self._lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        pickle.dump(original, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        self.size_bytes = self._file.tell()

    def read(self) -> Original:
        with self._lock:
            self._file.seek(0)
            return cast(Original, pickle.load(self._file))


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder if folder.is_dir() else Path(tempfile.gettempdir())
        self._files: FairLru[Key, _File] = FairLru(_CAPACITY_BYTES)

    def get(self, key: Key) -> Original | None:
        return file.read() if (file := self._files.get(key.tenant, key)) else None

    def put(self, original: Original) -> None:
        """Without room, the original is parsed again when it is needed."""
        with suppress(OSError):
            if shutil.disk_usage(self._folder).free - original.size_bytes > _LEFT_FREE_BYTES:
                file = _File(self._folder, original)
                self._files.put(original.tenant, original.key, file, max(file.size_bytes, _LEAST_BYTES))

    def discard(self, key: Key) -> None:
        self._files.discard(key.tenant, key)

    def keys(self, tenant: str) -> list[Key]:
        return list(self._files.held(tenant))
