"""Finding transcripts, and reading one. A bad record is reported, and the rest is kept."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentmem_kv.times import time_ms
from agentmem_kv.transcripts import codex
from agentmem_kv.transcripts.claude_code import ClaudeCodeReader
from agentmem_kv.transcripts.transcript import Transcript

_DECODER = json.JSONDecoder()


def usual_places() -> list[Path]:
    homes = (("CLAUDE_CONFIG_DIR", ".claude", "projects"), ("CODEX_HOME", ".codex", "sessions"))
    return [Path(os.environ.get(variable) or Path.home() / home, inner) for variable, home, inner in homes]


def usual_folders() -> list[Path]:
    return [folder for folder in usual_places() if folder.is_dir()]


def files_in(path: Path) -> list[Path]:
    return sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]


def read(path: Path) -> Transcript:
    transcript, now_ms = Transcript(path.stem), round(1000 * path.stat().st_mtime)
    of_claude, of_codex = ClaudeCodeReader(transcript), codex.CodexReader(transcript)
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, line in enumerate(file, 1):
            try:
                for record in _records(line):
                    if record.get("timestamp"):
                        now_ms = time_ms(record["timestamp"])
                    (of_codex if record.get("type") in codex.RECORD_TYPES else of_claude).add(record, now_ms)
            except (ValueError, TypeError, AttributeError, KeyError, RecursionError, OverflowError):
                fault = "not a record" if line.endswith("\n") else "cut off"
                transcript.problems.append(f"line {number} is {fault}")
    for kind, count in (of_claude.unknown_types + of_codex.unknown_types).items():
        transcript.problems.append(f"{count} of its records have the unknown type {kind!r}")
    return transcript


def _records(line: str) -> Iterator[Any]:
    """A session that is resumed may write its first record onto the last line."""
    while line := line.strip():
        record, end = _DECODER.raw_decode(line)
        yield record
        line = line[end:]
