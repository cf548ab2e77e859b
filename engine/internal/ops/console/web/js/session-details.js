// The cards that describe a session.

import { bridgeList } from "./bridges.js";
import { may } from "./caller.js";
import { h } from "./dom.js";
import { bytes, count, counted, span } from "./format.js";
import { payloadBlock } from "./payload.js";
import { address } from "./route.js";
import { release } from "./session-actions.js";
import { lastError, webhookState } from "./webhooks.js";
import { badge, card, code, empty, facts, link, moment, muted, name, pageLink, partOf, table, yesNo } from "./widgets.js";

const neverExpires = 0xffffffff;

const limit = (most, format = count) => (most === 0 ? "no limit" : format(most));
const filters = (list, none) => (list.length === 0 ? none : list.map((filter) => h("div", {}, name(filter))));
const topicColumn = { title: "Topic", cell: (m) => (m.topic ? [name(m.topic), m.topic_truncated && muted("…")] : muted("no longer held")) };
const qosColumn = { title: "QoS", number: true, cell: (m) => m.qos };

function expiry(s) {
  if (!s.persistent) return "with its connection";
  if (s.expires_at) return moment(s.expires_at);
  return s.expiry_seconds === neverExpires ? "never" : `after ${span(s.expiry_seconds)} offline`;
}

function user(s) {
  if (!s.user) return "anonymous";
  return may("admin") && s.user !== "$local" ? link(address("user", { name: s.user }), name(s.user)) : name(s.user);
}

function summary(s) {
  return card("Session", facts([
    ["User", user(s)],
    ["Queued", `${counted(s.queued_messages, "message")}, ${bytes(s.queued_bytes)}`],
    ["Oldest message", s.oldest_at && moment(s.oldest_at)],
    ["Full", s.full && badge(s.full.reason, "problem")],
    ["Refusing", s.refusing && [badge(s.refusing, "problem"), s.overgrown && " Its backlog is too large for the room that is left."]],
    ["In flight", `${count(s.inflight_messages)}${s.online ? ` of ${count(s.window_limit)}` : ""}, ${bytes(s.inflight_bytes)}`],
    ["Retained owed", s.owed_retained > 0 && `for ${counted(s.owed_retained, "subscription")}`],
    ["Expires", expiry(s)],
    ["In the log", yesNo(s.durable)],
    ["Node", s.node && link(address("cluster"), code(s.node))],
    ["Shard", s.shard],
  ]));
}

function connection({ connection: c, last_disconnect: last, bridge, webhook: w }) {
  if (w) return card("Webhook", facts([["Name", link(address("webhook", { name: w.name }), name(w.name))], ["State", webhookState(w)], ["Last error", lastError(w)]]));
  if (bridge) return card("Bridge", bridgeList([bridge]));
  return card("Connection", facts([
    ["From", c ? name(c.remote) : "not connected"],
    ["Protocol", c && `MQTT ${c.protocol}`],
    ["Connected", c && moment(c.since)],
    ["Last heard", c && moment(c.last_heard)],
    ["Keep alive", c && (c.keep_alive_seconds > 0 ? `${c.keep_alive_seconds} s` : "none")],
    ["Stopped reading", c?.not_reading_since && moment(c.not_reading_since)],
    ["Waits for", c?.waits_for_disk && "the disk"],
    ["Input paused", c?.input_paused],
    ["Last disconnect", last ? [moment(last.at), ": ", name(last.reason), last.detail && h("div", {}, muted(last.detail))] : "none on record"],
  ]));
}

function caps({ caps: c }) {
  return card("Caps", facts([
    ["Messages", limit(c.max_messages)],
    ["Size", limit(c.max_bytes, bytes)],
    ["At QoS 0", limit(c.max_qos0_bytes, bytes)],
    ["Topics", limit(c.max_topics)],
    ["Subscriptions", limit(c.max_subscriptions)],
    ["Overflow", c.overflow],
    ["Queued offline", filters(c.topics, "all topics")],
    ["Keeps latest of", filters(c.keep_latest, "none")],
  ]));
}

function subscriptions(s) {
  const options = (sub) => [sub.no_local && "no local", sub.retain_as_published && "retain as published", sub.identifier && `id ${sub.identifier}`];
  return card("Subscriptions", table([
    { title: "Filter", cell: (sub) => name(sub.filter) },
    qosColumn,
    { title: "Options", cell: (sub) => options(sub).filter(Boolean).join(", ") || muted("–") },
  ], s.subscriptions, "It has no subscriptions."), partOf(s.subscriptions.length, s.subscription_count));
}

function will({ will: w }) {
  if (!w) return card("Will", empty("It has no will."));
  return card("Will", facts([
    ["Topic", name(w.topic)],
    ["Sent as", `QoS ${w.qos}${w.retain ? ", retained" : ""}`],
    ["Delay", w.delay_seconds > 0 && span(w.delay_seconds)],
    ["Due", w.due_at && moment(w.due_at)],
  ]), payloadBlock(w.payload));
}

function queue(s) {
  return card("Head of the queue", table([
    topicColumn,
    qosColumn,
    { title: "Size", number: true, cell: (m) => bytes(m.bytes) },
    { title: "Retain", minor: true, cell: (m) => yesNo(m.retain) },
    { title: "Expires", minor: true, cell: (m) => (m.expires_at ? moment(m.expires_at) : muted("never")) },
    { title: "Shared group", minor: true, cell: (m) => (m.group ? name(m.group) : muted("–")) },
  ], s.queue, "The queue is empty."), partOf(s.queue.length, s.queued_messages),
  s.queued_messages + s.inflight_messages > 0 && h("p", {}, pageLink(address("queue", { id: s.client_id }), "Browse all messages")));
}

function flights(s, offer) {
  return card("Window", table([
    { title: "Packet id", cell: (f) => f.packet_id },
    topicColumn,
    { title: "Awaits", cell: (f) => [f.awaits, !f.on_this_connection && muted(", to be resent")] },
    may("operate") && { title: "Action", number: true, cell: (f) => offer(release(s.client_id, f.packet_id)) },
  ], s.window, "Nothing is in flight.", (f) => f.packet_id), partOf(s.window.length, s.inflight_messages));
}

function incoming(s, offer) {
  return s.awaiting_pubrel.length > 0 && card("QoS 2 from the client", table([
    { title: "Packet id", cell: (packetID) => packetID },
    { title: "Awaits", cell: () => "PUBREL" },
    may("operate") && { title: "Action", number: true, cell: (packetID) => offer(release(s.client_id, packetID, true)) },
  ], s.awaiting_pubrel, "", (packetID) => packetID));
}

// dropGaps says what a session's record lacks, by the API's name for the cause.
const dropGaps = {
  restart: "Any drops from before the broker started are on record only as totals.",
  overwritten: "An earlier record of this session's drops has been overwritten. The totals have them.",
  access_changed: "What earlier access rules denied is not on record.",
};

const lastColumn = { title: "Last", cell: (d) => moment(d.at) };
const reasonColumn = { title: "Reason", cell: (d) => code(d.reason) };
const countColumn = { title: "Messages", number: true, cell: (d) => count(d.count) };

const movedGap = "Any drops from before the session came to this node are on record only as totals.";

function drops(s) {
  const topic = { title: "Last topic", cell: (d) => [topicColumn.cell(d), d.mixed_topics && h("div", {}, muted("earlier ones may differ"))] };
  return h("div", { class: "columns", "data-key": "drops" },
    card("Recent drops", table([{ ...lastColumn, minor: true }, topic, reasonColumn, countColumn], s.drops, "No drop is on record."),
      s.drop_gaps.map((gap) => h("p", { class: "message unknown" }, gap === "restart" && s.node ? movedGap : dropGaps[gap]))),
    s.drop_totals.length > 0 && card("All drops on record", table([lastColumn, reasonColumn, countColumn], s.drop_totals)));
}

// sessionDetails takes offer, which makes a button of an action.
export function sessionDetails(s, offer) {
  return [
    h("div", { class: "columns" }, summary(s), connection(s), caps(s)),
    h("div", { class: "columns" }, subscriptions(s), will(s)),
    drops(s), flights(s, offer), incoming(s, offer), queue(s),
  ];
}
