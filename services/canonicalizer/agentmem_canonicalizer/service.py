"""The canonicalizer's gRPC face."""

import json

import grpc

from agentmem_canonicalizer.bands import Bands
from agentmem_canonicalizer.system import canonical_message
from agentmem_canonicalizer.tools import canonical_tools
from agentmem_kv import rpc_server
from agentmem_kv.internal.v1 import canonicalizer_pb2 as pb
from agentmem_kv.internal.v1 import canonicalizer_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_kv.text import dump_json, encode


class Servicer(pb_grpc.CanonicalizerServiceServicer):
    def __init__(self, bands: Bands) -> None:
        self._bands = bands

    def Canonicalize(
        self, request: pb.CanonicalizeRequest, context: grpc.ServicerContext
    ) -> pb.CanonicalizeResponse:
        arranged = self._bands.arrange(json.loads(request.messages_json))
        return pb.CanonicalizeResponse(
            tools_json=dump_json(canonical_tools(json.loads(request.tools_json))),
            messages_json=dump_json([canonical_message(each) for each in arranged.messages]),
            per_request=map(encode, arranged.per_request),
        )


def run(settings: Settings) -> None:
    rpc_server.serve(
        "canonicalizer",
        settings,
        lambda server: pb_grpc.add_CanonicalizerServiceServicer_to_server(
            Servicer(Bands(settings.band_patterns)), server
        ),
    )
