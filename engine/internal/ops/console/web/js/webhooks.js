// The list of webhooks.

import { call } from "./api.js";
import { h } from "./dom.js";
import { count, span } from "./format.js";
import { live } from "./live.js";
import { address } from "./route.js";
import { secondsSince } from "./status.js";
import { age, badge, code, link, moment, muted, name, table } from "./widgets.js";

export function webhookState(w) {
  if (w.state !== "ok") return badge(`${w.state} ${span(secondsSince(w.since))}`, "problem");
  return badge("ok", w.warning || w.refused_messages > 0 ? "unknown" : "ok");
}

export const lastError = (w) => w.last_error_at && h("span", { class: "prose" }, moment(w.last_error_at), ": ", h("bdi", {}, w.last_error));

export function webhookTable(webhooks) {
  return table([
    { title: "Webhook", cell: (w) => link(address("webhook", { name: w.name }), name(w.name)) },
    { title: "State", cell: webhookState },
    { title: "Endpoint", minor: true, cell: (w) => (w.endpoint ? code(w.endpoint) : muted("–")) },
    { title: "Lag", number: true, cell: (w) => age(w.oldest_at) },
    { title: "Queued", minor: true, number: true, cell: (w) => count(w.queued_messages) },
    { title: "Set aside", number: true, cell: (w) => count(w.refused_messages) },
    { title: "Delivered", minor: true, number: true, cell: (w) => count(w.delivered_messages) },
    { title: "Last error", minor: true, cell: (w) => lastError(w) || muted("–") },
  ], webhooks, ["There is no webhook. Add a ", code("[[webhook]]"), " to the settings, and reload."], (w) => w.name);
}

export function webhooksPage(_, signal) {
  const list = live(signal, 2000, async () => webhookTable((await call("GET", "/webhooks")).webhooks));
  return { title: "Webhooks", content: [h("h1", {}, "Webhooks"), h("div", { class: "card" }, list.element)] };
}
