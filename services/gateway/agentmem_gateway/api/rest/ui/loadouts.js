// Loadouts. The form shows the named owner's, and changes only the fields that were touched.

import { getJson, send } from "./api.js";
import { acting, count, html, reconcile, redraw, table } from "./dom.js";

const [form, listed] = [".bind", ".loadouts"].map((name) => document.querySelector(name));
const { owner, assets } = form.elements;
const touched = new Set();
const nameOf = ({ scope, name }) => JSON.stringify({ scope, name });
const plain = { read: (field) => field.value, show: (field, value) => (field.value = value || "") };
const number = { ...plain, read: (field) => Number(field.value) };
const FIELDS = {
  assets: {
    read: (field) => [...field.selectedOptions].map((option) => JSON.parse(option.value)),
    show: (field, bound = []) => [...field.options].forEach((option) => (option.selected = bound.map(nameOf).includes(option.value))),
  },
  scopes: {
    read: (field) => field.value.split(",").map((scope) => scope.trim()).filter(Boolean),
    show: (field, scopes = []) => (field.value = scopes.join(", ")),
  },
  model: plain,
  budget_tokens: number,
  daily_tokens: number,
  open_requests: number,
};
let loadouts = [];

const stored = () => loadouts.find((one) => one.owner === owner.value) ?? { owner: owner.value };

function fill() {
  for (const [name, { show }] of Object.entries(FIELDS)) if (!touched.has(name)) show(form.elements[name], stored()[name]);
}

const link = (text, work) => html("button", { class: "link", type: "button", onclick: acting(work) }, text);
const row = (one) => [
  one.owner, one.assets.map((bound) => bound.name).join(", "), one.scopes.join(", "), one.model,
  `${count(one.spent_tokens)}${one.daily_tokens ? ` of ${count(one.daily_tokens)}` : ""}`,
  one.open_requests ? count(one.open_requests) : "",
  [
    link("Edit", () => {
      owner.value = one.owner;
      touched.clear();
      fill();
    }),
    " ",
    link("Remove", () => send("DELETE", "v1/loadouts", { owner: one.owner }).then(load)),
  ],
];

async function load() {
  ({ loadouts } = await getJson("v1/loadouts"));
  redraw(listed, loadouts, (all) => all.length && table(["Owner", "Assets", "Scopes", "Model", "Tokens today", "Open requests", ""], all.map(row)));
  fill();
}

export async function refreshLoadouts(all) {
  reconcile(assets, all.map(({ scope, name }) => ({ scope, name })), nameOf, (one) => html("option", { value: nameOf(one) }, `${one.name}, in ${one.scope}`));
  await load();
}

form.addEventListener("input", ({ target }) => (target === owner ? fill() : touched.add(target.name)));
form.addEventListener("submit", acting(async () => {
  await load();
  const changes = [...touched].map((name) => [name, FIELDS[name].read(form.elements[name])]);
  await send("PUT", "v1/loadouts", { ...stored(), ...Object.fromEntries(changes) });
  touched.clear();
  await load();
}));
