#!/usr/bin/env python3
"""Answers on vLLM's routes for its health, its models, its cache's size and chat. It ignores its flags."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGES = {
    "/v1/models": json.dumps({"data": [{"id": "stand-in", "object": "model", "max_model_len": 40_000}]}),
    "/metrics": 'vllm:cache_config_info{engine="0",kv_cache_size_tokens="100000"} 1.0\n',
    "/health": "",
}
REPLY = {
    "id": "chatcmpl-1",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200 if self.path in PAGES else 404, PAGES.get(self.path, "{}"))

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer(200, json.dumps(REPLY))

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("", 8000), Handler).serve_forever()
