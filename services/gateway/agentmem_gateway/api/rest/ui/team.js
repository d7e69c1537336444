// A scope's board and its feed.

import { getJson, send } from "./api.js";
import { acting, badge, clock, html, offer, reconcile, redraw } from "./dom.js";

const COLUMNS = ["blocked", "ready", "claimed", "waiting", "failed", "done"];
const PAGE = 20;
// After the board has moved, a second click of a double click must not hit another card.
const SETTLE_MS = 700;
const panel = document.querySelector("#team");
const [scopes, stale, board, held, feed] = ["select", ".stale", ".board", ".leases", ".feed"].map((name) => panel.querySelector(name));
// By status: how many pages of a column are shown, if more than one.
let pages = {};
let [asked, onBoard] = [0, ""];

const who = (agent, owner) => [agent, owner && `(${owner})`].filter(Boolean).join(" ");
const ask = (route, more) => getJson(`v1/${route}?${new URLSearchParams({ scope: scopes.value, ...more })}`);
const link = (text, work) => html("button", { class: "link", onclick: acting(async () => (await work()) && load(true)) }, text);

function card({ id, title, description, status, priority, checkpoint, holder, holder_owner, result }) {
  const route = `v1/actions/${id}`;
  const change = (text, to) => link(text, () => confirm(`${text} "${title}"?`) && send("PATCH", route, { status: to }));
  return html("article", { class: "message" },
    html("div", { class: "role" }, title, html("span", {}, priority !== 0 && badge(`priority ${priority}`), checkpoint && badge(checkpoint, "note"))),
    description && html("pre", {}, description),
    html("div", { class: "muted" }, [status !== "ready" && who(holder, holder_owner), result].filter(Boolean).join(": ")),
    status === "waiting" && [link("Approve", () => send("POST", `${route}/complete`, {})), " "],
    ["failed", "claimed"].includes(status) && [change("Reopen", "ready"), " "],
    status !== "done" && change("Cancel", "cancelled"),
  );
}

async function readColumn(status) {
  const column = { status, actions: [], next: 0 };
  for (let page = 0; page < (pages[status] ?? 1) && (!page || column.next); page++) {
    const { actions, next } = await ask("actions", { status, limit: PAGE, before: column.next });
    column.actions.push(...actions);
    column.next = next;
  }
  return column;
}

function fillColumn(element, { status, actions, next }) {
  const [heading, cards, more] = element.children;
  heading.textContent = `${status}: ${actions.length}${next ? "+" : ""}`;
  reconcile(cards, actions, (action) => action.id, card);
  more.hidden = !next;
  return element;
}

const newColumn = (column) =>
  fillColumn(html("div", {}, html("h3"), html("div"), link("Older", () => (pages[column.status] = (pages[column.status] ?? 1) + 1))), column);

function showBoard(columns, isAsked) {
  const [now, isUnderPointer] = [JSON.stringify(columns), board.matches(":hover")];
  stale.hidden = now === onBoard || isAsked || !isUnderPointer;
  if (now === onBoard || !stale.hidden) return;
  onBoard = now;
  reconcile(board, columns.filter(({ actions }) => actions.length), ({ status }) => status, newColumn, fillColumn);
  if (!isUnderPointer) return;
  board.querySelectorAll("article").forEach((each) => {
    each.classList.add("settling");
    setTimeout(() => each.classList.remove("settling"), SETTLE_MS);
  });
}

const lease = ({ name, holder, holder_owner, expires_ms }) =>
  html("p", {}, badge("lease"), `${name}: ${who(holder, holder_owner)}, until ${clock(expires_ms)}`);
const item = ({ kind, time_ms, agent, owner, text }) =>
  html("p", {}, html("span", { class: "muted" }, `${clock(time_ms)} ${who(agent, owner)} `), badge(kind, kind === "failed" ? "bad" : ""), text);

// Under the pointer, the board moves only if the user has asked for that.
async function load(isAsked) {
  const turn = ++asked;
  const [{ items }, { leases }, ...columns] = scopes.value
    ? await Promise.all([ask("feed", { limit: 30 }), ask("leases"), ...COLUMNS.map(readColumn)])
    : [{ items: [] }, { leases: [] }];
  if (turn !== asked) return isAsked && load(true);
  showBoard(columns, isAsked);
  redraw(held, leases, (all) => all.map(lease));
  redraw(feed, items, (all) => (all.length ? all.map(item) : html("p", { class: "muted" }, "Nothing yet.")));
}

export async function refreshTeam(names) {
  offer(scopes, names);
  await load(false);
}

scopes.addEventListener("change", acting(() => {
  pages = {};
  return load(true);
}));
board.addEventListener("pointerleave", acting(() => stale.hidden || load(false)));
