"""The canonicalizer's client. That service knows no protocol: it gets bare texts and tool definitions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.wire.message import Message, Part, Tool
from agentmem_gateway.wire.protocol import Wire
from agentmem_kv.internal.v1 import canonicalizer_pb2 as pb
from agentmem_kv.internal.v1.canonicalizer_pb2_grpc import CanonicalizerServiceStub
from agentmem_kv.text import decode, dump_json, encode

PART = "canonicalizer"
_TIMEOUT_S = 3.0


@dataclass(frozen=True)
class Canonical:
    tools: Sequence[Tool]
    messages: Sequence[Message]
    # The text that has left the messages, because it is for this request only.
    per_request: str = ""


class Canonicalizer:
    def __init__(self, replicas: Replicas) -> None:
        self._backend = Backend(replicas, lambda channel: CanonicalizerServiceStub(channel))

    async def canonical(self, wire: Wire, tools: Sequence[Tool], messages: Sequence[Message]) -> Canonical:
        request = pb.CanonicalizeRequest(
            tools=[pb.Tool(name=encode(tool.name), definition_json=dump_json(tool.raw)) for tool in tools],
            leading_keys=wire.tool_key_order,
            contents=[_write_content(message) for message in messages],
        )
        response = await self._backend.call(lambda stub: stub.Canonicalize, request, _TIMEOUT_S)
        return Canonical(
            [wire.read_tool(json.loads(definition)) for definition in response.definitions_json],
            [
                wire.as_canonical(messages[index], _read_content(response.contents[index], messages[index]))
                for index in sorted(response.contents)
            ],
            "\n".join(map(decode, response.per_request)),
        )


def _write_content(message: Message) -> pb.Content:
    if message.parts is None:
        return pb.Content(text=encode(message.text))
    return pb.Content(
        parts=[
            pb.Part(
                index=index,
                text=None if part.text is None else encode(part.text),
                has_options=part.has_options,
            )
            for index, part in enumerate(message.parts)
        ]
    )


def _read_content(content: pb.Content, message: Message) -> str | list[Part]:
    if content.HasField("text"):
        return decode(content.text)
    sent, parts = message.parts or (), []
    for part in content.parts:
        source = sent[part.index] if part.HasField("index") else Part("")
        parts.append(replace(source, text=decode(part.text)) if part.HasField("text") else source)
    return parts
