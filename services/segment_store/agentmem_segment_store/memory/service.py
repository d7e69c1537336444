"""The gRPC service for memories, which runs in the store's process."""

import grpc

from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.internal.v1.memory_store_pb2_grpc import MemoryStoreServiceServicer
from agentmem_segment_store import deletion
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import following, forgetting, lessons, reading, rows, writing

Context = grpc.ServicerContext


class MemoryServicer(MemoryStoreServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    def PutMemories(self, request: pb.PutMemoriesRequest, context: Context) -> pb.PutMemoriesResponse:
        return writing.put(self._database, request)

    def ReadMemory(self, request: pb.ReadMemoryRequest, context: Context) -> pb.ReadMemoryResponse:
        with self._database.read() as connection:
            return pb.ReadMemoryResponse(memory=rows.visible(connection, request.actor, request.id).memory)

    def ReplaceMemory(self, request: pb.ReplaceMemoryRequest, context: Context) -> pb.ReplaceMemoryResponse:
        return pb.ReplaceMemoryResponse(
            replaced=writing.replace(self._database, request.actor, request.memory)
        )

    def RemoveMemory(self, request: pb.RemoveMemoryRequest, context: Context) -> pb.RemoveMemoryResponse:
        deletion.delete_memory(self._database, request.actor, request.id)
        return pb.RemoveMemoryResponse()

    def PageMemories(self, request: pb.PageMemoriesRequest, context: Context) -> pb.PageMemoriesResponse:
        return pb.PageMemoriesResponse(page=reading.page(self._database, request.actor, request.query))

    def PageEvents(self, request: pb.PageEventsRequest, context: Context) -> pb.PageEventsResponse:
        return pb.PageEventsResponse(page=reading.events(self._database, request.actor, request.query))

    def FindInTrail(self, request: pb.FindInTrailRequest, context: Context) -> pb.FindInTrailResponse:
        return pb.FindInTrailResponse(ids=reading.in_trail(self._database, request.tenant, list(request.ids)))

    def FollowScope(self, request: pb.FollowScopeRequest, context: Context) -> pb.FollowScopeResponse:
        return following.follow(self._database, request)

    def PutIndexPart(self, request: pb.PutIndexPartRequest, context: Context) -> pb.PutIndexPartResponse:
        following.put_part(self._database, request)
        return pb.PutIndexPartResponse()

    def Evict(self, request: pb.EvictRequest, context: Context) -> pb.EvictResponse:
        outcome = forgetting.evict(self._database, request.actor, request.wanted)
        self._database.scrub()
        return pb.EvictResponse(outcome=outcome)

    def ListBacklog(self, request: pb.ListBacklogRequest, context: Context) -> pb.ListBacklogResponse:
        return lessons.backlog(self._database, request)

    def HoldScope(self, request: pb.HoldScopeRequest, context: Context) -> pb.HoldScopeResponse:
        return pb.HoldScopeResponse(held=lessons.hold(self._database, request))

    def NextLesson(self, request: pb.NextLessonRequest, context: Context) -> pb.NextLessonResponse:
        return lessons.next_lesson(self._database, request)

    def PutLearned(self, request: pb.PutLearnedRequest, context: Context) -> pb.PutLearnedResponse:
        return lessons.put_learned(self._database, request)

    def UseMemories(self, request: pb.UseMemoriesRequest, context: Context) -> pb.UseMemoriesResponse:
        if not request.count:
            return reading.uses(self._database, request.tenant, list(request.ids))
        writing.count_uses(self._database, request.tenant, list(request.ids))
        return pb.UseMemoriesResponse()

    def ListPins(self, request: pb.ListPinsRequest, context: Context) -> pb.ListPinsResponse:
        return reading.pins(self._database)

    def ListScopes(self, request: pb.ListScopesRequest, context: Context) -> pb.ListScopesResponse:
        return pb.ListScopesResponse(scopes=reading.scopes(self._database, request.tenant))
