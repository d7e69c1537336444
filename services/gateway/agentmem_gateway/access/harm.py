"""Signs that an agent lacked something which the gateway had hidden from it."""

import re
from collections.abc import Iterator

from prometheus_client import Counter

from agentmem_gateway.conversation.conversation import Conversation, latest_fold
from agentmem_gateway.conversation.known_originals import KnownOriginals
from agentmem_gateway.conversation.purpose import Purpose, same_file
from agentmem_gateway.conversation.recall_tool import read_arguments
from agentmem_gateway.reply.engine_calls import safe_name
from agentmem_gateway.reply.record import Result
from agentmem_kv import metrics
from agentmem_kv.text import dump_json
from agentmem_kv.v1.access_pb2 import HarmSign

# Any tenant can read the metrics, so they do not name the tool.
_SIGNS = Counter(
    "harm_signs", "Signs that an agent lacked something", ["kind", "cause"], **metrics.of("gateway")
)
RECALL, REPEAT, FAILED_EDIT, READ_AFTER_FOLD = "recall", "repeat", "failed_edit", "read_after_fold"
VIEW, FOLD = "view", "fold"
_WORDS = {
    RECALL: "the model had to recall what a {cause} had left out",
    REPEAT: "the agent fetched again what a {cause} had left out",
    FAILED_EDIT: "an edit failed in a file that a {cause} had hidden",
    READ_AFTER_FOLD: "the agent fetched again what a {cause} had just dropped",
}
_FOLDED_STEPS = "(folded steps)"
_SOON_STEPS = 10
# How edit tools say that the text to be replaced is not in the file.
_NO_MATCH = re.compile(
    r"not found|(?:failed|unable) to find|(?:could ?n.t|could not|cannot) find|(?:no|not|n.t) (?:\w+ )?match"
    r"|did not appear|hunk.*failed|does not apply",
    re.IGNORECASE,
)
_ERROR_CHARS = 300
# A result that is shorter, such as "OK", may be the same by chance.
_PROBE_CHARS = 200


def signs_of(request_id: str, result: Result) -> list[HarmSign]:
    if not result.conversations:
        return []
    found = [*_recalls(result), *_in_results(result.conversations[0])]
    for kind, _, cause in found:
        _SIGNS.labels(kind, cause).inc()
    return [
        HarmSign(kind=kind, tool=safe_name(tool), cause=cause, count=1, request_ids=[request_id])
        for kind, tool, cause in dict.fromkeys(found)
    ]


def explain(sign: HarmSign) -> None:
    sign.description = _WORDS[sign.kind].format(cause=sign.cause)
    sign.advice = "a larger context_budget or window; a higher max_hold_s, if requests got no seat in time"
    if sign.cause == VIEW:
        policy = f"tool_policies.{dump_json(sign.tool)}"
        sign.advice = f"{policy}.offload = false, or a larger {policy}.view_budget"


def _recalls(result: Result) -> Iterator[tuple[str, str, str]]:
    """Reading memories, assets and tools' schemas is what the recall tool is meant for, and no sign."""
    conversation = result.conversations[-1]
    messages = result.delivery.node.rendering.messages if result.delivery else result.hidden
    for call in (
        call for each in messages for call in each.calls if call.name == conversation.head.recall_name
    ):
        arguments = read_arguments(call)
        if arguments.ref and not arguments.names_digest:
            continue
        for at in reversed([*conversation.origins]):
            is_folded = at < conversation.fold.cut
            originals = conversation.nodes[at].rendering.shown if is_folded else conversation.shown_at(at)
            if any(each.digest.startswith(arguments.ref) for each in originals):
                yield RECALL, conversation.origins[at].call.name, _hidden_by(conversation, at) or FOLD
                break
        else:
            if conversation.fold.cut and (
                not arguments.ref or KnownOriginals(conversation).find(arguments.ref)
            ):
                yield RECALL, _FOLDED_STEPS, FOLD


def _in_results(conversation: Conversation) -> Iterator[tuple[str, str, str]]:
    """The calls were made on the prompt before this one, so a fold that this request makes does not count."""
    conversation = conversation.unfolded or conversation
    reply = conversation.last_reply
    for at in (at for at in conversation.new_results if at > reply):
        purpose, text = conversation.purpose(at), conversation.sent[at].text
        earlier = (each for each in reversed([*conversation.origins]) if each < reply)
        if _is_failed_edit(conversation, at):
            kind = FAILED_EDIT
            source = next(
                (each for each in earlier if _reads_any(conversation.purpose(each), purpose.edits)), None
            )
        elif len(text) >= _PROBE_CHARS and (purpose.reads or purpose.action):
            kind, probe = REPEAT, text[len(text) // 2 - _PROBE_CHARS // 2 :][:_PROBE_CHARS]
            holding = (each for each in earlier if probe in conversation.sent[each].text)
            source = next((each for each in holding if _is_repeat(conversation, each, at)), None)
        else:
            continue
        if source is not None and (cause := _hidden_by(conversation, source)):
            if kind == REPEAT and cause == FOLD and _was_just_folded(conversation, source):
                kind = READ_AFTER_FOLD
            yield kind, conversation.origins[source].call.name, cause


def _is_failed_edit(conversation: Conversation, position: int) -> bool:
    return bool(
        conversation.purpose(position).edits
        and _NO_MATCH.search(conversation.sent[position].text[:_ERROR_CHARS])
    )


def _reads_any(purpose: Purpose, paths: tuple[str, ...]) -> bool:
    return any(same_file(read, path) for read in purpose.reads for path in paths)


def _is_repeat(conversation: Conversation, earlier: int, later: int) -> bool:
    """Running a command again after an edit, or for a new result, is ordinary work."""
    first, second = conversation.purpose(earlier), conversation.purpose(later)
    between = (
        at for at in conversation.origins if earlier < at < later and not _is_failed_edit(conversation, at)
    )
    edits = [path for at in between for path in conversation.purpose(at).edits]
    if _reads_any(first, second.reads):
        return not _reads_any(second, tuple(edits))
    is_same = conversation.sent[earlier].text == conversation.sent[later].text
    return first.action == second.action and is_same and not edits


def _hidden_by(conversation: Conversation, position: int) -> str:
    """Empty if the prompt has the whole result."""
    fold, decision = conversation.fold, conversation.nodes[position].rendering.decision
    if decision and decision.shown == VIEW:
        return VIEW
    stand_in = fold.stand_ins.get(position)
    return FOLD if position < fold.cut or (stand_in and stand_in.shown) else ""


def _was_just_folded(conversation: Conversation, position: int) -> bool:
    replies = [at for at, message in enumerate(conversation.sent) if message.role == "assistant"]
    before = latest_fold([node.rendering for node in conversation.nodes[: replies[-_SOON_STEPS:][0]]])
    return position >= before.cut and position not in before.stand_ins
