// References, and the originals behind them.

import { get } from "./api.js";
import { count, html } from "./dom.js";

const PREVIEW_CHARS = 4000;
const DIALOG_CHARS = 1_000_000;
const pathOf = (reference) => `v1/refs/${reference.slice("mem://".length)}`;

export function linked(text) {
  return text
    .split(/(mem:\/\/[0-9a-f]{12,64})/)
    .map((part, at) => (at % 2 ? html("button", { class: "link", onclick: () => open(part) }, part) : part));
}

export async function preview(reference) {
  try {
    const reader = (await get(pathOf(reference))).body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    while (text.length <= PREVIEW_CHARS) {
      const { value, done } = await reader.read();
      if (done) return text;
      text += value;
    }
    await reader.cancel();
    return `${text.slice(0, PREVIEW_CHARS)}\n… open the reference for the rest`;
  } catch (error) {
    return error.message;
  }
}

async function open(reference) {
  const dialog = document.querySelector("#original");
  const [title, download, body] = ["h2", "a", "pre"].map((tag) => dialog.querySelector(tag));
  title.textContent = reference;
  body.textContent = "Loading…";
  download.hidden = true;
  URL.revokeObjectURL(download.href);
  dialog.showModal();
  try {
    const bytes = await (await get(pathOf(reference))).arrayBuffer();
    if (title.textContent !== reference) return;
    const text = new TextDecoder().decode(bytes);
    title.textContent = `${reference} · ${count(bytes.byteLength)} bytes`;
    body.textContent = text.length > DIALOG_CHARS ? `${text.slice(0, DIALOG_CHARS)}\n… download the rest` : text;
    download.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    download.download = `${reference.slice("mem://".length)}.txt`;
    download.hidden = false;
  } catch (error) {
    body.textContent = error.message;
  }
}
