"""Made-up agents, and the model that they talk to. All that either does follows from a seed."""

import hashlib
import json
import random
import time
from contextlib import closing, suppress

from agentmem_bench import generated
from agentmem_bench.faults.history import HANG_S, TAG, Attempt
from agentmem_bench.scripted import MODEL, calling
from agentmem_cli.made_requests import tool
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client, Response
from agentmem_kv.text import JsonObject

_TOOLS = [tool("read_log", {"name": ""}), tool("save", {"text": ""})]
_STEPS = 30


class Model:
    """Each request says, in a field of its own, what the model is to do."""

    def __init__(self) -> None:
        self.attempts: dict[str, Attempt] = {}

    def reply(self, request: JsonObject) -> JsonObject:
        tag, plan = request[TAG], request["bench_plan"]
        (prompts := self.attempts[tag].prompts).append(request)
        # A result that passed whole, because the store was down, has no reference for a model to know.
        shown = plan["reference"] and plan["reference"] in json.dumps(prompts[0]["messages"])
        call_id, recalls = f"own{len(prompts)}-{plan['step']}", plan["recalls"] if shown else 0
        if len(prompts) <= recalls:
            message = calling("agentmem_recall", call_id, ref=plan["reference"], grep=f"in {len(prompts)}1")
        elif plan["next"] == "save" and shown and len(prompts) == recalls + 1:
            message = calling("save", call_id, text=plan["reference"])
        elif plan["next"] == "answer":
            message = {"role": "assistant", "content": f"Nothing stands out in step {plan['step']}."}
        else:
            message = calling("read_log", call_id, name=f"host-{plan['step']}.log")
        reason = "tool_calls" if message.get("tool_calls") else "stop"
        return {"choices": [{"index": 0, "message": message, "finish_reason": reason}], TAG: tag}


class Agent:
    def __init__(self, name: str, model: Model) -> None:
        self.name, self._model, self._rng = name, model, random.Random(name)
        self._messages: list[JsonObject] = [{"role": "system", "content": f"You are {name}."}]
        self._messages.append({"role": "user", "content": generated.question(name)})
        self._long, self._step, self._tries = "", 0, 0
        self._plan = self._next_plan()

    @property
    def finished(self) -> bool:
        return self._step == _STEPS

    def _next_plan(self) -> JsonObject:
        reference = self._long and f"mem://{hashlib.sha256(self._long.encode()).hexdigest()[:12]}"
        return {
            "step": self._step,
            "reference": reference,
            "recalls": self._rng.choice([0, 0, 1, 2]) if reference else 0,
            "next": self._rng.choice(["read", "read", "read", "save", "answer"]),
            "stream": self._rng.random() < 0.5,
        }

    def attempt(self, address: str, url: str) -> Attempt:
        """A request that fails is made again by the next call."""
        self._tries += 1
        attempt = Attempt(f"{self.name}/{self._step}/{self._tries}", self.name, address, time.monotonic())
        attempt.expected = self._long if self._plan["next"] == "save" else None
        self._model.attempts[attempt.tag] = attempt
        body: JsonObject = {
            "model": MODEL,
            "messages": self._messages,
            "tools": _TOOLS,
            TAG: attempt.tag,
            "bench_plan": self._plan,
        }
        if self._plan["stream"]:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        with suppress(Unavailable), closing(Client(url, timeout_s=HANG_S)) as client:
            if reply := _read(client.request("POST", "/v1/chat/completions", body), attempt):
                self._go_on(reply)
        attempt.ended = time.monotonic()
        return attempt

    def _go_on(self, reply: JsonObject) -> None:
        self._messages.append(reply)
        seed = self.name, self._step
        for call in reply.get("tool_calls") or ():
            lines = self._rng.choice([5, 15, 80, 200]) if call["function"]["name"] == "read_log" else 1
            self._messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": generated.log(seed, lines)}
            )
            self._long = self._messages[-1]["content"] if lines >= 80 else self._long
        if not reply.get("tool_calls"):
            self._messages.append({"role": "user", "content": generated.question(seed)})
        self._step, self._tries = self._step + 1, 0
        self._plan = self._next_plan()


def _read(response: Response, attempt: Attempt) -> JsonObject | None:
    """Notes the response in the attempt, and returns its message."""
    attempt.status, attempt.retry_after = response.status, "retry-after" in response.headers
    if response.status != 200:
        attempt.error = response.content[:300].decode(errors="replace")
        return None
    if response.headers["content-type"] == "application/json":
        last = response.json()
        message: JsonObject = last["choices"][0]["message"]
    else:
        *chunks, last = (json.loads(each[6:]) for each in response.content.split(b"\n\n")[:-2])
        if "error" in last:  # A stream's headers have gone out, so its event stands for them.
            attempt.status, attempt.retry_after = 503 if last["error"]["code"] == "unavailable" else 500, True
            attempt.error = last["error"]["message"]
            return None
        deltas = [choice["delta"] for each in chunks for choice in each["choices"]]
        message = {"role": "assistant", "content": "".join(each.get("content") or "" for each in deltas)}
        if calls := [call for each in deltas for call in each.get("tool_calls") or ()]:
            message["tool_calls"] = calls
    attempt.usage, attempt.echo = last["usage"]["agentmem"], last.get(TAG, "")
    attempt.calls = [call["function"] for call in message.get("tool_calls") or ()]
    return message
