"""A read-only trace of the KV blocks that vLLM's scheduler holds, for AgentMem-KV's monitor.

Put this folder on the engine's PYTHONPATH, and give it

    --scheduler-cls agentmem_block_trace.Scheduler

with a `--kv-events-config` that has a replay endpoint. The trace is served beside that one: 100 ports
above it, or for ipc:// at its path and ".blocks". It needs only what vLLM itself installs.

vLLM's own scheduler makes every decision. After each step this reads the block pool and appends to
bounded queues, which a thread of its own serves. On any error it turns itself off.
"""

import importlib
import json
import logging
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass
from typing import Any

import zmq

log = logging.getLogger("vllm.agentmem_block_trace")

_PORT_OFFSET = 100
_LEVELS = 50_000
_REQUESTS = 5_000
_ID_CHARS = 300


@dataclass(slots=True)
class _Running:
    trace_headers: dict[str, str]
    started: float
    # By group of layers: the blocks that it found cached.
    hit_blocks: list[int]
    # The length of its block tables when they were last counted.
    length: int = 0
    peak_blocks: int = 0
    preemptions: int = 0


class Trace:
    """The scheduler's thread writes and the server's reads, with no lock: copying a deque is atomic."""

    def __init__(self, total_blocks: int) -> None:
        self.total_blocks = total_blocks
        self.broken = False
        self._run = uuid.uuid4().hex
        # Each change in the number of active blocks, and each finished request, with its number.
        self._levels: deque[tuple[int, int]] = deque([(0, 0)], _LEVELS)
        self._finished: deque[tuple[int, str, float, _Running]] = deque(maxlen=_REQUESTS)
        self._running: dict[str, _Running] = {}

    def record(self, scheduler: Any, output: Any) -> None:
        manager, now = scheduler.kv_cache_manager, time.monotonic()
        for request_id in output.finished_req_ids:
            if entry := self._running.pop(request_id, None):
                number = self._finished[-1][0] + 1 if self._finished else 1
                self._finished.append((number, request_id[:_ID_CHARS], now, entry))
        for request_id in output.num_scheduled_tokens:
            request = scheduler.requests[request_id]
            tables = manager.coordinator.get_blocks(request_id)
            if (entry := self._running.get(request_id)) is None:
                # The scheduler has already counted this step's tokens as computed.
                cached_tokens = request.num_computed_tokens - output.num_scheduled_tokens[request_id]
                groups = zip(tables, manager.coordinator.single_type_managers, strict=True)
                hits = [_held(table[: cached_tokens // group.block_size]) for table, group in groups]
                entry = self._running[request_id] = _Running(dict(request.trace_headers or {}), now, hits)
            entry.preemptions = request.num_preemptions
            if (length := sum(map(len, tables))) != entry.length:
                entry.length, entry.peak_blocks = length, max(entry.peak_blocks, sum(map(_held, tables)))
        number, level = self._levels[-1]
        if (active := self.total_blocks - manager.block_pool.get_num_free_blocks()) != level:
            self._levels.append((number + 1, active))

    def since(self, cursor: str) -> dict[str, Any]:
        """A cursor from another run of the engine, or none, asks for all of this run."""
        run, *numbers = cursor.split(":")
        last_level, last_request = map(int, numbers) if run == self._run else (0, 0)
        levels, finished, now = self._levels.copy(), self._finished.copy(), time.monotonic()
        (newest, active), peak = levels[-1], 0
        for number, level in reversed(levels):
            if number < last_level:
                break
            peak = max(peak, level)
        return {
            "cursor": f"{self._run}:{newest}:{finished[-1][0] if finished else 0}",
            "total_blocks": self.total_blocks,
            "active_blocks": active,
            "peak_blocks": peak,
            "complete": levels[0][0] <= last_level,
            "finished": [
                {
                    "id": request_id.encode("utf-8", "replace").decode(),
                    "trace_headers": entry.trace_headers,
                    "started_ago_s": now - entry.started,
                    "ended_ago_s": now - ended,
                    "peak_blocks": entry.peak_blocks,
                    "preemptions": entry.preemptions,
                    "hit_blocks": entry.hit_blocks,
                }
                for number, request_id, ended, entry in finished
                if number > last_request
            ],
        }


def _held(table: Any) -> int:
    # A sliding window leaves placeholders at the start of its table.
    return sum(not block.is_null for block in table) if table and table[0].is_null else len(table)


def _serve(trace: Trace, socket: "zmq.Socket[bytes]") -> None:
    with socket:
        while not trace.broken:
            if socket.poll(1000):
                cursor = socket.recv_multipart()[0]
                try:
                    answer = json.dumps(trace.since(cursor.decode())).encode()
                except ValueError:
                    answer = b""
                socket.send(answer)


def _endpoint(scheduler: Any) -> str:
    # The publisher's own config has the port for this data-parallel rank. Older versions do not offer it.
    resolved = getattr(scheduler, "get_kv_event_publisher_config", None)
    config = (resolved and resolved()) or scheduler.kv_events_config
    replay: str | None = config and config.replay_endpoint
    if not replay:
        raise ValueError("--kv-events-config has no replay_endpoint")
    if not replay.startswith("tcp://"):
        return f"{replay}.blocks"
    host, _, port = replay.rpartition(":")
    return f"{host}:{int(port) + _PORT_OFFSET}"


def attach(scheduler: Any) -> None:
    """Makes a scheduler record each step that it has decided on."""
    trace = Trace(scheduler.kv_cache_manager.block_pool.num_gpu_blocks - 1)  # One is a placeholder.
    endpoint, decide = _endpoint(scheduler), scheduler.schedule
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REP)
    socket.linger, socket.maxmsgsize, socket.ipv6 = 0, 1024, "[" in endpoint
    try:
        socket.bind(endpoint)
    except zmq.ZMQError:
        socket.close()
        raise
    threading.Thread(target=_serve, args=(trace, socket), daemon=True, name="block-trace").start()

    def schedule(*args: Any, **kwargs: Any) -> Any:
        output = decide(*args, **kwargs)
        if not trace.broken:
            try:
                trace.record(scheduler, output)
            except Exception:
                trace.broken = True
                log.exception("The block trace is off: it cannot read this version's scheduler")
        return output

    scheduler.schedule = schedule
    log.info("The block trace is at %s", endpoint)


class Scheduler:
    """Gives the very scheduler that vLLM would have chosen, with the trace attached."""

    def __new__(cls, vllm_config: Any, *args: Any, **kwargs: Any) -> Any:
        if vllm_config.scheduler_config.async_scheduling:
            stock = importlib.import_module("vllm.v1.core.sched.async_scheduler").AsyncScheduler
        else:
            stock = importlib.import_module("vllm.v1.core.sched.scheduler").Scheduler
        scheduler = stock(vllm_config, *args, **kwargs)
        try:
            attach(scheduler)
        except Exception as error:
            log.warning("The block trace is off: %s", error)
        return scheduler
