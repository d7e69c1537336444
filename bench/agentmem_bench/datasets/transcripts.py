"""A folder of Claude Code's and Codex's transcripts."""

from collections.abc import Iterator
from pathlib import Path

from agentmem_bench.report import progress
from agentmem_kv.transcripts import reading
from agentmem_kv.transcripts.transcript import Transcript


def read(data: Path) -> Iterator[Transcript]:
    for path in reading.files_in(data):
        transcript = reading.read(path)
        for problem in transcript.problems if transcript.client else ():
            progress(f"Warning: {path}: {problem}")
        yield transcript
