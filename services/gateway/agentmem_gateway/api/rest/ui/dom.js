// Building elements. A string child always becomes a text node, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const table = (titles, rows) =>
  html("div", { class: "table" },
    html("table", {},
      html("tr", {}, titles.map((title) => html("th", {}, title))),
      rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))),
    ),
  );

export const UNKNOWN = "–";
const known = (format) => (value) => (Number.isFinite(value) ? format(value) : UNKNOWN);
export const count = known((value) => Math.round(value).toLocaleString("en"));
export const compact = known((value) => value.toLocaleString("en", { notation: "compact" }));
export const percent = known((value) => `${Math.round(100 * value)}%`);
export const duration = known((ms) => {
  if (Math.abs(ms) < 1000) return `${Math.round(ms)} ms`;
  return Math.abs(ms) < 3_600_000 ? `${(ms / 1000).toFixed(1)} s` : `${(ms / 3_600_000).toFixed(1)} h`;
});
export function clock(ms) {
  const time = new Date(ms);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString("en-GB", { timeStyle: "medium", dateStyle: isToday ? undefined : "medium" });
}
export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);

const complaint = (error) => html("p", { class: "error" }, error.message);

// A section whose content is fetched when it is first opened, and again on the event "outdated".
export function lazy(title, find) {
  const details = html("details", {}, html("summary", {}, title));
  const load = async () => details.replaceChildren(details.firstChild, ...(await find().catch((error) => [complaint(error)])));
  details.addEventListener("toggle", () => {
    load();
    details.addEventListener("outdated", load);
  }, { once: true });
  return details;
}

// An event's handler. If it fails, the error follows the form or the card that it came from.
export const acting = (work) => async (event) => {
  event.preventDefault();
  const place = event.target.closest("form, article, details, section");
  place.querySelector(":scope > .error.passing")?.remove();
  try {
    await work(event);
  } catch (error) {
    place.append(Object.assign(complaint(error), { className: "error passing" }));
  }
};

const drawn = new WeakMap();

// Shows a list. An element whose item has not changed stays, with all that is open, typed or selected in it.
// `update` may bring a changed item's element up to date in place. It returns false to have it built anew.
export function reconcile(parent, items, keyOf, build, update = () => false) {
  const before = drawn.get(parent) ?? new Map();
  const now = new Map(items.map((item) => {
    const [old, json] = [before.get(keyOf(item)), JSON.stringify(item)];
    const stays = old?.element.parentNode === parent && (old.json === json || update(old.element, item));
    return [keyOf(item), { json, element: stays ? old.element : build(item) }];
  }));
  drawn.set(parent, now);
  const wanted = new Set([...now.values()].map(({ element }) => element));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  [...wanted].forEach((element, at) => parent.children[at] === element || parent.insertBefore(element, parent.children[at] ?? null));
}

export const offer = (select, names) => reconcile(select, names, (name) => name, (name) => html("option", { value: name }, name));

// For what has no keys: it is drawn again only when it has changed.
export const redraw = (parent, value, build) => reconcile(parent, [value], () => "", (shown) => html("div", {}, build(shown)));
