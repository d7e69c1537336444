// The tenant's people: their keys, and what each has used.

import { get, getJson, hasKey, send, setKey } from "./api.js";
import { acting, clock, count, duration, html, redraw, table } from "./dom.js";
import { report } from "./report.js";

const panel = document.querySelector("#access");
const [span, usage, adding, made, keys] = [".span", ".usage", ".add", ".made", ".keys"].map((name) => panel.querySelector(name));

const query = () => new URLSearchParams({ since: span.elements.since.value });
const changing = (work) => acting(async (event) => {
  await work(event);
  await refreshAccess();
});

const usageRow = (row) =>
  [row.owner || "no owner", ...[row.requests, row.prompt_tokens, row.cached_tokens, row.completion_tokens].map(count), duration(row.held_ms)];

function keyRow(key) {
  const revoke = () => confirm(`Revoke ${key.id} of ${key.owner || "no owner"} for good?`) && send("DELETE", `v1/keys/${key.id}`);
  return [
    key.id, key.owner, key.admin ? "admin" : "", clock(key.created_at), key.expires_at ? clock(key.expires_at) : "never",
    html("button", { class: "link", type: "button", onclick: changing(revoke) }, "Revoke"),
  ];
}

async function add() {
  const { owner, admin, expires_at } = adding.elements;
  const response = await send("POST", "v1/keys", { owner: owner.value.trim(), admin: admin.checked, expires_at: expires_at.value });
  const key = await response.json();
  // From the first key on, this page needs one too.
  if (!hasKey()) setKey(key.key);
  made.replaceChildren(`The key of ${key.owner || "no owner"} is shown only this once: `, html("code", {}, key.key));
  adding.reset();
}

async function download() {
  const href = URL.createObjectURL(await (await get(`v1/usage.csv?${query()}`)).blob());
  html("a", { href, download: "usage.csv" }).click();
  URL.revokeObjectURL(href);
}

export async function refreshAccess() {
  const [used, listed] = await Promise.all([getJson(`v1/usage?${query()}&without_days=true`), getJson("v1/keys")]);
  const rows = [...used.owners, { ...used.total, owner: "All" }].map(usageRow);
  redraw(usage, rows, () => table(["Owner", "Requests", "Prompt tokens", "Cached", "Completion", "Held"], rows));
  redraw(panel.querySelector(".report"), used, report);
  redraw(keys, listed.keys, (all) => (all.length ? table(["Id", "Owner", "Rights", "Made", "Expires", ""], all.map(keyRow)) : "No key is stored."));
}

adding.addEventListener("submit", changing(add));
span.addEventListener("change", changing(() => {}));
span.addEventListener("submit", acting(download));
