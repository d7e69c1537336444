"""The segment store's gRPC face."""

import threading
from collections.abc import Iterator
from itertools import chain

import grpc

from agentmem_kv import features, rpc_server
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1 import segment_store_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_segment_store import checkup, dag, deletion, notes, originals, responses
from agentmem_segment_store.access import keys, usage
from agentmem_segment_store.announcements import WAITERS
from agentmem_segment_store.assets import operations as assets
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import operations as memory
from agentmem_segment_store.opening import open_store
from agentmem_segment_store.request_log import RequestLog
from agentmem_segment_store.retention import Retention
from agentmem_segment_store.teamwork import operations as teamwork

Context = grpc.ServicerContext
_WORKERS = 16


class Servicer(pb_grpc.SegmentStoreServiceServicer):
    def __init__(self, database: Database, retention: Retention) -> None:
        self._database, self._retention, self._log = database, retention, RequestLog(database)

    def PutOriginal(
        self, request_iterator: Iterator[pb.PutOriginalRequest], context: Context
    ) -> pb.PutOriginalResponse:
        first = next(request_iterator)
        pieces = (request.data for request in chain([first], request_iterator))
        stored = originals.put(self._database, first.tenant, pieces, first.parts, first.reader)
        return pb.PutOriginalResponse(digest=stored.digest, prefix=stored.prefix, is_new=stored.is_new)

    def GetOriginal(
        self, request: pb.GetOriginalRequest, context: Context
    ) -> Iterator[pb.GetOriginalResponse]:
        for piece in originals.get(self._database, request.tenant, request.prefix, request.reader):
            yield pb.GetOriginalResponse(data=piece)

    def DeleteOriginal(
        self, request: pb.DeleteOriginalRequest, context: Context
    ) -> pb.DeleteOriginalResponse:
        return pb.DeleteOriginalResponse(
            digests=deletion.delete_original(self._database, request.tenant, request.prefix)
        )

    def DeleteConversation(
        self, request: pb.DeleteConversationRequest, context: Context
    ) -> pb.DeleteConversationResponse:
        digests = deletion.delete_conversation(self._database, request.tenant, request.id_start)
        return pb.DeleteConversationResponse(digests=digests)

    def DeleteTenant(self, request: pb.DeleteTenantRequest, context: Context) -> pb.DeleteTenantResponse:
        deletion.delete_tenant(self._database, request.tenant)
        return pb.DeleteTenantResponse()

    def ListErasures(self, request: pb.ListErasuresRequest, context: Context) -> pb.ListErasuresResponse:
        return notes.listing(self._database, request)

    def GetNodes(self, request: pb.GetNodesRequest, context: Context) -> pb.GetNodesResponse:
        self._retention.touch(request.tenant, request.conversation_id)
        held = dict(zip(request.ids, request.held_versions, strict=True))
        changed, missing = dag.get(self._database, request.tenant, held)
        return pb.GetNodesResponse(changed=changed, missing_ids=missing)

    def PutNodes(self, request: pb.PutNodesRequest, context: Context) -> pb.PutNodesResponse:
        return pb.PutNodesResponse(nodes=dag.put(self._database, request.tenant, request.nodes))

    def PutRequests(self, request: pb.PutRequestsRequest, context: Context) -> pb.PutRequestsResponse:
        self._log.put(request)
        return pb.PutRequestsResponse()

    def ListRequests(self, request: pb.ListRequestsRequest, context: Context) -> pb.ListRequestsResponse:
        return self._log.list(request)

    def SumRequests(self, request: pb.SumRequestsRequest, context: Context) -> pb.SumRequestsResponse:
        return self._log.sum(request)

    def GetRequest(self, request: pb.GetRequestRequest, context: Context) -> pb.GetRequestResponse:
        return self._log.get(request.tenant, request.id)


def run(settings: Settings) -> None:
    with open_store(settings) as database:
        database.hold_reserve()
        retention, stop = Retention(database, settings), threading.Event()
        threading.Thread(target=retention.keep_sweeping, args=(stop,), daemon=True).start()

        def register(server: grpc.Server) -> None:
            pb_grpc.add_SegmentStoreServiceServicer_to_server(Servicer(database, retention), server)
            features.serve(
                server,
                database,
                [
                    *assets.OPERATIONS,
                    *teamwork.OPERATIONS,
                    checkup.run,
                    *memory.OPERATIONS,
                    *keys.OPERATIONS,
                    *usage.OPERATIONS,
                    *responses.OPERATIONS,
                ],
            )

        rpc_server.serve("segment_store", settings, register, database.ping, _WORKERS + WAITERS)
        stop.set()
