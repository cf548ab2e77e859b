// Shows a payload as text or, if it is not UTF-8, in hexadecimal.

import { h, visible } from "./dom.js";
import { bytes } from "./format.js";
import { code, empty, muted, name } from "./widgets.js";

// A payload may have many megabytes, which would hang the tab.
export const shownLength = 32 * 1024;
const previewLength = 80;

function hex(base64, most) {
  const start = atob(base64.slice(0, 4 * Math.ceil(most / 3))).slice(0, most);
  return [...start].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

// start returns about so many characters, and whether the payload has more.
function start(payload, length) {
  if (payload.base64) {
    const most = Math.floor(length / 3);
    return { text: hex(payload.base64, most), cut: payload.truncated || payload.bytes > most };
  }
  const text = (payload.text ?? "").slice(0, length).replace(/\p{Surrogate}$/u, "");
  return { text, cut: payload.truncated || payload.text?.length > text.length };
}

// wholePayload makes a payload of a message that has its text or base64, but not its size.
export function wholePayload({ text, base64 }) {
  const size = base64 ? Math.floor((base64.replace(/=+$/, "").length * 3) / 4) : new TextEncoder().encode(text).length;
  return { text, base64, bytes: size };
}

export function payloadPreview(payload) {
  if (payload.hidden) return muted("hidden");
  const { text, cut } = start(payload, previewLength);
  return [payload.base64 && muted("hex "), text.trim() === "" ? name(text) : code(text), cut && muted("…")];
}

export function payloadBlock(payload) {
  if (payload.bytes === 0) return empty("The payload is empty.");
  if (payload.hidden) return empty(`The payload, of ${bytes(payload.bytes)}, is hidden. Seeing it takes the role operate.`);
  const { text, cut } = start(payload, shownLength);
  return [
    h("pre", {}, visible(text, "\n\t")),
    h("p", { class: "muted" }, bytes(payload.bytes), payload.base64 && ", not UTF-8, in hexadecimal", cut && "; only the start is shown"),
  ];
}
