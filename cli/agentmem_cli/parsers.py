"""Telling from one reply whether the engine parses the model's calls and reasoning."""

import re
from collections.abc import Iterator

from agentmem_cli.finding import Finding
from agentmem_cli.made_requests import tool
from agentmem_kv.text import JsonObject, shorten

# Enough for a thinking model to think briefly, and then call.
_MAX_TOKENS = 400
# vLLM's parser for each way of writing a call. The first match counts.
_TOOL_PARSERS = {
    "qwen3_xml": r"<tool_call>\s*<function=",
    "glm47": r"<arg_key>",
    "hermes": r"<tool_call>\s*\{",
    "mistral": r"\[TOOL_CALLS\]",
    "gemma4": r"<\|tool_call>",
    "kimi_k2": r"<\|tool_call_begin\|>",
    "minimax_m2": r"<minimax:tool_call>",
    "deepseek_v4": r"DSML.tool_calls>",
    "deepseek_v32": r"DSML.function_calls>",
    "deepseek_v3": r"call▁begin.>function<",
    "deepseek_v31": r"call▁begin.>",
    "llama3_json": r'<\|python_tag\|>|^\s*\{[^{]*"name":\s*"get_weather",\s*"parameters"',
    "pythonic": r"^\s*(?:<\|python_start\|>)?\[get_weather\(",
}
_REASONING_PARSERS = {
    "qwen3 for Qwen, glm45 for GLM, or deepseek_r1": r"</?think>",
    "mistral": r"\[/?THINK\]",
    "gemma4": r"<\|channel>",
}
_TOOL_FLAG = "--tool-call-parser (ENGINE_TOOL_PARSER in compose)"
_REASONING_FLAG = "--reasoning-parser (ENGINE_REASONING_PARSER in compose)"


def probe(model: str) -> JsonObject:
    """A request that any model with tools answers by a call."""
    return {
        "model": model,
        "messages": [{"role": "user", "content": "What is the weather in Oslo? Call get_weather."}],
        "tools": [tool("get_weather", {"city": "The city's name"})],
        "max_tokens": _MAX_TOKENS,
        "temperature": 0,
        # Some models mark a call with special tokens, which only the right parser would keep.
        "skip_special_tokens": False,
    }


def examine(choice: JsonObject) -> Iterator[Finding]:
    message = choice["message"]
    text, called = message.get("content") or "", bool(message.get("tool_calls"))
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    if parser := _first_match(_REASONING_PARSERS, text):
        advice = f"the model's thinking is left in its replies. Set {_REASONING_FLAG} to {parser}"
        yield Finding("fail", "Reasoning parser", advice)
    elif reasoning and not (text.strip() or called) and choice.get("finish_reason") == "stop":
        advice = f"it took the whole reply for thinking. Change or remove {_REASONING_FLAG}"
        yield Finding("fail", "Reasoning parser", advice)
        return
    elif reasoning:
        yield Finding("ok", "Reasoning parser", "keeps the model's thinking apart")
    if called:
        yield Finding("ok", "Tool parser", "reads the model's calls")
    elif parser := _first_match(_TOOL_PARSERS, text):
        advice = f"the model's call came back as text, {shorten(text.strip(), 80)!r}. Set {_TOOL_FLAG}"
        yield Finding("fail", "Tool parser", f"{advice} to {parser}")
    else:
        said = shorten(text.strip() or reasoning.strip(), 80)
        advice = f"no call was seen in the reply {said!r}. The model made none, or needs another {_TOOL_FLAG}"
        yield Finding("note", "Tool parser", advice)


def _first_match(patterns: dict[str, str], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), None)
