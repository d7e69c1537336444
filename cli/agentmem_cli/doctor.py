"""`agentmem-kv doctor`: is the engine set up as the gateway needs, and what breaks clients' prefixes?"""

import os
import re
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from agentmem_cli import parsers
from agentmem_cli.finding import Finding, Verdict
from agentmem_cli.made_requests import tool
from agentmem_cli.pressure import describe_pressure
from agentmem_cli.remote import Remote
from agentmem_hooks import spool
from agentmem_kv import windows
from agentmem_kv.errors import AgentMemError, Forbidden
from agentmem_kv.http_client import Client
from agentmem_kv.protobuf_json import plain
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, printable, shorten
from agentmem_kv_monitor.monitor import Monitor

_STYLES = {"ok": "green", "note": "yellow", "fail": "bold red"}
_TIMEOUT_S = 300
# Enough to fill a block of any usual size.
_PROBE_WORDS = 300
_EVENTS_FLAG = (
    """--kv-events-config '{"enable_kv_cache_events":true,"publisher":"zmq","""
    """"endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5607"}'"""
)
_CACHE_ADVICE = (
    "For more room, start vLLM with --kv-cache-dtype fp8 or --kv-offloading-size, or add an engine."
)


def run_doctor(settings: Settings, remote: Remote, model: str | None, *, mend: bool = False) -> bool:
    """Whether all is well."""
    console, well = Console(highlight=False, soft_wrap=True), True
    # The cache comes first, because the requests that try the engine would count as its use.
    cache = list(_cache(remote))
    for examine in (
        *(_engine(settings, url, remote, model) for url in settings.upstreams.values()),
        cache,
        _prefixes(remote),
        _passed_through(remote),
        _stuck(remote, mend),
    ):
        for each in examine:
            well &= each.verdict != "fail"
            console.print(
                Text.assemble(
                    (f"{each.verdict:5}", _STYLES[each.verdict]), f"{each.subject}: ", printable(each.text)
                )
            )
    return well


def _check(subject: str, passed: object, found: str, advice: str, failing: Verdict = "fail") -> Finding:
    return Finding("ok", subject, found) if passed else Finding(failing, subject, advice)


def _engine(settings: Settings, url: str, remote: Remote, model: str | None) -> Iterator[Finding]:
    key = {"authorization": f"Bearer {settings.upstream_api_key}"} if settings.upstream_api_key else {}
    with closing(Client(url, key, _TIMEOUT_S)) as engine:
        try:
            listed = engine.call("/v1/models")["data"]
            model = model or listed[0]["id"]
            entry = next((each for each in listed if each["id"] == model), {"id": model})
            # Two short requests, whose text no cache has seen.
            text = f"{secrets.token_hex(8)} {'word ' * _PROBE_WORDS}"
            request = {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 1}
            _, usage = (engine.call("/v1/chat/completions", request).get("usage") or {} for _ in range(2))
            yield Finding("ok", "Engine", f"{model} answers at {url}")
            # An engine may know the window only once it has loaded the model.
            details = engine.request("GET", path) if (path := windows.details_path(entry)) else None
            is_json = details and details.status == 200 and details.content.startswith(b"{")
            window = windows.read_window(entry, details.json() if details and is_json else None)
            salted = engine.request(
                "POST", "/v1/chat/completions", request | {"cache_salt": secrets.token_hex(8)}
            )
            apart = (salted.json().get("usage") or {}) if salted.status == 200 else usage
            with_tools = engine.request(
                "POST",
                "/v1/chat/completions",
                request | {"tools": [tool("probe", {"text": ""})], "tool_choice": "auto"},
            )
            counted = (with_tools.json().get("usage") or {}) if with_tools.status == 200 else {}
            parsing = []
            if with_tools.status == 200:
                reply = engine.call("/v1/chat/completions", parsers.probe(model))
                parsing = list(parsers.examine(reply["choices"][0]))
        except (AgentMemError, ValueError, LookupError, TypeError) as error:
            reason = (
                error.message
                if isinstance(error, AgentMemError)
                else f"Its answer is not OpenAI's ({error!r})"
            )
            yield Finding("fail", "Engine", f"{reason}. Check --upstream and upstream_api_key")
            return
    size = window or settings.context_budget
    yield _check("Context", size, f"{size or 0:,} tokens", windows.UNKNOWN, "note")
    if with_tools.status != 200:
        yield Finding(
            "fail",
            "Tool calling",
            "refused. Start vLLM with --enable-auto-tool-choice and a --tool-call-parser",
        )
    else:
        shown = not usage or counted.get("prompt_tokens") != usage.get("prompt_tokens")
        yield _check(
            "Tool calling", shown, "on", "the chat template leaves tools out. Give vLLM a --chat-template"
        )
    yield from parsing
    states = _states(settings, remote)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    said = [each["prefix_caching"] for each in states if "prefix_caching" in each]
    advice = "not seen to work. Start vLLM with --enable-prefix-caching"
    yield _check(
        "Prefix caching",
        cached or (said and all(said)),
        "on",
        advice,
        "note" if cached is None and not said else "fail",
    )
    advice = "not reported. Start vLLM with --enable-prompt-tokens-details"
    yield _check(
        "Cached-token details", cached is not None, f"{cached} tokens of a repeated prompt", advice, "note"
    )
    if cached:
        is_shared = (apart.get("prompt_tokens_details") or {}).get("cached_tokens")
        advice = "ignored, so tenants share the prefix cache, and one can time what another has sent"
        several = len({key.tenant for key in settings.api_keys}) > 1
        yield _check(
            "Cache salt", not is_shared, "keeps tenants apart", advice, "fail" if several else "note"
        )
    advice = f"not heard. Start vLLM with {_EVENTS_FLAG}, or set --kv-events"
    yield _check("KV events", all("events" in each["sources"] for each in states), "heard", advice, "note")
    advice = "not there, so peaks are sampled. Start vLLM with --scheduler-cls agentmem_block_trace.Scheduler"
    yield _check(
        "Block trace",
        all("block_trace" in each["sources"] for each in states),
        "peaks are exact",
        advice,
        "note",
    )


def _states(settings: Settings, remote: Remote) -> list[JsonObject]:
    """As a running gateway's monitor has them, or else one that lives for a moment."""
    with suppress(AgentMemError):
        return [each["state"] for each in remote.get("/v1/kv")["engines"]]
    with closing(Monitor(settings)) as monitor:
        for _ in range(2):  # Its sockets take a moment to connect.
            time.sleep(0.3)
            monitor.read_now()
        return [plain(each.state) for each in monitor.state().engines]


def _cache(remote: Remote) -> Iterator[Finding]:
    with suppress(AgentMemError):
        report = remote.get("/v1/kv")
        figures = report.get("pressure", {})
        if "room_tokens" in figures or figures.get("evicted_prefill_tokens"):
            lines = [f"{label}: {text}" for label, text in describe_pressure(report).items() if text]
            if is_short := figures["under_pressure"] or figures.get("evicted_prefill_tokens"):
                lines.append(_CACHE_ADVICE)
            title = f"{'too small at times' if is_short else 'has had room'} in the last five minutes"
            yield Finding("note" if is_short else "ok", "KV cache", "\n       ".join([title, *lines]))


def _prefixes(remote: Remote) -> Iterator[Finding]:
    try:
        requests = remote.get("/ui/api/overview")["requests"]
        latest: dict[tuple[str, str], JsonObject] = {}
        costs, counts = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for each in requests:
            if broken := each.get("prefix_break"):
                kind = broken["cause"], broken["place"] if "line" in broken["place"] else ""
                latest.setdefault(kind, each)
                costs[kind] += broken["cost_tokens"]
                counts[kind] += 1
        for kind, cost in costs.most_common(10):
            found = remote.get(f"/ui/api/requests/{latest[kind]['id']}").get("diagnosis", {})
            text = (
                f"{kind[0].replace('_', ' ')} at {latest[kind]['prefix_break']['place']},"
                f" in {counts[kind]} of the last {len(requests)} requests, cost {cost:,} tokens"
            )
            lines = [text, *filter(None, (shorten(found.get("text", ""), 200), found.get("advice")))]
            yield Finding("note", "Prefix", "\n       ".join(lines))
        if not costs:
            yield Finding(
                "ok", "Prefix", f"none of the last {len(requests)} requests broke its conversation's"
            )
    except AgentMemError as error:
        yield Finding("fail" if isinstance(error, Forbidden) else "note", "Prefix", f"not examined. {error}")


def _passed_through(remote: Remote) -> Iterator[Finding]:
    with suppress(AgentMemError), closing(Client(remote.url, remote.headers, _TIMEOUT_S)) as gateway:
        metrics = gateway.request("GET", "/metrics").content.decode(errors="replace")
        for member, count in re.findall(r'passed_through_total\{member="(\w+)"\} (\S+)', metrics):
            text = f"{float(count):.0f} used {member}, so they got no views, folds or memory"
            yield Finding("note", "Requests passed through", text)


def _stuck(remote: Remote, mend: bool) -> Iterator[Finding]:
    """It says nothing where all is well."""
    key = remote.headers.get("authorization", "").removeprefix("Bearer ")
    folders = {
        spool.Spool(remote.origin, one).folder for one in ("", key, os.environ.get("AGENTMEM_KEY", ""))
    }
    waiting = Counter(str(path.parents[1]) in folders for path in Path(spool.home()).glob("*/events/*.json"))
    if waiting[True]:
        text = f"{waiting[True]:,} events wait in {spool.home()}. The next hook that gets through sends them"
        yield Finding("note", "Hooks", text)
    if waiting[False]:
        text = f"{waiting[False]:,} events in {spool.home()} are for another gateway or key"
        yield Finding(
            "note",
            "Hooks",
            f"{text}. Only a hook with those sends them. They go after {spool.KEPT_DAYS} days",
        )
    try:
        problems = remote.call("POST", "/v1/checkup", {"mend": mend}, _TIMEOUT_S)["problems"]
    except AgentMemError as error:
        yield from [Finding("fail", "Store", f"not mended. {error}")] * mend
        return
    for found in problems:
        remedy = f"Mended: {found['remedy']}" if mend else f"With --mend, this will {found['remedy']}"
        yield Finding(
            "ok" if mend else "note", f"Scope {printable(found['scope'])}", f"{found['problem']}. {remedy}"
        )
