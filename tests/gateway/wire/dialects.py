"""For each wire: samples in its protocol, and its official SDK. A new wire adds a class here."""

import openai

from agentmem_gateway.wire.chat.wire import CHAT
from tests.samples import TOOLS, call, lookup, says, user


class Chat:
    wire = CHAT

    def request(self, result, **members):
        """A question, a call, and its result."""
        return {"model": "scripted", "messages": lookup(result), "tools": TOOLS} | members

    def unusual_request(self):
        """It has a member that the gateway does not know at every depth."""
        unknown = {"x_unknown": {"deep": [1, None, "é\ud83c"]}}
        made = call("list_orders", shop="main") | unknown
        made["function"] |= unknown
        parts = [{"type": "text", "text": "Look"} | unknown, {"type": "hologram", "hologram": unknown}]
        messages = [
            {"role": "system", "content": "Be brief."} | unknown,
            {"role": "user", "content": parts} | unknown,
            says("One moment.", made, {"id": "other0001", "type": "custom", "custom": unknown}) | unknown,
            {"role": "tool", "tool_call_id": made["id"], "content": "Fine"} | unknown,
            {"role": "narrator"} | unknown,
        ]
        tools = [TOOLS[0] | unknown, {"type": "custom"} | unknown]
        return {"messages": messages, "tools": tools, "max_tokens": 5} | unknown

    def engine_reply(self, text, name, call_id, /, **arguments):
        return says(text, call(name, call_id, **arguments))

    def followed(self, request, reply, result):
        """The client's next request. It echoes the reply, and adds the call's result and a question."""
        answer = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": result}
        return request | {"messages": [*request["messages"], reply, answer, user("And then?")]}

    def echoes(self, reply):
        """The ways in which clients send a reply back."""
        function = reply["tool_calls"][0]["function"]
        respelled = reply["tool_calls"][0] | {
            "function": function | {"arguments": f" {function['arguments']} "}
        }
        return [
            reply | {"refusal": None, "audio": None, "name": "agent"},
            reply | {"content": [{"type": "text", "text": reply["content"]}]},
            reply | {"content": f"{reply['content']}\n", "reasoning": "Hm."},
            reply | {"tool_calls": [respelled]},
        ]

    def ask(self, url, request, *, stream):
        """The reply as the official SDK gives it."""
        with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as sdk:
            if stream:
                with sdk.chat.completions.stream(**request) as events:
                    message = events.get_final_completion().choices[0].message
            else:
                message = sdk.chat.completions.create(**request).choices[0].message
        calls = [
            {
                "id": made.id,
                "type": made.type,
                "function": made.function.model_dump(include={"name", "arguments"}),
            }
            for made in message.tool_calls
        ]
        return {"role": message.role, "content": message.content, "tool_calls": calls}


DIALECTS = {dialect.wire.path: dialect for dialect in [Chat()]}
