// The tenant's memories: listing, searching, correcting and deleting them.

import { get, getJson } from "./api.js";
import { badge, html, lazy } from "./dom.js";
import { linked } from "./originals.js";

const SHOWN_CHARS = 20_000;
const FOUND = 100;
const panel = document.querySelector("#memories");
const [form, scopes, kinds, query, list] = ["form", "select", ".kinds", "input", "div"].map((tag) => panel.querySelector(tag));
let asked = 0;

const dated = (time) => new Date(time).toLocaleString("en-GB");

function origin({ source, owner, session, derived_from }) {
  const written = derived_from ? "derived" : source.request_id ? "saved" : "imported";
  const how = source.node ? `captured at node ${source.node.slice(0, 8)}` : written;
  return [
    [how, owner && `by ${owner}`, session && `in session ${session}`].filter(Boolean).join(" "),
    source.node && source.request_id && [" · ", html("a", { href: `#${source.request_id}`, onclick: () => scrollTo(0, 0) }, "request")],
    source.reference && [" · ", ...linked(source.reference)],
  ];
}

const gone = () => html("p", { class: "muted" }, "One is no longer stored.");
const byIds = (ids) => () => Promise.all(ids.slice(0, FOUND).map((id) => getJson(`v1/memories/${id}`).then(card, gone)));

// Follows `superseded_by` back from the memory, through what a search for its subject or key finds.
async function history(memory) {
  const query = memory.key ?? `${memory.subject} ${memory.relation}`;
  const { results } = await search({ scope: memory.scope, query, all_owners: true, history: true, streams: ["lexical"] });
  const chain = [memory];
  for (const later of chain) chain.push(...results.filter((hit) => hit.superseded_by === later.id && !chain.includes(hit)));
  return chain.length > 1 ? chain.slice(1).map(card) : [html("p", { class: "muted" }, "Nothing came before it.")];
}

function correct(memory, own) {
  const field = memory.relation ? "value" : "text";
  const box = html("textarea", { "aria-label": `The right ${field}`, required: "" }, memory[field]);
  const save = async (event) => {
    event.preventDefault();
    const body = JSON.stringify({ [field]: box.value, version: memory.version });
    await getJson(`v1/memories/${memory.id}`, { method: "PATCH", body }).then(
      (changed) => own.replaceWith(card(changed)),
      (error) => editor.append(html("p", { class: "error" }, error.message)),
    );
  };
  const editor = html("form", { onsubmit: save },
    field === "value" && `${memory.subject} ${memory.relation}`,
    box,
    html("button", {}, "Save"),
    html("button", { type: "button", onclick: () => own.replaceWith(card(memory)) }, "Cancel"),
  );
  own.querySelector("pre")?.replaceWith(editor);
  box.focus();
}

function card(memory) {
  const remove = async ({ target }) => {
    if (!confirm("Delete this memory for good?")) return;
    const own = target.closest("article");
    await get(`v1/memories/${memory.id}`, { method: "DELETE" }).then(
      () => {
        (own.nextElementSibling ?? own.previousElementSibling)?.querySelector("button")?.focus({ preventScroll: true });
        own.remove();
      },
      (error) => own.append(html("p", { class: "error" }, error.message)),
    );
  };
  const marks = [
    badge(memory.form ?? memory.kind),
    memory.key && badge(`key ${memory.key}`),
    memory.tags.map((each) => badge(each)),
    memory.visibility === "private" && badge("private", "note"),
    memory.pinned_for.length > 0 && badge("pinned", "note"),
    memory.superseded_by && badge("superseded", "bad"),
    memory.outdated_by && !memory.superseded_by && badge("outdated", "bad"),
    memory.conflicts_with && badge("in conflict", "bad"),
    memory.confidence != null && badge(`confidence ${memory.confidence}`),
    memory.trigger && badge("reminder", "note"),
    memory.expires_at && badge(`expires ${dated(memory.expires_at)}`),
  ];
  return html(
    "article",
    { class: "message" },
    html("div", { class: "role" },
      [dated(memory.time), memory.valid_to && dated(memory.valid_to)].filter(Boolean).join(" until "),
      html("span", {}, marks),
      html("span", { class: "muted" }, origin(memory)),
      html("button", { class: "link", onclick: ({ target }) => correct(memory, target.closest("article")) }, "Correct"),
      html("button", { class: "link", onclick: remove }, "Delete")),
    html("pre", {}, memory.text.slice(0, SHOWN_CHARS)),
    memory.quote && html("q", { class: "muted" }, memory.quote),
    memory.trigger && html("div", { class: "muted" }, `Before a call of ${memory.trigger.tool ?? "any tool"} `, memory.trigger.pattern),
    memory.derived_from && lazy("Sources", byIds(memory.derived_from)),
    memory.conflicts_with && lazy("Conflicts with", byIds(memory.conflicts_with)),
    (memory.superseded_by || memory.outdated_by) &&
      lazy("Replaced by", byIds(memory.superseded_by ? [memory.superseded_by] : memory.outdated_by)),
    (memory.key || memory.relation) && lazy("History", () => history(memory)),
  );
}

const search = (wanted) =>
  getJson("v1/memories/search", { method: "POST", body: JSON.stringify({ ...wanted, limit: FOUND, per_session: FOUND }) });
const fail = (error) => list.replaceChildren(html("p", { class: "error" }, error.message));

async function load(after) {
  const [turn, common] = [++asked, { scope: scopes.value, all_owners: true, history: true, ...(kinds.value && { kind: kinds.value }) }];
  try {
    const page = query.value.trim()
      ? await search({ ...common, query: query.value })
      : await getJson(`v1/memories?${new URLSearchParams({ ...common, ...(after && { after }) })}`);
    if (turn !== asked) return;
    const cards = (page.results ?? page.memories).map(card);
    if (after) list.lastChild.remove();
    else list.replaceChildren(cards.length ? "" : html("p", { class: "muted" }, "None."));
    list.append(...cards, page.next ? html("button", { onclick: () => load(page.next) }, "Older") : "");
    if (page.results?.length === FOUND) list.append(html("p", { class: "muted" }, `These are the best ${FOUND}. Add words to find others.`));
  } catch (error) {
    fail(error);
  }
}

export async function refreshScopes(names) {
  const known = new Set([...scopes.options].map((each) => each.value));
  scopes.append(...names.filter((each) => !known.has(each)).map((each) => html("option", { value: each }, each)));
  panel.hidden = !scopes.length;
  if (!known.size && names.length) await load();
}

for (const choice of [scopes, kinds]) choice.addEventListener("change", () => load());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  load();
});
