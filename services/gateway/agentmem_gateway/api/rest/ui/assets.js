// The tenant's assets: adding a folder, trying one as a model would, its files and versions, and proposed skills.

import { getJson, send } from "./api.js";
import { acting, badge, clock, count, html, lazy, reconcile, table } from "./dom.js";
import { refreshLoadouts } from "./loadouts.js";

const UPLOAD_BYTES = 45_000_000;
const NEVER = /(^|\/)(\.git|node_modules|__pycache__|\.venv)\//;
const panel = document.querySelector("#assets");
const [adding, list, proposed] = [".add", ".list", ".proposed"].map((name) => panel.querySelector(name));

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

// As the command names an asset.
const asName = (words) => (words.toLowerCase().match(/[\p{L}\p{N}_.@+]+/gu) ?? []).join("-").replace(/^[.@+-]+/, "").slice(0, 64).replace(/-+$/, "");

async function skillName(root, files) {
  const text = await files.find((file) => file.webkitRelativePath.slice(root.length).toLowerCase() === "skill.md").text();
  const header = text.match(/^\s*---\s*\n(.*?)\n---/s)?.[1] ?? "";
  return asName(header.match(/^name:(.*?)(\s#.*)?$/im)?.[1] ?? "");
}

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
    const named = (roots.length === 1 && name.value) || (kind.value === "skill" && await skillName(root, own)) || asName(root.split("/").at(-2));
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

async function files(asset) {
  const read = (path) => async () => {
    const { content } = (await getJson(route(asset, "/files", { path }))).files[0];
    const bytes = Uint8Array.from(atob(content ?? ""), (char) => char.charCodeAt(0));
    return [html("pre", {}, bytes.includes(0) ? `${count(bytes.length)} bytes that are no text.` : new TextDecoder().decode(bytes))];
  };
  return (await getJson(route(asset, "/files"))).files.map(({ path }) => lazy(path, read(path)));
}

function outline(asset) {
  const isArchived = asset.status === "archived";
  const progress = asset.building_version ? `: ${count(asset.indexed_files)} of ${count(asset.building_files)} files` : "";
  return html("div", {},
    html("div", { class: "role" },
      `${asset.kind}:${asset.name}`,
      html("span", {}, badge(asset.status + progress, asset.status === "failed" ? "bad" : ""), asset.visibility === "private" && badge("private", "note")),
      html("span", { class: "muted" }, [`in ${asset.scope}`, asset.owner && `by ${asset.owner}`, `version ${asset.version}`, asset.revision].filter(Boolean).join(" · ")),
      link(isArchived ? "Restore" : "Archive", () => send("PATCH", route(asset), { archived: !isArchived })),
      link("Delete", () => confirm(`Delete ${asset.name} with all its versions?`) && send("DELETE", route(asset)))),
    html("pre", {}, asset.description),
    asset.error && html("p", { class: "error" }, asset.error),
  );
}

const versioned = (title, find) => Object.assign(lazy(title, find), { className: "versioned" });
const card = (asset) => html("article", { class: "message" },
  outline(asset),
  lazy("Try it", async () => trying(asset)),
  asset.kind === "skill" && versioned("Files", () => files(asset)),
  versioned("Versions", async () => versions(await getJson(route(asset)))),
);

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

export async function refreshAssets() {
  const { assets } = await getJson("v1/assets?all_owners=true");
  reconcile(list, assets, ({ id }) => id, card, (element, asset) => {
    element.firstChild.replaceWith(outline(asset));
    for (const part of element.querySelectorAll(":scope > .versioned")) part.dispatchEvent(new Event("outdated"));
    return true;
  });
  await refreshLoadouts(assets);
}

adding.addEventListener("submit", changing(add));
proposed.addEventListener("toggle", acting(() => proposed.open && proposals()));
