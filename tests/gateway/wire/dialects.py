"""For each wire: samples in its protocol, and its official SDK. A new wire adds a class here."""

import json

import anthropic
import openai

from agentmem_cli.replaying.protocols import messages, responses
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.messages.wire import MESSAGES
from agentmem_gateway.wire.responses.wire import RESPONSES
from tests.samples import TOOLS, call, lookup, says, user

UNKNOWN = {"x_unknown": {"deep": [1, None, "é\ud83c"]}}


class Chat:
    wire = CHAT

    def request(self, chat):
        """A request in chat's form, in this protocol."""
        return chat

    def raw(self, reply):
        """A reply in chat's form, as this wire keeps it."""
        return reply

    def unusual_request(self):
        """It has a member that the gateway does not know at every depth."""
        made = call("list_orders", shop="main") | UNKNOWN
        made["function"] |= UNKNOWN
        parts = [{"type": "text", "text": "Look"} | UNKNOWN, {"type": "hologram", "hologram": UNKNOWN}]
        listed = [
            {"role": "system", "content": "Be brief."} | UNKNOWN,
            {"role": "user", "content": parts} | UNKNOWN,
            says("One moment.", made, {"id": "other0001", "type": "custom", "custom": UNKNOWN}) | UNKNOWN,
            {"role": "tool", "tool_call_id": made["id"], "content": "Fine"} | UNKNOWN,
            {"role": "narrator"} | UNKNOWN,
        ]
        tools = [TOOLS[0] | UNKNOWN, {"type": "custom"} | UNKNOWN]
        return {"messages": listed, "tools": tools, "max_tokens": 5} | UNKNOWN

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
        """The reply as the official SDK gives it, and the text that the SDK saw arrive."""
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
            for made in message.tool_calls or ()
        ]
        return {
            "role": message.role,
            "content": message.content,
            "reasoning": getattr(message, "reasoning", None),
            "tool_calls": calls,
        }


class Messages:
    wire = MESSAGES
    request = staticmethod(messages.request)

    def raw(self, reply):
        return messages.request({"messages": [reply]})["messages"][0]

    def unusual_request(self):
        made = {"type": "tool_use", "id": "call00001", "name": "list_orders", "input": {"shop": "main"}}
        thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
        answer = {"type": "tool_result", "tool_use_id": "call00001", "content": "Fine", "is_error": False}
        listed = [
            {
                "role": "user",
                "content": [{"type": "text", "text": "Look"} | UNKNOWN, {"type": "hologram"} | UNKNOWN],
            }
            | UNKNOWN,
            {"role": "system", "content": "It rains."},
            {
                "role": "assistant",
                "content": [thought | UNKNOWN, made | UNKNOWN, {"type": "text", "text": "So."}],
            }
            | UNKNOWN,
            {"role": "user", "content": [answer | UNKNOWN, answer, {"type": "text", "text": "And?"}]}
            | UNKNOWN,
            {"role": "user", "content": [answer]},
        ]
        system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}} | UNKNOWN]
        tools = [{"name": "list_orders", "input_schema": {}} | UNKNOWN, {"type": "web_search"} | UNKNOWN]
        return {"system": system, "messages": listed, "tools": tools, "max_tokens": 5} | UNKNOWN

    def followed(self, request, reply, result):
        answer = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": result}
        asked = {"role": "user", "content": [answer, {"type": "text", "text": "And then?"}]}
        return request | {"messages": [*request["messages"], reply, asked]}

    def echoes(self, reply):
        text, made = reply["content"]
        return [
            reply
            | {"content": [text | {"citations": None}, made | {"cache_control": {"type": "ephemeral"}}]},
            reply | {"content": [{"type": "thinking", "thinking": "Hm.", "signature": ""}, text, made]},
            reply | {"content": [text, made | {"input": {"replace_all": False, **made["input"]}}]},
        ]

    def ask(self, url, request, *, stream):
        with anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="unused", max_retries=0) as sdk:
            if stream:
                with sdk.messages.stream(**request) as events:
                    message = events.get_final_message()
            else:
                message = sdk.messages.create(**request)
        assert (message.stop_reason == "tool_use") == any(
            block.type == "tool_use" for block in message.content
        )
        return {
            "role": message.role,
            "content": [block.model_dump(exclude_none=True) for block in message.content],
        }


class Responses:
    wire = RESPONSES
    request = staticmethod(responses.request)

    def raw(self, reply):
        return {"items": responses.request({"messages": [reply]})["input"]}

    def unusual_request(self):
        parts = [{"type": "input_text", "text": "Look"} | UNKNOWN, {"type": "hologram"} | UNKNOWN]
        items = [
            {"type": "message", "role": "developer", "content": "Be kind."},
            {"role": "user", "content": parts} | UNKNOWN,
            {"type": "reasoning", "summary": [], "encrypted_content": "c2ln"} | UNKNOWN,
            {"type": "function_call", "call_id": "a", "name": "list_orders", "arguments": '{"shop": "main"}'}
            | UNKNOWN,
            {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "x"} | UNKNOWN,
            {"type": "function_call_output", "call_id": "a", "output": "Fine"} | UNKNOWN,
            {"type": "telepathy"} | UNKNOWN,
        ]
        inner = {"type": "function", "name": "search"} | UNKNOWN
        tools = [inner, {"type": "namespace", "name": "mcp", "tools": [inner]}, {"type": "web_search"}]
        return {"instructions": "Be brief.", "input": items, "tools": tools, "max_output_tokens": 5} | UNKNOWN

    def followed(self, request, reply, result):
        answer = {"type": "function_call_output", "call_id": reply["items"][-1]["call_id"], "output": result}
        return request | {"input": [*request["input"], *reply["items"], answer, user("And then?")]}

    def echoes(self, reply):
        text, made = reply["items"]
        return [
            {"items": [text | {"id": "another"}, made | {"id": None, "status": "completed"}]},
            {"items": [{"role": "assistant", "content": text["content"][0]["text"]}, made]},
            {
                "items": [
                    {"type": "reasoning", "summary": []},
                    text,
                    made | {"arguments": f" {made['arguments']}"},
                ]
            },
        ]

    def ask(self, url, request, *, stream):
        with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as sdk:
            if stream:
                with sdk.responses.stream(**request) as events:
                    seen, response = list(events), events.get_final_response()
                assert [event.sequence_number for event in seen] == list(range(len(seen)))
                done = [
                    (event.output_index, event.item.id) for event in seen if event.type.endswith("item.done")
                ]
                assert done == [(index, item.id) for index, item in enumerate(response.output)]
                assert (
                    "".join(e.delta for e in seen if e.type == "response.output_text.delta")
                    == response.output_text
                )
            else:
                response = sdk.responses.create(**request)
        assert "agentmem_recall" not in json.dumps([tool.model_dump() for tool in response.tools])
        return {"items": [item.model_dump(exclude_none=True, warnings=False) for item in response.output]}


DIALECTS = {dialect.wire.path: dialect for dialect in [Chat(), Messages(), Responses()]}


def looked_up(dialect, result, question="What is the tracking code of order ORD-1217?", **members):
    """A question, a call, and its result."""
    return (
        dialect.request({"model": "scripted", "messages": lookup(result, question), "tools": TOOLS}) | members
    )
