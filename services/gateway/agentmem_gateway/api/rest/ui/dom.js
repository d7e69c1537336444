// Building elements. A string child always becomes a text node, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const UNKNOWN = "–";
const known = (format) => (value) => (Number.isFinite(value) ? format(value) : UNKNOWN);
export const count = known((value) => Math.round(value).toLocaleString("en"));
export const compact = known((value) => value.toLocaleString("en", { notation: "compact" }));
export const percent = known((value) => `${Math.round(100 * value)}%`);
export const duration = known((ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`));
export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");
export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);
