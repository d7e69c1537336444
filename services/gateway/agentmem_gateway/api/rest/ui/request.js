// One request: what the client sent beside what the model saw.

import { dag } from "./dag.js";
import { badge, clock, count, duration, html } from "./dom.js";
import { linked, preview } from "./originals.js";

const OPEN_STEPS = 6;

export function badges(request) {
  const status = request.status === 499 ? "client left" : String(request.status);
  return [
    request.status !== 200 && badge(status, "bad"),
    request.mode === "off" && badge("off"),
    request.rounds.length > 1 && badge(`${request.rounds.length - 1} hidden`, "note"),
    request.prefix_break && badge(request.prefix_break.cause.replaceAll("_", " "), "note"),
    request.degraded.map((part) => badge(`degraded: ${part}`, "bad")),
  ];
}

function message({ role, text, reasoning, calls, original, added }, tokens) {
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
    calls.map((call) => [
      html("pre", { class: "call" }, html("b", {}, call.name), " ", linked(call.arguments)),
      call.expanded && html("div", { class: "muted" }, "The client's copy has the references filled in."),
    ]),
  );
}

const pair = (left, right) => html("div", { class: "pair" }, html("div", {}, left), html("div", {}, right));

function step({ sent, seen, tokens_before, tokens_after, folded, decision }) {
  const last = seen.length - 1;
  const right = seen.map((each, at) => message(each, at === last ? tokens_after : null));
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
  return html(
    "table",
    { class: "rounds" },
    html("tr", {}, columns.map((title) => html("th", {}, title))),
    request.rounds.map((each, at) => html("tr", {}, row(each, at).map((cell) => html("td", {}, cell)))),
  );
}

function diagnosis({ prefix_break: broken, diagnosis: found }) {
  if (!broken) return null;
  return html(
    "div",
    { class: "message added" },
    html("div", { class: "role" }, `The prefix broke at ${broken.place}, which cost ${count(broken.cost_tokens)} tokens`),
    found?.text && html("pre", {}, found.text),
    found && html("div", {}, found.advice),
  );
}

function texts(request) {
  if (!request.steps) return html("p", { class: "muted" }, "This request's text is too old to be kept, or was deleted.");
  if (request.mode === "off") return html("p", { class: "muted" }, "The prompt passed unchanged, and was not stored.");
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

export function describe(request) {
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
    request.error && html("pre", { class: "error" }, request.error),
    diagnosis(request),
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
