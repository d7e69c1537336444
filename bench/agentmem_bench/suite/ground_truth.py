"""A scripted model that makes BFCL's right calls, so that any failed episode is the arm's fault."""

import ast
from collections.abc import Iterable

from agentmem_bench.scripted import Raw, calling
from agentmem_bench.suite.bfcl import Episode
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

# The harness ends a turn after 20 steps, so a longer one makes several calls a step.
_STEPS = 18


class GroundTruth:
    """It tells an episode's turn by the user's messages so far, as they reach the engine."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._turns: dict[tuple[str, ...], tuple[Episode, list[str]]] = {}
        for episode in episodes:
            said: tuple[str, ...] = ()
            for messages, calls in zip(episode.turns, episode.truth, strict=True):
                said += tuple(messages)
                other, others_calls = self._turns.setdefault(said, (episode, calls))
                if others_calls != calls:
                    raise AgentMemError(
                        f"{other.id} and {episode.id} cannot be told apart. Give each category a workload"
                    )

    def reply(self, request: JsonObject) -> JsonObject | Raw:
        messages = request["messages"]
        asked = [at for at, each in enumerate(messages) if each["role"] == "user"]
        if not (turn := self._turns.get(tuple(messages[at]["content"] for at in asked))):
            return Raw(400, [b'{"error": {"message": "No episode has these messages from the user"}}'])
        episode, calls = turn
        made = sum(
            call["function"]["name"] in episode.parameters
            for each in messages[asked[-1] :]
            for call in each.get("tool_calls") or ()
        )
        if made >= len(calls):
            return {"role": "assistant", "content": "Done."}
        step = calls[made : made + -(-len(calls) // _STEPS)]
        written = [_call(episode, each, f"call{len(asked):02}{at:03}") for at, each in enumerate(step, made)]
        return {"role": "assistant", "content": None, "tool_calls": written}


def _call(episode: Episode, source: str, call_id: str) -> JsonObject:
    call = ast.parse(source, mode="eval").body
    assert isinstance(call, ast.Call)
    name = ast.unparse(call.func)
    arguments = dict(zip(episode.parameters[name], call.args, strict=False))
    arguments |= {str(each.arg): each.value for each in call.keywords}
    values = {key: ast.literal_eval(value) for key, value in arguments.items()}
    made: JsonObject = calling(name, call_id, **values)["tool_calls"][0]
    return made
