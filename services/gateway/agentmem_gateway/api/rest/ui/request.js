// One request: what the client sent beside what the model saw.

import { hiddenCost } from "./charts.js";
import { dag } from "./dag.js";
import { badge, clock, count, duration, html, table } from "./dom.js";
import { linked, preview } from "./originals.js";
import { foldCost, run } from "./run.js";

const OPEN_STEPS = 6;
const UNSTORED = {
  off: "In the mode off, the prompt passes unchanged. It was not stored.",
  canonical: "In the mode canonical, only the tools and the system prompt are put in order. " +
    "No result is shortened and no history is folded, so nothing is saved but cache misses. The prompt was not stored.",
};

export function badges(request) {
  const status = request.status === 499 ? "client left" : String(request.status);
  const cause = request.prefix_break?.cause;
  return [
    request.status !== 200 && badge(status, "bad"),
    request.mode in UNSTORED && badge(request.mode),
    request.extra_rounds && badge(`${request.extra_rounds} hidden`, "note"),
    request.fold && badge("fold", "note"),
    cause && !(request.fold && cause === "fold") && badge(cause.replaceAll("_", " "), "note"),
    request.degraded.map((part) => badge(`degraded: ${part}`, "bad")),
  ];
}

function message({ role, text, reasoning, calls, original, added, per_request }, tokens) {
  const body = html("pre", {}, linked(text));
  if (original) preview(original).then((start) => (body.textContent = start));
  return html(
    "div",
    { class: added ? "message added" : "message" },
    html("div", { class: "role" },
      role,
      added && badge("hidden from the client", "note"),
      original && linked(original),
      tokens != null && html("span", { class: "muted" }, `${count(tokens)} tokens`),
    ),
    reasoning && html("pre", { class: "muted" }, reasoning),
    (text || original) && body,
    per_request && html("div", { class: "per-request" }, badge("for this request only", "note"), html("pre", {}, per_request)),
    calls.map((call) => [
      html("pre", { class: "call" }, html("b", {}, call.name), " ", linked(call.arguments)),
      call.expanded && html("div", { class: "muted" }, "The client's copy has the references filled in."),
    ]),
  );
}

const pair = (left, right) =>
  html("div", { class: "pair sides" }, html("div", { "data-side": "Sent" }, left), html("div", { "data-side": "Seen" }, right));

function step({ sent, seen, tokens_before, tokens_after, folded, decision }) {
  const right = seen.map((each, at) => message(each, at === seen.length - 1 ? tokens_after : null));
  const why = decision && html("div", { class: "muted decision" }, badge(decision.shown, "note"), ` because ${decision.reason}`);
  return pair(message(sent, tokens_before), [folded ? badge("folded", "note") : why, right]);
}

// Its content is built only when it is opened: a long run has thousands of messages.
function collapsed(title, build) {
  const details = html("details", {}, html("summary", {}, title));
  details.addEventListener("toggle", () => build().forEach((each) => details.append(each)), { once: true });
  return details;
}

function rounds(request) {
  const columns = ["Round", "Prompt tokens", "Cached", "Written", "Peak KV blocks", "Time"];
  const row = (each, at) => [
    String(at + 1),
    ...[each.prompt_tokens, each.cached_tokens, each.completion_tokens, each.peak_blocks].map(count),
    duration(each.duration_ms),
  ];
  return table(columns, request.rounds.map(row));
}

function saving({ status, rounds, tokens_before: before, tokens_after: after, head_added_tokens: head }) {
  if (status !== 200 || before == null) return null;
  const prompts = rounds.filter((round) => !round.is_refused).length;
  const got = prompts > 1 ? `the model's ${prompts} prompts had` : "the model's prompt had";
  const sizes = `The client sent ${count(before)} tokens, and ${got} ${count(after)}`;
  if (after <= before) return `${sizes}: ${count(before - after)} saved.`;
  const inHead = Math.max(0, Math.min(head ?? after - before, after - before));
  const parts = [
    inHead && `${count(inHead)} in the tools and the system prompt, for the recall tool and any pinned memories`,
    after - before > inHead && `${count(after - before - inHead)} of evidence, memories and hidden rounds`,
  ];
  return `${sizes}. The gateway added more than it left out: ${parts.filter(Boolean).join("; ")}.`;
}

function foldReport(request) {
  const { fold, left } = request;
  if (!fold) return null;
  const cost = fold.is_measured
    ? `The engine then had to compute ${count(fold.cost_tokens)} tokens, this step's new messages included.`
    : `About ${count(fold.cost_tokens)} tokens follow its first change. The engine did not say what it had cached.`;
  const fate = ({ tokens_left: tokens }) => (tokens ? `${count(tokens)} tokens` : "in a segment");
  return html(
    "div",
    { class: "message added fold" },
    html("div", { class: "role" }, `A fold took ${count(fold.removed_tokens)} tokens out of the prompt`),
    html("div", {},
      `From messages[${fold.first_message}] on, it stored ${count(fold.stored)} messages in a segment and shortened ${count(fold.shortened)}. `,
      foldCost(request) == null ? "The prefix had broken anyway." : [cost, " ", request.diagnosis?.advice],
    ),
    left && collapsed(left.length < fold.stored + fold.shortened ? "The largest that left" : "What left", () => [
      table(["Message", "Index", "Tokens", "Now"], left.map((each) => [each.label, String(each.message), count(each.tokens), fate(each)])),
    ]),
  );
}

function diagnosis(request) {
  const { prefix_break: broken, diagnosis: found } = request;
  if (!broken || (request.fold && foldCost(request) != null)) return null;
  return html(
    "div",
    { class: "message added diagnosis" },
    html("div", { class: "role" }, `The prefix broke at ${broken.place}, which cost ${count(broken.cost_tokens)} tokens`),
    found?.text && html("pre", {}, found.text),
    found && html("div", {}, found.advice),
  );
}

function texts(request) {
  if (request.mode in UNSTORED) return html("p", { class: "muted" }, UNSTORED[request.mode]);
  if (!request.steps) return html("p", { class: "muted" }, "This request's text is too old to be kept, or was deleted.");
  if (!request.head.sent) return null;
  const [earlier, latest] = [request.steps.slice(0, -OPEN_STEPS), request.steps.slice(-OPEN_STEPS)];
  const side = (messages) => messages.map((each) => message(each));
  return [
    pair(html("h3", {}, "The client sent"), html("h3", {}, "The model saw")),
    request.head.seen.length &&
      collapsed("Tools and system prompt", () => [pair(side(request.head.sent), side(request.head.seen))]),
    request.steps_missing && html("p", { class: "muted" }, "Some earlier messages are not in the store."),
    earlier.length && collapsed(`${count(earlier.length)} earlier messages`, () => earlier.map(step)),
    latest.map(step),
    request.hidden.length && [
      pair(null, html("h3", {}, "Hidden recall rounds")),
      pair(null, request.hidden.map((each) => message({ ...each, added: true }))),
    ],
    request.reply && [pair(null, html("h3", {}, "The reply")), pair(null, message(request.reply))],
  ];
}

export async function describe(request) {
  const trace = request.trace_url
    ? html("a", { href: request.trace_url, target: "_blank", rel: "noreferrer" }, "Open its trace")
    : html("span", { class: "muted" }, `Trace ${request.trace_id}, not exported`);
  return html(
    "article",
    {},
    html("div", { class: "title" },
      html("h2", {}, `${clock(request.started_ms)} · ${request.model || "the default model"}`),
      badges(request),
      trace,
    ),
    html("div", { class: "muted" }, [`Request ${request.id}`, request.key && `from ${request.key}`].filter(Boolean).join(" ")),
    request.error && html("pre", { class: "error" }, request.error),
    html("p", { class: "saving" }, [saving(request), hiddenCost((name) => request[name])].filter(Boolean).join(" ")),
    diagnosis(request),
    foldReport(request),
    await run(request).catch((error) => html("p", { class: "error" }, error.message)),
    html("div", { class: "pair" },
      html("div", {}, request.rounds.length && [html("h3", {}, "Engine calls"), rounds(request)]),
      html("div", {}, request.nodes?.length && [
        html("h3", {}, "Conversation"),
        dag(request.nodes),
        html("div", { class: "muted" }, "User, Assistant, Tool. Filled: changed by the gateway. Grey: other requests."),
      ]),
    ),
    texts(request),
  );
}
