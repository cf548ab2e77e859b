// The nodes of a cluster, as the one that serves the console sees them.

import { call } from "./api.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { live } from "./live.js";
import { badge, card, code, facts, moment, muted, table, yesNo } from "./widgets.js";

const levels = { ready: "ok", not_ready: "unknown", draining: "note", silent: "problem", out_of_service: "problem", catching_up: "note" };

function state(n) {
  return [
    badge(n.state.replaceAll("_", " "), levels[n.state]),
    n.draining && n.state !== "draining" && [" ", badge("draining", "note")],
    n.silent_since && h("div", {}, muted("last heard ", moment(n.silent_since))),
  ];
}

function summary(c) {
  return card("Majority", facts([
    ["This node", code(c.node)],
    ["Majority", c.majority ? badge("yes", "ok") : [badge("no", "problem"), " The rest is what this node heard last."]],
    ["Last commit", !c.majority && (c.last_commit_at ? moment(c.last_commit_at) : "none yet")],
    ["Leader", c.leader ? code(c.leader) : "none"],
    ["Steward", c.steward ? [code(c.steward), muted(" runs the bridges and the webhooks")] : "none"],
  ]));
}

function nodes(c) {
  return card("Nodes", table([
    { title: "Node", cell: (n) => code(n.name) },
    { title: "State", cell: state },
    { title: "Voter", minor: true, cell: (n) => yesNo(n.voter) },
    { title: "Lag", minor: true, number: true, cell: (n) => (n.in_service ? bytes(n.lag_bytes) : muted("–")) },
    { title: "Differing settings", cell: (n) => n.differing_settings?.map((part) => h("div", {}, badge(part, "unknown"))) ?? muted("–") },
  ], c.nodes, "This node knows of none yet.", (n) => n.name));
}

export function clusterPage(_, signal) {
  const details = live(signal, 1000, async () => {
    const cluster = await call("GET", "/cluster");
    return [summary(cluster), nodes(cluster)];
  });
  return { title: "Cluster", content: [h("h1", {}, "Cluster"), details.element] };
}
