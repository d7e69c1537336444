"""Recorded agent runs: JSON Lines of request bodies, in any of the three protocols."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentmem_bench.datasets.case import read_records
from agentmem_cli.replaying import protocols
from agentmem_cli.replaying.trace import Trace, tools_called
from agentmem_kv.errors import AgentMemError


def read(path: Path) -> Iterator[Trace]:
    for number, record in enumerate(read_records(path), 1):
        try:
            chat = _as_chat(record)
            trace = Trace(chat.get("tools") or tools_called(chat["messages"]), chat["messages"])
            trace.needs  # noqa: B018 (it looks at every message, so a bad one shows here)
        except (KeyError, TypeError, AttributeError) as error:
            raise AgentMemError(
                f"{path}, run {number}: 'messages' must be a list of messages with roles, as in a request of"
                f" chat or Messages, or 'input' a list of Responses items ({type(error).__name__}: {error})"
            ) from error
        yield trace


def _as_chat(body: Any) -> Any:
    if "input" in body:
        return protocols.responses.as_chat(body)
    contents = [message.get("content") for message in body["messages"]]
    kinds = {block["type"] for content in contents if isinstance(content, list) for block in content}
    has_schemas = any("input_schema" in each for each in body.get("tools") or ())
    is_messages = "system" in body or has_schemas or kinds & {"tool_use", "tool_result"}
    return protocols.messages.as_chat(body) if is_messages else body
