// The tenant's assets: adding a folder, trying one as a model would, versions, proposed skills and loadouts.

import { getJson, send } from "./api.js";
import { acting, badge, clock, count, html, lazy, table } from "./dom.js";

const UPLOAD_BYTES = 45_000_000;
const NEVER = /(^|\/)(\.git|node_modules|__pycache__|\.venv)\//;
const panel = document.querySelector("#assets");
const [adding, binding, list, proposed, loadouts] = [".add", ".bind", ".list", ".proposed", ".loadouts"].map((name) => panel.querySelector(name));
let shown = "";

const route = (asset, rest = "", more = {}) =>
  `v1/assets/${encodeURIComponent(asset.name)}${rest}?${new URLSearchParams({ scope: asset.scope, owner: asset.owner, ...more })}`;
const changing = (work) => acting(async (event) => {
  await work(event);
  await refreshAssets();
});
const link = (text, work) => html("button", { class: "link", type: "button", onclick: changing(work) }, text);

const base64 = (file) => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onerror: () => reject(reader.error) });
  reader.onload = () => resolve(file.size ? reader.result.slice(reader.result.indexOf(",") + 1) : "");
  reader.readAsDataURL(file);
});

async function add() {
  const { kind, name, scope, folder, hidden } = adding.elements;
  const files = [...folder.files].filter((file) => !NEVER.test(file.webkitRelativePath));
  const paths = files.map((file) => file.webkitRelativePath);
  const roots = kind.value === "skill"
    ? paths.filter((path) => /\/skill\.md$/i.test(path)).map((path) => path.replace(/[^/]+$/, ""))
    : paths.slice(0, 1).map((path) => path.replace(/\/.*/s, "/"));
  if (!roots.length) throw new Error(kind.value === "skill" ? "The folder has no SKILL.md." : "The folder is empty.");
  for (const root of roots.filter((one) => !roots.some((other) => other !== one && one.startsWith(other)))) {
    const own = files.filter((file) => file.webkitRelativePath.startsWith(root));
    if (own.reduce((sum, file) => sum + file.size, 0) > UPLOAD_BYTES) {
      throw new Error(`${root} is over the page's limit of ${count(UPLOAD_BYTES)} bytes. Use agentmem-kv assets add.`);
    }
    const listed = await Promise.all(own.map(async (file) => ({ path: file.webkitRelativePath.slice(root.length), content: await base64(file) })));
    const named = (roots.length === 1 && name.value) || root.split("/").at(-2).replaceAll(" ", "-");
    const visibility = hidden.checked ? "private" : "";
    await send("PUT", `v1/assets/${encodeURIComponent(named)}`, { scope: scope.value, kind: kind.value, visibility, files: listed, wait: 1 });
  }
}

async function versions(asset) {
  const rows = (await getJson(route(asset, "/versions"))).versions.map((one) => [
    String(one.version), clock(one.created_ms), one.author, one.revision, count(one.files),
    [one.status, one.error, ...one.warnings].filter(Boolean).join(" · "),
    one.version === asset.version ? "served" : one.status === "ready" && link("Serve", () => send("PATCH", route(asset), { version: one.version })),
  ]);
  return [table(["Version", "Added", "By", "Revision", "Files", "Status", ""], rows)];
}

function trying(asset) {
  const [query, owner, answer] = [html("input", { "aria-label": "Query", placeholder: "A query" }), html("input", { "aria-label": "The agent's owner", placeholder: "The agent's owner" }), html("pre")];
  const read = async () => answer.replaceChildren((await getJson(route(asset, "/read", { query: query.value }))).text);
  const explain = async () => {
    const { steps } = await getJson(route(asset, "/explain", { query: query.value, owner: owner.value }));
    answer.replaceChildren(steps.map(({ step, ok, reason }) => `${ok ? "✓" : "✗"} ${step}: ${reason}`).join("\n"));
  };
  return [html("form", { onsubmit: acting(read) }, query, html("button", {}, "Read"), owner, html("button", { type: "button", onclick: acting(explain) }, "Explain")), answer];
}

function card(asset) {
  const isArchived = asset.status === "archived";
  const progress = asset.building_version ? `: ${count(asset.indexed_files)} of ${count(asset.building_files)} files` : "";
  return html("article", { class: "message" },
    html("div", { class: "role" },
      `${asset.kind}:${asset.name}`,
      html("span", {}, badge(asset.status + progress, asset.status === "failed" ? "bad" : ""), asset.visibility === "private" && badge("private", "note")),
      html("span", { class: "muted" }, [`in ${asset.scope}`, asset.owner && `by ${asset.owner}`, `version ${asset.version}`, asset.revision].filter(Boolean).join(" · ")),
      link(isArchived ? "Restore" : "Archive", () => send("PATCH", route(asset), { archived: !isArchived })),
      link("Delete", () => confirm(`Delete ${asset.name} with all its versions?`) && send("DELETE", route(asset)))),
    html("pre", {}, asset.description),
    asset.error && html("p", { class: "error" }, asset.error),
    lazy("Try it", async () => trying(asset)),
    lazy("Versions", () => versions(asset)),
  );
}

async function proposals() {
  const scopes = (await getJson("ui/api/scopes")).scopes;
  const found = await Promise.all(scopes.map((scope) => getJson(`v1/skill-proposals?${new URLSearchParams({ scope })}`)));
  const cards = found.flatMap((one) => one.proposals).map(({ id, name, text }) => {
    const box = html("textarea", { "aria-label": `The skill ${name}`, rows: 10 }, text);
    const form = html("form", {}, box, link("Approve", () => send("POST", `v1/skill-proposals/${id}/approve`, { text: box.value }).then(() => form.remove())));
    return form;
  });
  proposed.lastElementChild.replaceChildren(...(cards.length ? cards : ["None. Consolidation proposes one when the same calls have worked twice."]));
}

function bind() {
  const { owner, assets, scopes, budget_tokens, model, daily_tokens, open_requests } = binding.elements;
  return send("PUT", "v1/loadouts", {
    owner: owner.value,
    assets: [...assets.selectedOptions].map((option) => JSON.parse(option.value)),
    scopes: scopes.value.split(",").map((scope) => scope.trim()).filter(Boolean),
    budget_tokens: Number(budget_tokens.value),
    model: model.value,
    daily_tokens: Number(daily_tokens.value),
    open_requests: Number(open_requests.value),
  });
}

const loadoutRow = (one) => [
  one.owner, one.assets.map((bound) => bound.name).join(", "), one.scopes.join(", "), one.model,
  `${count(one.spent_tokens)}${one.daily_tokens ? ` of ${count(one.daily_tokens)}` : ""}`,
  one.open_requests ? count(one.open_requests) : "",
  link("Remove", () => send("DELETE", "v1/loadouts", { owner: one.owner })),
];

export async function refreshAssets() {
  const [{ assets }, bound] = await Promise.all([getJson("v1/assets?all_owners=true"), getJson("v1/loadouts")]);
  loadouts.replaceChildren(bound.loadouts.length ? table(["Owner", "Assets", "Scopes", "Model", "Tokens today", "Open requests", ""], bound.loadouts.map(loadoutRow)) : "");
  // What is open or typed stays, unless something has changed.
  if (shown === (shown = JSON.stringify(assets))) return;
  list.replaceChildren(...assets.map(card));
  binding.elements.assets.replaceChildren(...assets.map(({ scope, name }) => html("option", { value: JSON.stringify({ scope, name }) }, `${name}, in ${scope}`)));
}

adding.addEventListener("submit", changing(add));
binding.addEventListener("submit", changing(bind));
proposed.addEventListener("toggle", acting(() => proposed.open && proposals()));
