// The page: signing in, refreshing, and choosing a request.

import { forgetKey, getJson, hasKey, Refused, setKey } from "./api.js";
import { cache } from "./cache.js";
import { charts } from "./charts.js";
import { clock, count, duration, html, percent } from "./dom.js";
import { clearMemories, refreshScopes } from "./memories.js";
import { badges, describe } from "./request.js";

const REFRESH_MS = 3000;
const find = (selector) => document.querySelector(selector);
const chosen = () => location.hash.slice(1);
let listed = "";
let report = null;

function list(requests) {
  const now = JSON.stringify([chosen(), requests.map((each) => each.id)]);
  if (now === listed) return; // Rebuilding it would take the focus away.
  listed = now;
  const row = (each) =>
    html(
      "a",
      { href: `#${each.id}`, "aria-current": each.id === chosen() },
      html("span", {}, clock(each.started_ms)),
      html("b", {}, `${count(each.tokens_before)} → ${count(each.tokens_after)}`),
      html("span", { class: "muted" }, each.conversation),
      html("span", { class: "muted" },
        `${percent(each.cached_tokens / each.prompt_tokens)} cached · ${duration(each.duration_ms)}`),
      html("div", {}, badges(each)),
    );
  const empty = html("p", { class: "muted" }, "None yet. Point an agent at this gateway's /v1.");
  find("#requests").replaceChildren(html("h2", {}, "Recent requests"), ...(requests.length ? requests.map(row) : [empty]));
}

async function show() {
  const id = chosen();
  const view = await getJson(`ui/api/requests/${encodeURIComponent(id)}`).then(describe, (error) =>
    html("p", { class: "muted" }, id ? error.message : "Choose a request."),
  );
  if (id === chosen()) find("#request").replaceChildren(view);
}

async function refresh() {
  const seconds = find("#window").value;
  // A slow engine must not hold up the rest.
  const figures = getJson(`v1/kv?window_s=${seconds}&points=60`).catch(() => null);
  try {
    const overview = await getJson(`ui/api/overview?window_s=${seconds}`);
    const isFirst = find("main").hidden;
    find("main").hidden = false;
    find("#login").hidden = true;
    find("#problem").textContent = "";
    find("#tenant").textContent = `tenant ${overview.tenant}`;
    const startsHere = !chosen() && overview.requests.length;
    if (startsHere) history.replaceState(null, "", `#${overview.requests[0].id}`);
    list(overview.requests);
    if (isFirst || startsHere) show();
    find("#charts").replaceChildren(...charts(overview, report));
    await refreshScopes();
    report = await figures;
    find("#cache").hidden = !report;
    if (report) find("#cache").replaceChildren(...cache(report));
    find("#charts").replaceChildren(...charts(overview, report));
  } catch (error) {
    if (error instanceof Refused) signOut(hasKey() ? "That is not an admin key." : "");
    else find("#problem").textContent = error.message;
  }
  find("#forget").hidden = !hasKey();
}

function signOut(problem) {
  forgetKey();
  clearMemories();
  listed = "";
  for (const id of ["#charts", "#cache", "#requests", "#request", "#tenant", "dialog pre", "dialog h2"]) find(id).replaceChildren();
  find("main").hidden = find("#forget").hidden = true;
  find("#login").hidden = false;
  find("#problem").textContent = problem;
  find("#key").focus();
}

find("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(find("#key").value.trim());
  find("#key").value = "";
  refresh();
});
find("#forget").addEventListener("click", () => {
  history.replaceState(null, "", location.pathname);
  signOut("");
});
find("#window").addEventListener("change", refresh);
addEventListener("hashchange", () => Promise.all([show(), refresh()]));

for (;;) {
  if (!document.hidden && find("#login").hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
