"""The monitor's gRPC face."""

import threading
from collections.abc import Iterator
from contextlib import closing

import grpc

from agentmem_kv import metrics, rpc_server
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1 import kv_monitor_pb2 as pb
from agentmem_kv.internal.v1 import kv_monitor_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_kv.v1.kv_pb2 import KvQuery
from agentmem_kv_monitor.monitor import INTERVAL_S, Monitor
from agentmem_kv_monitor.telemetry import Figures

Context = grpc.ServicerContext
# Each watcher, and each gateway, holds one of the server's threads.
_WORKERS = 128
_MAX_WATCHERS = 8


class Servicer(pb_grpc.KvMonitorServiceServicer):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._watchers = threading.Semaphore(_MAX_WATCHERS)

    def GetSnapshot(self, request: pb.GetSnapshotRequest, context: Context) -> pb.GetSnapshotResponse:
        self._monitor.read_now()
        return pb.GetSnapshotResponse(report=self._monitor.state())

    def GetWindow(self, request: pb.GetWindowRequest, context: Context) -> pb.GetWindowResponse:
        return pb.GetWindowResponse(report=self._monitor.report(request.query))

    def Watch(self, request: pb.WatchRequest, context: Context) -> Iterator[pb.WatchResponse]:
        if not self._watchers.acquire(blocking=False):
            raise Unavailable(f"The monitor already has its limit of {_MAX_WATCHERS} watchers")
        try:
            gone = threading.Event()
            context.add_callback(gone.set)
            self._monitor.read_now()
            report = self._monitor.state()
            while context.is_active():
                yield pb.WatchResponse(report=report)
                gone.wait(INTERVAL_S)
                report = self._monitor.report(KvQuery(since_ms=report.time_ms))
        finally:
            self._watchers.release()

    def GetRequestBlocks(
        self, request: pb.GetRequestBlocksRequest, context: Context
    ) -> pb.GetRequestBlocksResponse:
        known = self._monitor.requests
        if not all(map(known.get, request.response_ids)):
            self._monitor.read_now()
        return pb.GetRequestBlocksResponse(
            requests={each: found for each in request.response_ids if (found := known.get(each))}
        )

    def TakeTurns(
        self, request_iterator: Iterator[pb.TakeTurnsRequest], context: Context
    ) -> Iterator[pb.TakeTurnsResponse]:
        return self._monitor.desk.serve(request_iterator, context.add_callback)

    def SetDrained(self, request: pb.SetDrainedRequest, context: Context) -> pb.SetDrainedResponse:
        return self._monitor.desk.set_drained(request)


def run(settings: Settings) -> None:
    with closing(Monitor(settings)) as monitor:
        metrics.REGISTRY.register(Figures(lambda: monitor.engines))
        rpc_server.serve(
            "kv_monitor",
            settings,
            lambda server: pb_grpc.add_KvMonitorServiceServicer_to_server(Servicer(monitor), server),
            workers=_WORKERS,
        )
