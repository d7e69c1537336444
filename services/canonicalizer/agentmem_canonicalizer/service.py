"""The canonicalizer's gRPC face."""

import grpc

from agentmem_canonicalizer.bands import Bands
from agentmem_canonicalizer.system import Content, Part, canonical_content
from agentmem_canonicalizer.tools import canonical_tools
from agentmem_kv import rpc_server
from agentmem_kv.internal.v1 import canonicalizer_pb2 as pb
from agentmem_kv.internal.v1 import canonicalizer_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode, encode


class Servicer(pb_grpc.CanonicalizerServiceServicer):
    def __init__(self, bands: Bands) -> None:
        self._bands = bands

    def Canonicalize(
        self, request: pb.CanonicalizeRequest, context: grpc.ServicerContext
    ) -> pb.CanonicalizeResponse:
        arranged = self._bands.arrange([_read(content) for content in request.contents])
        tools = ((decode(tool.name), tool.definition_json) for tool in request.tools)
        return pb.CanonicalizeResponse(
            definitions_json=canonical_tools(tools, list(request.leading_keys)),
            contents={
                index: _write(canonical_content(content)) for index, content in arranged.contents.items()
            },
            per_request=map(encode, arranged.per_request),
        )


def _read(content: pb.Content) -> Content:
    if content.HasField("text"):
        return decode(content.text)
    return [
        Part(decode(part.text) if part.HasField("text") else None, part.index, part.has_options)
        for part in content.parts
    ]


def _write(content: Content) -> pb.Content:
    if isinstance(content, str):
        return pb.Content(text=encode(content))
    return pb.Content(
        parts=[
            pb.Part(index=part.index, text=None if part.text is None else encode(part.text))
            for part in content
        ]
    )


def run(settings: Settings) -> None:
    rpc_server.serve(
        "canonicalizer",
        settings,
        lambda server: pb_grpc.add_CanonicalizerServiceServicer_to_server(
            Servicer(Bands(settings.band_patterns)), server
        ),
    )
