"""The segment store's gRPC face."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain

import grpc

from agentmem_kv import rpc_server
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1 import segment_store_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_segment_store import dag, originals
from agentmem_segment_store.database import Database, open_database
from agentmem_segment_store.request_log import RequestLog


class Servicer(pb_grpc.SegmentStoreServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database, self._log = database, RequestLog(database)

    def PutOriginal(
        self, request_iterator: Iterator[pb.PutOriginalRequest], context: grpc.ServicerContext
    ) -> pb.PutOriginalResponse:
        first = next(request_iterator)
        pieces = (request.data for request in chain([first], request_iterator))
        stored = originals.put(self._database, first.tenant, pieces)
        return pb.PutOriginalResponse(digest=stored.digest, prefix=stored.prefix)

    def GetOriginal(
        self, request: pb.GetOriginalRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetOriginalResponse]:
        for piece in originals.get(self._database, request.tenant, request.prefix):
            yield pb.GetOriginalResponse(data=piece)

    def DeleteOriginal(
        self, request: pb.DeleteOriginalRequest, context: grpc.ServicerContext
    ) -> pb.DeleteOriginalResponse:
        return pb.DeleteOriginalResponse(
            digest=originals.delete(self._database, request.tenant, request.prefix)
        )

    def GetNodes(self, request: pb.GetNodesRequest, context: grpc.ServicerContext) -> pb.GetNodesResponse:
        held = dict(zip(request.ids, request.held_versions, strict=True))
        changed, missing = dag.get(self._database, request.tenant, held)
        return pb.GetNodesResponse(changed=changed, missing_ids=missing)

    def PutNodes(self, request: pb.PutNodesRequest, context: grpc.ServicerContext) -> pb.PutNodesResponse:
        return pb.PutNodesResponse(nodes=dag.put(self._database, request.tenant, request.nodes))

    def PutRequests(
        self, request: pb.PutRequestsRequest, context: grpc.ServicerContext
    ) -> pb.PutRequestsResponse:
        self._log.put(request)
        return pb.PutRequestsResponse()

    def ListRequests(
        self, request: pb.ListRequestsRequest, context: grpc.ServicerContext
    ) -> pb.ListRequestsResponse:
        return self._log.list(request)

    def GetRequest(
        self, request: pb.GetRequestRequest, context: grpc.ServicerContext
    ) -> pb.GetRequestResponse:
        return self._log.get(request.tenant, request.id)


def run(settings: Settings) -> None:
    with closing(open_database(settings.data_dir)) as database:
        rpc_server.serve(
            "segment_store",
            settings,
            lambda server: pb_grpc.add_SegmentStoreServiceServicer_to_server(Servicer(database), server),
        )
