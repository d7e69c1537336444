// The tenant's memories: listing, searching, correcting and deleting them.

import { get, getJson } from "./api.js";
import { badge, html, lazy, offer, reconcile, redraw } from "./dom.js";
import { linked } from "./originals.js";

const SHOWN_CHARS = 20_000;
const FOUND = 100;
const panel = document.querySelector("#memories");
const [form, scopes, kinds, query, list, end] = ["form", "select", ".kinds", "input", "div", ".end"].map((tag) => panel.querySelector(tag));
// What was last asked for, which need not be what the form now holds, and the memories that it gave.
let [wanted, shown, asked] = [null, [], 0];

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
      (changed) => own.replaceChildren(...card(changed).childNodes),
      (error) => editor.append(html("p", { class: "error" }, error.message)),
    );
  };
  const editor = html("form", { onsubmit: save },
    field === "value" && `${memory.subject} ${memory.relation}`,
    box,
    html("button", {}, "Save"),
    html("button", { type: "button", onclick: () => own.replaceChildren(...card(memory).childNodes) }, "Cancel"),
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
        shown = shown.filter(({ id }) => id !== memory.id);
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
    { class: "message", "data-id": memory.id },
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
const note = (text) => html("p", { class: "muted" }, text);
// A card that is being corrected stays as it is. Saving it then tells of the other change.
const draw = () => reconcile(list, shown, ({ id }) => id, card, (element) => element.querySelector("form") !== null);

async function listed({ text, pages, ...common }) {
  if (text) return { memories: (await search({ ...common, query: text })).results };
  const found = { memories: [], next: "" };
  for (let page = 0; page < pages && (!page || found.next); page++) {
    const { memories, next } = await getJson(`v1/memories?${new URLSearchParams({ ...common, ...(page && { after: found.next }) })}`);
    found.memories.push(...memories);
    found.next = next;
  }
  return found;
}

async function load() {
  const turn = ++asked;
  try {
    const { memories, next } = wanted.scope ? await listed(wanted) : { memories: [] };
    if (turn !== asked) return;
    shown = memories;
    draw();
    const older = () => (wanted.pages++, load());
    redraw(end, [!shown.length, Boolean(next), Boolean(wanted.text) && shown.length === FOUND], ([isEmpty, hasMore, isCut]) => [
      isEmpty && note("None."),
      hasMore && html("button", { onclick: older }, "Older"),
      isCut && note(`These are the best ${FOUND}. Add words to find others.`),
    ]);
  } catch (error) {
    if (turn !== asked) return;
    list.replaceChildren();
    redraw(end, error.message, (message) => html("p", { class: "error" }, message));
  }
}

function start() {
  wanted = { scope: scopes.value, all_owners: true, history: true, ...(kinds.value && { kind: kinds.value }), text: query.value.trim(), pages: 1 };
  return load();
}

// A search would count as a use of its hits each time, so only those on the screen are looked up.
async function dropDeleted() {
  const isOnScreen = (element) => element.getBoundingClientRect().bottom > 0 && element.getBoundingClientRect().top < innerHeight;
  for (const element of [...list.children].filter(isOnScreen)) {
    await get(`v1/memories/${element.dataset.id}`).catch((error) => error.status === 404 && element.remove());
  }
}

export async function refreshMemories(names) {
  offer(scopes, names);
  await (wanted?.scope !== scopes.value ? start() : wanted.text ? dropDeleted() : load());
}

for (const choice of [scopes, kinds]) choice.addEventListener("change", start);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  start();
});
