// One webhook's page: how it delivers, and what it has set aside.

import { actionButton, closeDialog, showDialog } from "./act.js";
import { call, orAbsent, sendSlow } from "./api.js";
import { may } from "./caller.js";
import { h, patch } from "./dom.js";
import { count, counted } from "./format.js";
import { field, formButton, input } from "./forms.js";
import { live } from "./live.js";
import { payloadBlock, payloadPreview, wholePayload } from "./payload.js";
import { address } from "./route.js";
import { lastError, webhookState } from "./webhooks.js";
import { age, badge, button, card, code, cursorPager, empty, facts, link, moment, name, publisherName, table } from "./widgets.js";

// Messages that were set aside come whole, so a page has few.
const pageSize = 20;

const path = (webhook, operation = "") => `/webhooks/${encodeURIComponent(webhook)}${operation}`;

// command resolves to the words for the number of messages that it has taken up.
async function command(method, w, operation, parameters) {
  return counted((await sendSlow(method, path(w.name, operation), parameters)).messages, "message");
}

const retry = (w) => ({
  verb: "Retry now",
  async run() {
    await command("POST", w, "/retry");
    return "The webhook is trying again.";
  },
});

const skip = (w) => ({
  verb: "Skip", question: "Set the first messages aside?",
  build() {
    const most = input("count", { type: "number", value: 1, min: 1, max: 65535, required: true });
    return {
      fields: field("Messages", most, "They are kept and can be resent. The rest go on ahead of them."),
      run: async () => `Set ${await command("POST", w, "/skip", { count: most.valueAsNumber })} aside.`,
    };
  },
});

const resend = (w) => ({
  verb: "Resend", question: "Send what was set aside again?", subject: w.name,
  consequence: "The messages arrive after later ones, with their old ids. One that is refused again is set aside again.",
  run: async () => `Resending ${await command("POST", w, "/refused/resend")}.`,
});

const purge = (w) => ({
  verb: "Purge", question: "Drop what was set aside?", subject: w.name,
  consequence: "The messages are lost for good. The webhook's queue stays.",
  run: async () => `Purged ${await command("DELETE", w, "/refused")}.`,
});

const remove = (w) => ({
  verb: "Delete", question: "Delete what this webhook has left behind?", subject: w.name,
  consequence: "Its queue and what it has set aside are lost for good. To deliver them instead, put it back in the settings.",
  run: async () => `Deleted the webhook, with ${await command("DELETE", w)}.`,
});

const troubles = {
  failing: "The endpoint fails. Messages wait, and are tried again until it takes them.",
  refusing: "The endpoint refuses the first messages. They are set aside once it accepts a later one, or if they are skipped.",
  removed: "This webhook is not in the settings. It goes on queueing, and nothing is posted.",
};

function describe(w) {
  const id = `$webhook/${w.name}`;
  return [
    troubles[w.state] && h("p", { class: "message problem" }, troubles[w.state]),
    w.warning && h("p", { class: "message problem" }, `The webhook reports that ${w.warning}.`),
    h("div", { class: "columns" },
      card("Delivery", facts([
        ["Endpoint", w.endpoint && code(w.endpoint)],
        ["Topics", w.topics?.map((filter) => h("div", {}, name(filter)))],
        ["Lag", w.oldest_at ? age(w.oldest_at) : "none"],
        ["Last success", w.last_success_at ? moment(w.last_success_at) : "none on record"],
        ["Last error", lastError(w) || "none on record"],
        ["Next attempt", w.next_attempt_at && moment(w.next_attempt_at)],
        ["Session", link(address("session", { id }), name(id))],
      ])),
      card("Messages", facts([
        ["Queued", w.queued_messages > 0 ? link(address("queue", { id }), count(w.queued_messages)) : "0"],
        ["Set aside", count(w.refused_messages)],
        ["Being resent", w.resending_messages > 0 && count(w.resending_messages)],
        ["Delivered", count(w.delivered_messages)],
        ["Dropped", count(w.dropped_messages)],
        ["Requests", `${count(w.requests)}, of which ${count(w.failures)} failed`],
      ]))),
  ];
}

function showRefused({ message: m, refused_at, cause }) {
  showDialog("A message that was set aside", facts([
    ["Topic", name(m.topic)],
    ["Id", code(m.id)],
    ["Published", moment(m.time)],
    ["Publisher", m.client_id && publisherName(m)],
    ["Set aside", moment(refused_at)],
    ["Cause", h("bdi", {}, cause)],
  ]), payloadBlock(wholePayload(m)), h("div", { class: "row" }, button("Close", () => closeDialog())));
}

const refusedColumns = [
  { title: "Topic", cell: (r) => name(r.message.topic) },
  { title: "Payload", minor: true, cell: (r) => payloadPreview(wholePayload(r.message)) },
  { title: "Cause", cell: (r) => h("bdi", { class: "prose" }, r.cause) },
  { title: "When", minor: true, cell: (r) => moment(r.refused_at) },
  { title: "Action", number: true, cell: (r) => button("Show", () => showRefused(r)) },
];

// refusedReader fetches a page again only when the webhook's counts say that it may differ.
function refusedReader(after) {
  let last = {};
  return async (w) => {
    const counts = [w.refused_messages, w.resending_messages, w.set_aside_messages].join();
    if (counts !== last.counts) last = { counts, page: await call("GET", path(w.name, "/refused"), { after, limit: pageSize }) };
    return last.page;
  };
}

export function webhookPage(parameters, signal) {
  const { name: id, after } = parameters;
  if (!id) return { title: "Webhook", content: empty("The address names no webhook.") };
  const state = h("span");
  const actions = h("div", { class: "row" });
  const refresh = () => view.refresh();
  const offer = (action) => actionButton(action, refresh);
  const readRefused = refusedReader(after);

  async function refused(w) {
    if (w.refused_messages === 0) return empty("Nothing is set aside.");
    if (!may("operate")) return empty(`It has set ${counted(w.refused_messages, "message")} aside. Seeing them takes the role operate.`);
    const page = await readRefused(w);
    return [
      h("div", { class: "row" }, w.state !== "removed" && w.resending_messages === 0 && offer(resend(w)), offer(purge(w))),
      table(refusedColumns, page.messages, "There are no more messages.", (r) => r.message.id),
      cursorPager("webhook", parameters, page, counted(page.total, "message")),
    ];
  }

  const view = live(signal, 2000, async () => {
    const w = await call("GET", path(id)).catch(orAbsent);
    const stuck = ["failing", "refusing"].includes(w?.state);
    patch(state, w ? webhookState(w) : badge("no webhook"));
    patch(actions, stuck && [offer(retry(w)), formButton(skip(w), refresh)], w?.state === "removed" && offer(remove(w)));
    return w ? [describe(w), card("Set aside", await refused(w))] : empty("No webhook has this name.");
  });
  return { title: id, content: [h("div", { class: "row spread" }, h("div", { class: "row" }, h("h1", {}, name(id)), state), actions), view.element] };
}
