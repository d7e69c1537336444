// The list of requests: filtered, in pages, with each conversation's steps together.

import { getJson, Refused } from "./api.js";
import { clock, count, duration, html, percent } from "./dom.js";
import { badges } from "./request.js";

const PAGE = 50;
const panel = document.querySelector("#requests");
const [form, rows, newer, older] = ["form", ".rows", ".newer", ".older"].map((name) => panel.querySelector(name));
// For each page before the shown one: its last request.
let passed = [];
let shown = [];
let asked = 0;
const closed = new Set();

// The id of the request that the address names.
export const chosen = () => (/^#[0-9a-f]+$/.test(location.hash) ? location.hash.slice(1) : "");

function query() {
  const { from, until, ...texts } = Object.fromEntries(new FormData(form));
  const last = passed.at(-1);
  const wanted = {
    ...texts,
    since_ms: from && Math.max(0, Date.parse(from)),
    until_ms: last?.started_ms ?? (until && Math.max(1, Date.parse(until) + 999)),
    below_id: last?.id,
    limit: PAGE,
  };
  return new URLSearchParams(Object.entries(wanted).filter(([, value]) => value));
}

function row(request) {
  const latest = request.latest ?? `${request.model || "The default model"}, ${request.id.slice(0, 8)}`;
  const cached = `${percent(request.cached_tokens / request.prompt_tokens)} cached`;
  return html(
    "a",
    { href: `#${request.id}`, "data-id": request.id },
    html("div", { class: "label", title: latest }, latest),
    html("span", { class: "muted" }, `${clock(request.started_ms)} · ${duration(request.duration_ms)} · ${cached}`),
    html("b", {}, `${count(request.tokens_before)} → ${count(request.tokens_after)}`),
    html("div", {}, badges(request)),
  );
}

function group(steps) {
  const [{ conversation, run, task, key }] = steps;
  const remember = ({ target }) => closed[target.open ? "delete" : "add"](run);
  const narrow = () => {
    form.elements.conversation.value = conversation;
    form.parentElement.open = true;
    form.requestSubmit();
  };
  const title = task || (conversation ? `Conversation ${conversation.slice(0, 8)}` : "Outside any conversation");
  return html(
    "details",
    { open: !closed.has(run) && "", ontoggle: remember },
    html("summary", { "data-id": `group ${run}` },
      html("b", { class: "label", title }, title),
      html("span", { class: "muted" }, [conversation && key, `${steps.length} here`].filter(Boolean).join(" · ")),
    ),
    steps.map(row),
    conversation && !form.elements.conversation.value &&
      html("button", { class: "link", "data-id": `all ${run}`, onclick: narrow }, "All its steps"),
  );
}

function show(requests) {
  const focused = document.activeElement?.dataset.id;
  const groups = Map.groupBy(requests, (request) => request.run).values();
  const isFiltered = [...new FormData(form).values()].some(Boolean);
  const none = isFiltered ? "No request matches." : "None yet. Point an agent at this gateway's /v1.";
  rows.replaceChildren(...(requests.length ? groups.map(group) : [html("p", { class: "muted" }, none)]));
  [...rows.querySelectorAll("[data-id]")].find((element) => element.dataset.id === focused)?.focus({ preventScroll: true });
  markChosen();
}

export function markChosen() {
  for (const link of rows.querySelectorAll("a")) link.toggleAttribute("aria-current", false);
  [...rows.querySelectorAll("a")].find((link) => link.dataset.id === chosen())?.setAttribute("aria-current", "true");
}

// Returns the requests that are listed.
export async function refreshList() {
  const turn = ++asked;
  try {
    const { requests, more } = await getJson(`ui/api/requests?${query()}`);
    if (turn !== asked) return shown;
    if (!requests.length || JSON.stringify(requests) !== JSON.stringify(shown)) show(requests);
    [shown, newer.disabled, older.disabled] = [requests, !passed.length, !more];
  } catch (error) {
    if (error instanceof Refused) throw error;
    if (turn !== asked) return shown;
    shown = [];
    rows.replaceChildren(html("p", { class: "error" }, error.message));
  }
  return shown;
}

function turnTo(pages) {
  [passed, shown, rows.scrollTop] = [pages, [], 0];
  // A refused key is noticed by the page's next refresh.
  refreshList().catch(() => {});
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  turnTo([]);
});
form.addEventListener("reset", () => setTimeout(() => panel.checkVisibility() && turnTo([])));
newer.addEventListener("click", () => turnTo(passed.slice(0, -1)));
older.addEventListener("click", () => shown.length && turnTo([...passed, shown.at(-1)]));
