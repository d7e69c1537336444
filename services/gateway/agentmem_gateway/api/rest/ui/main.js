// The page: signing in, its tabs, and refreshing the one that is shown.

import { refreshAccess } from "./access.js";
import { forgetKey, getJson, hasKey, Refused, setKey } from "./api.js";
import { refreshAssets } from "./assets.js";
import { cache } from "./cache.js";
import { charts } from "./charts.js";
import { html, redraw } from "./dom.js";
import { chosen, markChosen, refreshList } from "./list.js";
import { refreshMemories } from "./memories.js";
import { describe } from "./request.js";
import { refreshTeam } from "./team.js";

const REFRESH_MS = 3000;
const find = (selector) => document.querySelector(selector);
const said = (text) => html("p", { class: "muted" }, text);
const readMonitor = () => getJson(`v1/kv?window_s=${find("#window").value}&points=60`).catch(() => null);
const scopes = async () => (await getJson("ui/api/scopes")).scopes;
// Undefined until the monitor has been asked, and null if it has not answered.
let report;
// The shown request as the list has it. That changes when its text is deleted.
let shown = null;

async function showRequest() {
  const id = chosen();
  markChosen();
  const listed = JSON.stringify([id, id && (await getJson(`ui/api/requests?id=${id.slice(0, 24)}&limit=1`)).requests]);
  if (id !== chosen() || shown === (shown = listed)) return;
  const view = id ? await getJson(`ui/api/requests/${id}`).then(describe, (error) => said(error.message)) : said("Choose a request.");
  if (shown !== listed) return;
  find("#original").close();
  find("#request").replaceChildren(view);
}

async function refreshRequests(overview) {
  const draw = () => find("#charts").replaceChildren(...charts(overview, report));
  // A slow engine must not hold up the rest.
  const figures = readMonitor();
  const requests = await refreshList();
  if (tab() === "requests" && !chosen() && requests.length) history.replaceState(null, "", `#${requests[0].id}`);
  draw();
  await showRequest();
  report = await figures;
  draw();
}

async function refreshCache() {
  redraw(find("#cache"), await readMonitor(), (read) => (read ? cache(read) : said("The monitor is not answering.")));
}

const TABS = new Map(Object.entries({
  requests: refreshRequests,
  cache: refreshCache,
  people: refreshAccess,
  memories: async () => refreshMemories(await scopes()),
  teamwork: async () => refreshTeam(await scopes()),
  assets: refreshAssets,
}));
const tab = () => (TABS.has(location.hash.slice(1)) ? location.hash.slice(1) : "requests");

function showTab() {
  for (const section of document.querySelectorAll("[data-tab]")) section.hidden = section.dataset.tab !== tab();
  for (const link of find("#tabs").children) link.ariaCurrent = link.hash === `#${tab()}` ? "page" : null;
}

async function refresh() {
  showTab();
  try {
    const overview = await getJson(`ui/api/overview?window_s=${find("#window").value}&limit=1`);
    find("main").hidden = find("#tabs").hidden = false;
    find("#login").hidden = true;
    find("#tenant").textContent = `tenant ${overview.tenant}`;
    await TABS.get(tab())(overview);
    find("#problem").textContent = "";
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
  find("main").hidden = find("#tabs").hidden = find("#forget").hidden = true;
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
addEventListener("hashchange", () => find("#login").hidden && refresh());

for (;;) {
  if (!document.hidden && find("#login").hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
