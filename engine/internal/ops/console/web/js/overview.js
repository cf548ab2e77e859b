// The first page: the broker's figures, its charts and its largest sessions.

import { call } from "./api.js";
import { bridgeList } from "./bridges.js";
import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { amount, bytes, count, counted, span } from "./format.js";
import { live } from "./live.js";
import { sessionTable } from "./sessions.js";
import { brokerTime, monitor } from "./status.js";
import { webhookTable } from "./webhooks.js";
import { card, code, muted, table } from "./widgets.js";

const shownSessions = 5;
const shownReasons = 5;
const mebibyte = 1 << 20;

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// dropSeries gives the commonest reasons a line each, and the others one together. They
// are in the order of their names, so that they do not trade colours with their ranks.
function dropSeries(samples) {
  const rate = (sample, reasons) => sample.rates && sum(reasons.map((reason) => sample.rates.dropped[reason] ?? 0));
  const total = (reason) => sum(samples.map((sample) => rate(sample, [reason]) ?? 0));
  const reasons = Object.keys(samples.at(-1).status.dropped_messages).filter(total).sort((a, b) => total(b) - total(a));
  const others = reasons.splice(shownReasons);
  const series = reasons.sort().map((reason) => ({ label: reason, value: (sample) => rate(sample, [reason]) }));
  return others.length > 0 ? [...series, { label: "others", value: (sample) => rate(sample, others) }] : series;
}

const fixed = (values) => () => Object.entries(values).map(([label, value]) => ({ label, value }));

const charts = [
  {
    title: "Messages", unit: "per second",
    seriesOf: fixed({ received: (s) => s.rates?.received, delivered: (s) => s.rates?.delivered }),
  },
  {
    title: "Connections", unit: "count", whole: true,
    seriesOf: fixed({ connections: (s) => s.status.connections, "offline sessions": (s) => s.status.offline_sessions }),
  },
  {
    title: "Backlog", unit: "messages", whole: true,
    seriesOf: fixed({ queued: (s) => s.status.queued_messages, "in flight": (s) => s.status.inflight_messages }),
  },
  { title: "Drops", unit: "messages per second", none: "Nothing dropped in this time", seriesOf: dropSeries },
  {
    title: "Sync time", unit: "milliseconds", none: "No sync in this time",
    seriesOf: fixed({ "mean of a sync": (s) => s.rates?.syncMilliseconds }),
  },
  {
    title: "Memory and disk", unit: "MiB",
    seriesOf: fixed({
      process: (s) => s.status.memory_bytes / mebibyte,
      "queues in memory": (s) => s.status.queue_memory_bytes / mebibyte,
      log: (s) => s.status.log_bytes / mebibyte,
    }),
  },
];

function figures(status, rates) {
  const perSecond = (rate) => (rate === undefined ? "–" : `${amount(rate)}/s`);
  return [
    ["Connections", count(status.connections), counted(status.offline_sessions, "offline session")],
    ["Received", perSecond(rates?.received), `${count(status.received_messages)} in all`],
    ["Delivered", perSecond(rates?.delivered), `${count(status.delivered_messages)} in all`],
    ["Queued", count(status.queued_messages), `${bytes(status.queued_bytes)}, and ${count(status.inflight_messages)} in flight`],
    ["Dropped", perSecond(rates && sum(Object.values(rates.dropped))), `${count(sum(Object.values(status.dropped_messages)))} in all`],
    ["Retained", count(status.retained_messages), bytes(status.retained_bytes)],
  ].map(([label, figure, detail]) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, figure), h("dd", {}, detail)));
}

// reasons has the drops that the chart lacks too: those from before the page was opened.
function reasons(status) {
  return table([
    { title: "Reason", cell: ([reason]) => code(reason) },
    { title: "Messages", number: true, cell: ([, n]) => count(n) },
  ], Object.entries(status.dropped_messages).sort((a, b) => b[1] - a[1]), "No message has been dropped.");
}

function about(status) {
  const upSeconds = (Date.parse(status.now) - Date.parse(status.started_at)) / 1000;
  return [
    ...(status.node ? [`summed over ${counted(status.nodes.length, "node")}`, `served by ${status.node}`] : []),
    `version ${status.version}`, `up ${span(upSeconds)}`, counted(status.shards, "shard"),
    counted(status.subscriptions, "subscription"), `sync ${status.sync}`,
  ].join(" · ");
}

export function overviewPage(_, signal) {
  const aboutLine = muted();
  const figureList = h("dl", { class: "figures" });
  const bridges = h("div", { hidden: true });
  const webhooks = h("div", { hidden: true });
  const dropped = h("div");
  const drawn = charts.map(chart);
  const chartGrid = h("div", { class: "columns" }, drawn.map(({ element }) => element));
  const largest = live(signal, 5000, async () => {
    const { sessions } = await call("GET", "/sessions", { sort: "bytes", limit: shownSessions });
    return sessionTable(sessions, "No client has a session yet.");
  });

  function update() {
    const { status, samples, error } = monitor;
    if (!status) return;
    patch(aboutLine, about(status));
    patch(figureList, figures(status, error ? undefined : samples.at(-1).rates));
    bridges.hidden = status.bridges.length === 0;
    patch(bridges, card("Bridges", bridgeList(status.bridges)));
    webhooks.hidden = !status.webhooks?.length;
    patch(webhooks, !webhooks.hidden && card("Webhooks", webhookTable(status.webhooks)));
    patch(dropped, reasons(status));
    for (const { show } of drawn) show(samples, error && brokerTime());
  }

  monitor.addEventListener("change", update, { signal });
  addEventListener("resize", update, { signal });
  queueMicrotask(update); // a chart has no width until it is on the page
  return {
    title: "Overview",
    content: [
      h("div", { class: "row spread" }, h("h1", {}, "Overview"), aboutLine),
      figureList, bridges, webhooks, chartGrid, card("Largest sessions", largest.element), card("Dropped since the start", dropped),
    ],
  };
}
