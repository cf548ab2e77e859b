// The browser of retained topics: by level, or all that match a filter.

import { actionButton, teller } from "./act.js";
import { call, sendSlow } from "./api.js";
import { h } from "./dom.js";
import { bytes, counted } from "./format.js";
import { listLevel } from "./levels.js";
import { live } from "./live.js";
import { payloadPreview } from "./payload.js";
import { address, go } from "./route.js";
import { badge, form, link, muted, name, pageLink, publisherName, sample, table, textField } from "./widgets.js";

const pageSize = 50;

const levelName = (level) => (level === "" ? h("i", {}, "empty") : name(level));

// trail links to each level above a topic, or in a prefix.
export function trail(topic) {
  const levels = topic.split("/").slice(0, -1);
  return h("nav", { class: "row levels", "aria-label": "Levels" },
    link(address("retained"), "All topics"),
    levels.map((level, i) => [
      muted(i === 0 ? "›" : "/"),
      link(address("retained", { prefix: `${levels.slice(0, i + 1).join("/")}/` }), levelName(level)),
    ]));
}

async function listMatches(filter, after) {
  const page = await call("GET", "/retained", { filter, after, limit: pageSize });
  return { entries: page.values.map((value) => ({ value })), next: page.next_after };
}

function entryTable(entries, prefix, none) {
  const entryLink = ({ branch, value }) => (branch
    ? link(address("retained", { prefix: branch }), levelName(branch.slice(prefix.length, -1)), name("/"))
    : link(address("value", { topic: value.topic }), levelName(value.topic.slice(prefix.length))));
  return table([
    { title: "Topic", cell: (entry) => [entryLink(entry), entry.value?.withheld && [" ", badge("withheld", "unknown")]] },
    { title: "Value", cell: ({ value }) => (value ? payloadPreview(value.payload) : muted("more levels")) },
    { title: "Publisher", minor: true, cell: ({ value }) => value && (value.publisher ? publisherName(value.publisher) : muted("–")) },
    { title: "QoS", minor: true, number: true, cell: ({ value }) => value?.qos },
    { title: "Size", minor: true, number: true, cell: ({ value }) => value && bytes(value.payload.bytes) },
  ], entries, none, ({ branch, value }) => (branch ? `${branch}#` : value.topic));
}

const removeMatches = (filter) => ({
  verb: "Delete all", question: "Delete all retained values that match?", subject: filter,
  consequence: "They are lost for good, with any that come to match meanwhile. Their subscribers are sent empty messages.",
  async dryRun() {
    const found = await sendSlow("DELETE", "/retained", { filter, dry_run: true });
    if (found.values === 0) return { none: "There is nothing to delete." };
    return { content: [h("p", {}, `It matches ${counted(found.values, "value")}, of ${bytes(found.bytes)}.`), sample(found.topics, found.values)] };
  },
  run: async () => `Deleted ${counted((await sendSlow("DELETE", "/retained", { filter })).values, "retained value")}.`,
});

export function retainedPage({ filter, prefix = "", after }, signal) {
  const list = live(signal, 10_000, async () => {
    const { entries, next } = await (filter ? listMatches(filter, after) : listLevel(prefix, after, pageSize));
    const none = filter ? "No retained topic matches this filter." : "Nothing is retained here.";
    return [
      entryTable(entries, filter ? "" : prefix, none),
      (after || next) && h("nav", { class: "row", "aria-label": "Paging" },
        after && pageLink(address("retained", { filter, prefix }), "First page"),
        next && pageLink(address("retained", { filter, prefix, after: next }), "Next")),
    ];
  });
  const controls = form("Filter", (values) => go("retained", values),
    textField("filter", "Topic filter", filter, "Such as site/+/status or site/#"));
  const outcome = h("p", { class: "message", role: "status" });
  const removal = filter && actionButton(removeMatches(filter), list.refresh, teller(outcome));
  if (removal) controls.append(removal);
  return { title: "Retained", content: [h("h1", {}, "Retained"), h("div", { class: "card" }, controls, outcome, trail(prefix), list.element)] };
}
