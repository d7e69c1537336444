"""How the inspector joins requests: it examines and logs each one after it has ended."""

from dataclasses import replace

from prometheus_client import Counter

from agentmem_gateway.inspector.entries import Findings
from agentmem_gateway.inspector.folds import FoldReport, measured, paying_rounds, report_fold
from agentmem_gateway.inspector.prefix_breaks import PrefixBreak, PrefixDoctor
from agentmem_gateway.inspector.request_log import RequestLog
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.record import Record, Result
from agentmem_kv import metrics, tracing
from agentmem_kv.lru import Lru

_BREAKS = Counter(
    "prefix_breaks", "Prompts that did not extend the last one", ["cause"], **metrics.of("gateway")
)
_BREAK_TOKENS = Counter(
    "prefix_break_tokens", "Cached tokens that those breaks cost", ["cause"], **metrics.of("gateway")
)
# The setting with which an operator can remove each cause.
_SETTINGS = {
    **dict.fromkeys(("timestamp", "nonce", "system_prompt_edited"), "band_patterns"),
    "fold": "context_budget",
    "cache_pressure": "max_hold_s",
}
_UNPAID_FOLDS = 1000
_PRESSURE_ADVICE = (
    "This request got no seat in the engine's cache in time, so it was folded to a budget of"
    " {:,} tokens. Give the engine a larger cache or fewer agents, or raise max_hold_s."
)


class InspectorExtension(Extension):
    def __init__(self, doctor: PrefixDoctor, log: RequestLog) -> None:
        self._doctor, self._log = doctor, log
        self._unpaid: Lru[tuple[str, bytes], FoldReport] = Lru(_UNPAID_FOLDS)

    def on_finished(self, record: Record) -> None:
        if not record.result:
            return
        # The doctor must see every prompt, because it compares the next request with the last of them.
        result = record.result
        examined = [self._doctor.examine(conversation) for conversation in result.conversations]
        run_id, broken = examined[0] if examined else (b"", None)
        fold = self._paid_fold(record, result, run_id)
        if broken:
            broken = _at_most_measured(broken, result)
        elif fold:
            broken = _break_by(fold, result.lowered_budget)
        if broken:
            _report(record, broken)
        self._log.add(record, result, Findings(run_id, broken, fold))

    def _paid_fold(self, record: Record, result: Result, run_id: bytes) -> FoldReport | None:
        """A fold whose prompt no answered round has had yet is reported with the run's next request."""
        key, fold, folded_rounds = (result.tenant, run_id), report_fold(result), result.folded_rounds
        if not fold:
            fold, folded_rounds = self._unpaid.get(key), [0]
        if fold and record.status == 200 and (rounds := paying_rounds(result, folded_rounds)):
            self._unpaid.discard(key)
            return measured(fold, rounds)
        if fold:
            self._unpaid.put(key, fold)
        return None

    async def before_erasure(self, tenant: str) -> None:
        self._unpaid.discard_where(lambda key, _: key[0] == tenant)
        await self._log.flush_or_drop(tenant)

    def forget_tenant(self, tenant: str) -> None:
        self._unpaid.discard_where(lambda key, _: key[0] == tenant)
        self._doctor.forget_tenant(tenant)
        self._log.forget_per_request_text(tenant)

    async def close(self) -> None:
        await self._log.close()


def _at_most_measured(broken: PrefixBreak, result: Result) -> PrefixBreak:
    """A break cannot have cost more than the engine computed."""
    computed = next((round_.uncached_tokens for round_ in result.rounds if not round_.is_refused), None)
    return broken if computed is None else replace(broken, cost_tokens=min(broken.cost_tokens, computed))


def _break_by(fold: FoldReport, lowered_budget: int | None) -> PrefixBreak:
    cause, advice = "fold", "A larger context_budget folds less often."
    if lowered_budget:
        cause, advice = "cache_pressure", _PRESSURE_ADVICE.format(lowered_budget)
    return PrefixBreak(cause, f"messages[{fold.first_message}]", fold.cost_tokens, "", advice)


def _report(record: Record, broken: PrefixBreak) -> None:
    _BREAKS.labels(broken.cause).inc()
    _BREAK_TOKENS.labels(broken.cause).inc(broken.cost_tokens)
    facts = broken.summary() | {"setting": _SETTINGS.get(broken.cause)}
    tracing.annotate(record.span, {f"agentmem.prefix_break.{name}": value for name, value in facts.items()})
