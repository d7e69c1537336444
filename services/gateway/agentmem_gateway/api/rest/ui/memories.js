// The tenant's memories: listing, searching and deleting them.

import { get, getJson } from "./api.js";
import { badge, html } from "./dom.js";
import { linked } from "./originals.js";

const SHOWN_CHARS = 20_000;
const FOUND = 100;
const panel = document.querySelector("#memories");
const [form, scopes, query, list] = ["form", "select", "input", "div"].map((tag) => panel.querySelector(tag));
let asked = 0;

function origin({ source, owner, session }) {
  const how = source.node ? `captured at node ${source.node.slice(0, 8)}` : source.request_id ? "saved" : "imported";
  return [
    [how, owner && `by ${owner}`, session && `in session ${session}`].filter(Boolean).join(" "),
    source.node && source.request_id && [" · ", html("a", { href: `#${source.request_id}`, onclick: () => scrollTo(0, 0) }, "request")],
    source.reference && [" · ", ...linked(source.reference)],
  ];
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
    badge(memory.kind),
    memory.key && badge(`key ${memory.key}`),
    memory.tags.map((each) => badge(each)),
    memory.visibility === "private" && badge("private", "note"),
    memory.pinned_for.length > 0 && badge("pinned", "note"),
    memory.superseded_by && badge("superseded", "bad"),
  ];
  return html(
    "article",
    { class: "message" },
    html("div", { class: "role" },
      new Date(memory.time).toLocaleString("en-GB"),
      html("span", {}, marks),
      html("span", { class: "muted" }, origin(memory)),
      html("button", { class: "link", onclick: remove }, "Delete")),
    html("pre", {}, memory.text.slice(0, SHOWN_CHARS)),
  );
}

const fail = (error) => list.replaceChildren(html("p", { class: "error" }, error.message));

async function load(after) {
  const [turn, common] = [++asked, { scope: scopes.value, all_owners: true, history: true }];
  try {
    const page = query.value.trim()
      ? await getJson("v1/memories/search", { method: "POST", body: JSON.stringify({ ...common, query: query.value, limit: FOUND, per_session: FOUND }) })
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

export async function refreshScopes() {
  const names = (await getJson("ui/api/scopes")).scopes;
  const known = new Set([...scopes.options].map((each) => each.value));
  scopes.append(...names.filter((each) => !known.has(each)).map((each) => html("option", { value: each }, each)));
  panel.hidden = !scopes.length;
  if (!known.size && names.length) await load();
}

export function clearMemories() {
  asked += 1;
  query.value = "";
  for (const each of [scopes, list]) each.replaceChildren();
}

scopes.addEventListener("change", () => load());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  load();
});
