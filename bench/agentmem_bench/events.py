"""Whether the monitor keeps up with a busy engine's KV events."""

import re
import tempfile
import time

from agentmem_bench.publisher import Publisher
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack

_CACHE_BLOCKS = 50_000
_BLOCKS_PER_BATCH = 10
_PROBE_S = 0.5


def run(rate: int, seconds: int) -> None:
    header = ["Encoding", "Events a second", "Most behind", "Gaps", "Count right", "Monitor's CPU", "Memory"]
    print_table(header, (_measure(rate, seconds, legacy=legacy) for legacy in (False, True)))


def _measure(rate: int, seconds: int, *, legacy: bool) -> list[object]:
    """Every event names one block, which is the costliest way to send them."""
    with tempfile.TemporaryDirectory() as folder, ScriptedEngine() as engine:
        endpoints = f"ipc://{folder}/events", f"ipc://{folder}/replay"
        with (
            Publisher(*endpoints, legacy=legacy) as publisher,
            Stack(engine.url, profile="fast", kv_events=",".join(endpoints)) as stack,
        ):
            stack.client.call("/v1/kv")
            before, started = _figures(stack), time.monotonic()
            sent = stored = behind = 0
            probe_at = started + _PROBE_S
            while (now := time.monotonic()) < started + seconds:
                time.sleep(max(0.0, started + sent / rate - now))
                blocks = range(stored, stored := stored + _BLOCKS_PER_BATCH)
                events = [
                    publisher.removed([each - _CACHE_BLOCKS]) for each in blocks if each >= _CACHE_BLOCKS
                ]
                events += [publisher.stored([each]) for each in blocks]
                publisher.publish(*events)
                sent += len(events)
                if now > probe_at:
                    behind, probe_at = (
                        max(behind, sent - int(_figures(stack)["block_events_total"])),
                        now + _PROBE_S,
                    )
            elapsed_s, after = time.monotonic() - started, _figures(stack)
            state = stack.client.call("/v1/kv")["engines"][0]["state"]
    cpu_s = after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]
    return [
        "0.19.1" if legacy else "0.32",
        round(sent / elapsed_s),
        f"{behind:,} events",
        int(after["gaps_total"]),
        "yes"
        if (state["cached_blocks"], state["cached_is_lower_bound"]) == (min(stored, _CACHE_BLOCKS), False)
        else "no",
        f"{cpu_s / elapsed_s:.0%} of a core",
        f"{after['process_resident_memory_bytes'] / 1e6:.0f} MB",
    ]


def _figures(stack: Stack) -> dict[str, float]:
    page = stack.client.request("GET", "/metrics").content.decode()
    return {
        name: float(value) for name, value in re.findall(r"^agentmem_kv_monitor_(\w+)\S* (\S+)$", page, re.M)
    }
