// A scope's board and its feed.

import { getJson, send } from "./api.js";
import { acting, badge, clock, html } from "./dom.js";

const COLUMNS = ["blocked", "ready", "claimed", "waiting", "failed", "done"];
const SHOWN = 20;
const panel = document.querySelector("#team");
const [scopes, board, held, feed] = ["select", ".board", ".leases", ".feed"].map((name) => panel.querySelector(name));
let shown = "";

const who = (agent, owner) => [agent, owner && `(${owner})`].filter(Boolean).join(" ");
const link = (text, method, path, body) =>
  html("button", { class: "link", onclick: acting(() => send(method, path, body).then(load)) }, text);

function card({ id, title, status, priority, checkpoint, holder, holder_owner, result }) {
  const route = `v1/actions/${id}`;
  return html("article", { class: "message" },
    html("div", { class: "role" }, title, html("span", {}, priority !== 0 && badge(`priority ${priority}`), checkpoint && badge(checkpoint, "note"))),
    html("div", { class: "muted" }, [status !== "ready" && who(holder, holder_owner), result].filter(Boolean).join(": ")),
    status === "waiting" && [link("Approve", "POST", `${route}/complete`, {}), " "],
    ["failed", "claimed"].includes(status) && [link("Reopen", "PATCH", route, { status: "ready" }), " "],
    status !== "done" && link("Cancel", "PATCH", route, { status: "cancelled" }),
  );
}

const item = ({ kind, time_ms, agent, owner, text }) =>
  html("p", {}, html("span", { class: "muted" }, `${clock(time_ms)} ${who(agent, owner)} `), badge(kind, kind === "failed" ? "bad" : ""), text);

async function load() {
  const scope = scopes.value;
  const ask = (route, more) => getJson(`v1/${route}?${new URLSearchParams({ scope, ...more })}`);
  const answers = await Promise.all([ask("feed", { limit: 30 }), ask("leases"), ...COLUMNS.map((status) => ask("actions", { status, limit: SHOWN }))]);
  if (scope !== scopes.value || shown === (shown = JSON.stringify(answers))) return;
  const [{ items }, { leases }, ...pages] = answers;
  board.replaceChildren(...pages.map(({ actions, next }, at) =>
    actions.length ? html("div", {}, html("h3", {}, `${COLUMNS[at]}: ${actions.length}${next ? "+" : ""}`), actions.map(card)) : ""));
  held.replaceChildren(...leases.slice(0, SHOWN).map(({ name, holder, holder_owner, expires_ms }) =>
    html("p", {}, badge("lease"), `${name}: ${who(holder, holder_owner)}, until ${clock(expires_ms)}`)));
  feed.replaceChildren(...(items.length ? items.map(item) : [html("p", { class: "muted" }, "Nothing yet.")]));
}

export async function refreshTeam(names) {
  const known = new Set([...scopes.options].map((each) => each.value));
  scopes.append(...names.filter((each) => !known.has(each)).map((each) => html("option", { value: each }, each)));
  panel.hidden = !scopes.length;
  if (scopes.length) await load();
}

scopes.addEventListener("change", acting(load));
