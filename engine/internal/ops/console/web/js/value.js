// One retained value's page.

import { actionButton, tell } from "./act.js";
import { ApiError, call, fetchBytes, orAbsent } from "./api.js";
import { may } from "./caller.js";
import { h, patch } from "./dom.js";
import { bytes } from "./format.js";
import { live } from "./live.js";
import { payloadBlock, shownLength } from "./payload.js";
import { trail } from "./retained.js";
import { button, card, empty, facts, moment, name, partOf, publisherName, table } from "./widgets.js";

const shownProperties = 100;

const remove = (topic) => ({
  verb: "Delete", question: "Delete this retained value?", subject: topic,
  consequence: "It is lost for good. The topic's subscribers are sent an empty message, as when a client deletes it.",
  async run() {
    await call("DELETE", "/retained/value", { topic });
    return "Deleted the retained value.";
  },
});

// The browser must have read a download by then.
const downloadMilliseconds = 60_000;

// download saves the whole payload, under a name that any file system takes.
async function download(topic) {
  try {
    const href = URL.createObjectURL(await fetchBytes("/retained/payload", { topic }));
    h("a", { href, download: `${topic.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(-60)}.bin` }).click();
    setTimeout(() => URL.revokeObjectURL(href), downloadMilliseconds);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    tell("problem", error.message);
  }
}

function describe(value) {
  const properties = value.user_properties ?? [];
  return [
    value.withheld && h("p", { class: "message unknown" }, "This value is withheld from new subscriptions, since its publisher may no longer write the topic."),
    card("Payload", payloadBlock(value.payload)),
    card("Message", facts([
      ["Publisher", value.publisher ? publisherName(value.publisher) : "no client on record"],
      ["QoS", value.qos],
      ["Size", `${bytes(value.bytes)}, with its topic and properties`],
      ["Expires", value.expires_at ? moment(value.expires_at) : "never"],
      ["Content type", value.content_type && name(value.content_type)],
      ["Response topic", value.response_topic && name(value.response_topic)],
    ])),
    properties.length > 0 && card("User properties", table([
      { title: "Name", cell: (property) => name(property.name) },
      { title: "Value", cell: (property) => name(property.value) },
    ], properties.slice(0, shownProperties)), partOf(shownProperties, properties.length)),
  ];
}

export function valuePage({ topic = "" }, signal) {
  const actions = h("div", { class: "row" });
  const view = live(signal, 10_000, async () => {
    const value = await call("GET", "/retained/value", { topic, payload_bytes: shownLength }).catch(orAbsent);
    patch(actions, value && may("operate") && [button("Download", () => download(topic)), actionButton(remove(topic), () => view.refresh())]);
    return value ? describe(value) : empty("This topic has no retained value.");
  });
  return { title: topic, content: [trail(topic), h("div", { class: "row spread" }, h("h1", {}, name(topic)), actions), view.element] };
}
