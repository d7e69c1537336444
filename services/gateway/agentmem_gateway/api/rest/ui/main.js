// The page: signing in, refreshing, and choosing a request.

import { refreshAccess } from "./access.js";
import { forgetKey, getJson, hasKey, Refused, setKey } from "./api.js";
import { refreshAssets } from "./assets.js";
import { cache } from "./cache.js";
import { charts } from "./charts.js";
import { html } from "./dom.js";
import { chosen, markChosen, refreshList } from "./list.js";
import { refreshScopes } from "./memories.js";
import { describe } from "./request.js";
import { refreshTeam } from "./team.js";

const REFRESH_MS = 3000;
const find = (selector) => document.querySelector(selector);
let report = null;

async function show() {
  const id = chosen();
  markChosen();
  const said = (text) => html("p", { class: "muted" }, text);
  const view = id
    ? await getJson(`ui/api/requests/${encodeURIComponent(id)}`).then(describe, (error) => said(error.message))
    : said("Choose a request.");
  if (id === chosen()) find("#request").replaceChildren(view);
}

async function refresh() {
  const seconds = find("#window").value;
  // A slow engine must not hold up the rest.
  const figures = getJson(`v1/kv?window_s=${seconds}&points=60`).catch(() => null);
  try {
    const overview = await getJson(`ui/api/overview?window_s=${seconds}&limit=1`);
    const requests = await refreshList();
    const isFirst = find("main").hidden;
    find("main").hidden = false;
    find("#login").hidden = true;
    find("#problem").textContent = "";
    find("#tenant").textContent = `tenant ${overview.tenant}`;
    const startsHere = !chosen() && requests.length;
    if (startsHere) history.replaceState(null, "", `#${requests[0].id}`);
    if (isFirst || startsHere) show();
    find("#charts").replaceChildren(...charts(overview, report));
    const { scopes } = await getJson("ui/api/scopes");
    await Promise.all([refreshScopes(scopes), refreshAssets(), refreshTeam(scopes), refreshAccess()]);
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
  // Only a new page is sure to hold nothing of this tenant's.
  if (!find("main").hidden) location.replace(location.pathname);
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
find("#forget").addEventListener("click", () => signOut(""));
find("#window").addEventListener("change", refresh);
addEventListener("hashchange", show);

for (;;) {
  if (!document.hidden && find("#login").hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
