"""Runs in a container on the engine's own network, and so reaches the published ports wherever those are.

It reads one call a line, and writes its answer.
"""

import json
import sys
import urllib.error
import urllib.request

import grpc
from google.protobuf import json_format

from agentmem_kv.v1 import gateway_pb2, gateway_pb2_grpc


def http(port, method, path, body, headers):
    content = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", content, headers, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=600)
    except urllib.error.HTTPError as refusal:
        response = refusal
    return {"status": response.status, "headers": dict(response.headers), "text": response.read().decode()}


def chat_over_grpc(port, request, headers):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        asked = json_format.ParseDict({"request": request}, gateway_pb2.ChatCompletionRequest())
        answer = gateway_pb2_grpc.GatewayServiceStub(channel).ChatCompletion(
            asked, metadata=[*headers.items()]
        )
        return json_format.MessageToDict(answer.completion)


if __name__ == "__main__":
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps({"http": http, "grpc": chat_over_grpc}[name](*arguments)), flush=True)
