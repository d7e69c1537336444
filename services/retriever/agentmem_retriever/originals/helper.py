"""A process that parses what is large, so that this never holds the retriever's interpreter lock.

It is started when it is needed, and ends when it has been idle, which gives its memory back.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.lru import Lru
from agentmem_retriever.originals.original import Key, Original
from agentmem_retriever.originals.turns import SmallestFirst
from agentmem_retriever.telemetry import INDEXING_CPU

T = TypeVar("T")
_IDLE_S = 120.0
_NICENESS = 5
# glibc would keep large arrays on its heap, where they are not given back. No threads are needed for BLAS.
_LEAN = {"MALLOC_MMAP_THRESHOLD_": "262144", "OPENBLAS_NUM_THREADS": "1"}
_CACHE_BYTES = 96 << 20
# About the most that a text takes while it is parsed.
_BYTES_PER_CHAR = 30
# It is filled only in the helper's process.
_parsed = Lru[Key, Original](_CACHE_BYTES)


class Helper:
    def __init__(self) -> None:
        self._turns = SmallestFirst()
        self._process: subprocess.Popen[bytes] | None = None
        self._idle: threading.Timer | None = None
        self._holds_deleted = False

    def run(self, key: Key, text: str, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work` with the whole parsed original. All that goes in and out must be picklable."""
        outcome, cpu_s = self.call(len(text), _with_original, key, text, work, arguments)
        INDEXING_CPU.inc(cpu_s)
        if isinstance(outcome, AgentMemError):
            raise outcome
        return outcome  # type: ignore[return-value]

    def call(self, chars: int, work: Callable[..., T], *arguments: Any) -> T:
        """`chars` is the size of the work, which must not raise."""
        with self._turns.turn(chars):
            if self._holds_deleted or (self._process and self._process.poll() is not None):
                self._stop()
            process = self._process = self._process or _start()
            assert process.stdin
            assert process.stdout
            try:
                pickle.dump((work, arguments), process.stdin)
                process.stdin.flush()
                outcome: T = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self._stop()
                raise Unavailable("The process that parses large results has died") from error
            self._stop_after(0 if self._holds_deleted else _IDLE_S)
        return outcome

    def forget_all(self) -> None:
        if self._process:
            self._holds_deleted = True
            self._stop_after(0)

    def _stop_after(self, seconds: float) -> None:
        def stop() -> None:
            with self._turns.turn(0):
                if self._idle is timer:
                    self._stop()

        if self._idle:
            self._idle.cancel()
        self._idle = timer = threading.Timer(seconds, stop)
        timer.daemon = True
        timer.start()

    def _stop(self) -> None:
        if process := self._process:
            process.kill()
            with suppress(OSError), process:
                pass
        self._process, self._holds_deleted = None, False


def _start() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0, env=os.environ | _LEAN
    )


def main() -> None:
    """Serves until the retriever closes its input."""
    os.nice(_NICENESS)
    gc.disable()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            work, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(work(*arguments), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()


def _with_original(
    key: Key, text: str, work: Callable[..., object], arguments: tuple[Any, ...]
) -> tuple[object, float]:
    """The outcome, and the CPU time that parsing took."""
    cpu_s = 0.0
    if (original := _parsed.get(key)) is None:
        _parsed.make_room(len(text) * _BYTES_PER_CHAR)
        gc.collect()
        started, original = time.process_time(), Original(key.tenant, key.digest, text, key.first_line)
        cpu_s = time.process_time() - started
        _parsed.put(key, original, original.size_bytes)
    try:
        return work(original, *arguments), cpu_s
    except AgentMemError as error:
        return error, cpu_s
    except Exception as error:  # Its text may quote the original.
        return AgentMemError(f"Reading a large result failed with {type(error).__name__}"), cpu_s
