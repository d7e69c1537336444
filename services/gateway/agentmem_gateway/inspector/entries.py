"""One request's entry in the log. Its summary holds no text of the prompt, and outlives its detail."""

from dataclasses import asdict, dataclass

from opentelemetry import trace

from agentmem_gateway.conversation.stored import write_messages
from agentmem_gateway.inspector.folds import FoldReport
from agentmem_gateway.inspector.labels import label_of, task_of
from agentmem_gateway.inspector.prefix_breaks import PrefixBreak
from agentmem_gateway.reply.record import Record, Result
from agentmem_gateway.wire.reply import total
from agentmem_kv import tracing
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.text import JsonObject, dump_json, encode


@dataclass(frozen=True)
class Findings:
    """What the inspector has worked out about a request."""

    run_id: bytes
    broken: PrefixBreak | None
    fold: FoldReport | None


def make_entry(record: Record, result: Result, findings: Findings) -> pb.LoggedRequest:
    ids = record.span.get_span_context()
    summary: JsonObject = {
        "status": record.status,
        "model": result.model,
        "mode": result.mode,
        "degraded": record.degraded,
        "rounds": [asdict(round_) for round_ in result.rounds],
        "trace_id": trace.format_trace_id(ids.trace_id),
        "traced": tracing.is_exporting() and ids.trace_flags.sampled,
    }
    # The detail is deleted with the originals that it may quote. An error's message may quote them too.
    reply = result.delivery.node if result.delivery else None
    detail: JsonObject = {
        "error": record.error,
        "hidden": write_messages(result.hidden),
        "reply": write_messages([reply.rendering.own])[0] if reply else None,
        "reply_id": reply.id.hex() if reply else "",
    }
    if broken := findings.broken:
        summary["prefix_break"] = broken.summary()
        detail["diagnosis"] = {"text": broken.text, "advice": broken.advice}
    if findings.fold:
        summary["fold"] = asdict(findings.fold)
        detail["left"] = summary["fold"].pop("left")
    answered = [round_ for round_ in result.rounds if not round_.is_refused]
    entry = pb.LoggedRequest(
        tenant=result.tenant,
        id=record.id,
        started_ms=record.started_ms,
        duration_ms=record.duration_ms,
        engine_ms=result.engine_ms + result.held_ms,
        status=record.status,
        key_name=encode(result.key_name),
        run_id=findings.run_id,
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
        prompt_tokens=total(answered, "prompt_tokens"),
        cached_tokens=total(answered, "cached_tokens"),
        extra_rounds=len(answered[1:]),
        extra_prompt_tokens=total(answered[1:], "prompt_tokens"),
        extra_uncached_tokens=total(answered[1:], "uncached_tokens"),
        extra_written_tokens=total(answered[:-1], "completion_tokens"),
        detail_json=dump_json(detail),
        digests=result.digests,
    )
    if result.conversations:
        conversation, head = result.conversations[0], result.conversations[0].head
        entry.head_id = head.copy.id
        entry.conversation_id = conversation.id
        entry.tip_id = conversation.tip_id
        summary["head_added_tokens"] = head.tokens_after + head.per_request_tokens - head.tokens_before
        summary["per_request_tokens"] = head.per_request_tokens
        if conversation.nodes:
            latest = label_of(conversation, len(conversation.nodes) - 1)
            entry.labels = dump_json({"task": task_of(conversation), "latest": latest}).encode()
    entry.summary_json = dump_json(summary)
    return entry
