"""Takes spans over OTLP, and says which services a trace has, in the shape of Jaeger's API."""

import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as pb_grpc

services = defaultdict(dict)


class Receiver(pb_grpc.TraceServiceServicer):
    def Export(self, request, context):
        for batch in request.resource_spans:
            (name,) = (
                each.value.string_value for each in batch.resource.attributes if each.key == "service.name"
            )
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                services[span.trace_id.hex()][name] = {"serviceName": name}
        return pb.ExportTraceServiceResponse()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"data": [{"processes": services[self.path.rpartition("/")[2]]}]}).encode()
        )


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4))
    pb_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    server.add_insecure_port("0.0.0.0:4317")
    server.start()
    threading.Thread(target=ThreadingHTTPServer(("", 13133), Handler).serve_forever).start()
    ThreadingHTTPServer(("", 16686), Handler).serve_forever()
