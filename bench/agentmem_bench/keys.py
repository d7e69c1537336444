"""What keys and a year of usage cost: checking a key, and making a report."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from statistics import median
from typing import Any

from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv import times, usage
from agentmem_kv.v1.access_pb2 import HarmSign, UsageRow

_ROOT = {"authorization": "Bearer root"}
_PAIRS = 3000
_OWNERS, _CLIENTS, _REQUESTS_A_ROW = 25, ("claude-code", "codex"), 55


def run(count: int) -> None:
    with (
        ScriptedEngine() as engine,
        Stack(engine.url, profile="fast") as keyless,
        Stack(engine.url, profile="fast", api_keys="root:team::admin") as keyed,
    ):
        keys = [
            keyed.client.request("POST", "/v1/keys", {"owner": f"person {at}"}, _ROOT).json()["key"]
            for at in range(count)
        ]
        pairs = [
            (_ms(keyless, "/v1/window", "unused"), _ms(keyed, "/v1/window", key))
            for key in random.choices(keys, k=_PAIRS)
        ]
        medians = [*map(median, zip(*pairs, strict=True)), median(late - early for early, late in pairs)]
        print_table(["Keys", "A request without keys, ms", "With", "Median difference"], [[count, *medians]])
        requests, route_ms = (
            _fill_a_year(keyed),
            [_ms(keyed, "/v1/usage?without_days=true", "root") for _ in range(5)],
        )
        started = time.perf_counter()
        command = [
            sys.executable,
            "-m",
            "agentmem_cli",
            "report",
            "--since",
            "1y",
            "--url",
            keyed.url,
            "--key",
            "root",
        ]
        subprocess.run(command, check=True, capture_output=True)
        row = [requests, round(median(route_ms)), round(1000 * (time.perf_counter() - started))]
        print_table(["Requests in a year", "The report, ms", "The command, with its start"], [row])


def _ms(stack: Stack, path: str, key: str) -> float:
    started = time.perf_counter()
    response = stack.client.request("GET", path, headers={"authorization": f"Bearer {key}"})
    if response.status != 200:
        raise RuntimeError(response.content)
    return 1000 * (time.perf_counter() - started)


def _fill_a_year(stack: Stack) -> int:
    """Writes the rows that a gateway would have, each with a sign of harm."""
    counts: dict[str, Any] = {
        field.name: 10**6 for field in UsageRow.DESCRIPTOR.fields if field.type == field.TYPE_INT64
    }
    sign = HarmSign(kind="recall", tool="Bash", cause="view", count=3, request_ids=["0" * 24] * 3)
    counts |= {"requests": _REQUESTS_A_ROW, "model": MODEL, "signs": [sign]}
    daily = [
        UsageRow(owner=f"person {at}", client=client, **counts)
        for at in range(_OWNERS)
        for client in _CLIENTS
    ]
    rows = [
        (day, row.owner.encode(), MODEL.encode(), row.client, usage.tokens(row), row.SerializeToString())
        for row in daily
        for day in range(times.today() - 364, times.today() + 1)
    ]
    with closing(sqlite3.connect(stack.data_dir / "store.sqlite")) as connection, connection:
        connection.executemany("INSERT INTO usage VALUES ('team', ?, ?, ?, ?, 'gateway', ?, ?)", rows)
    return len(rows) * _REQUESTS_A_ROW
