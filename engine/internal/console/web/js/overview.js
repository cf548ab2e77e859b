// The first page: the broker's figures, its charts and its largest sessions.

import { call } from "./api.js";
import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { amount, bytes, count, counted, span } from "./format.js";
import { live } from "./live.js";
import { sessionTable } from "./sessions.js";
import { monitor, secondsSince } from "./status.js";
import { card, muted } from "./widgets.js";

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

function figures({ status, rates }) {
  const perSecond = (rate) => (rate === undefined ? "–" : `${amount(rate)}/s`);
  return [
    ["Connections", count(status.connections), counted(status.offline_sessions, "offline session")],
    ["Received", perSecond(rates?.received), `${count(status.received_messages)} in all`],
    ["Delivered", perSecond(rates?.delivered), `${count(status.delivered_messages)} in all`],
    ["Queued", count(status.queued_messages), bytes(status.queued_bytes)],
    ["Dropped", perSecond(rates && sum(Object.values(rates.dropped))), `${count(sum(Object.values(status.dropped_messages)))} in all`],
    ["Retained", count(status.retained_messages), bytes(status.retained_bytes)],
  ].map(([label, figure, detail]) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, figure), h("dd", {}, detail)));
}

function about(status) {
  return [
    `version ${status.version}`, `up ${span(secondsSince(status.started_at))}`, counted(status.shards, "shard"),
    counted(status.subscriptions, "subscription"), `sync ${status.sync}`,
  ].join(" · ");
}

export function overviewPage(_, signal) {
  const aboutLine = muted();
  const figureList = h("dl", { class: "figures" });
  const drawn = charts.map(chart);
  const chartGrid = h("div", { class: "columns" }, drawn.map(({ element }) => element));
  const largest = live(signal, 5000, async () => {
    const { sessions } = await call("GET", "/sessions", { sort: "bytes", limit: shownSessions });
    return sessionTable(sessions, "No client has a session yet.");
  });

  function update() {
    if (!monitor.status) return;
    patch(aboutLine, about(monitor.status));
    patch(figureList, figures(monitor.samples.at(-1)));
    for (const { show } of drawn) show(monitor.samples);
  }

  monitor.addEventListener("change", update, { signal });
  addEventListener("resize", update, { signal });
  queueMicrotask(update); // a chart has no width until it is on the page
  return {
    title: "Overview",
    content: [
      h("div", { class: "row spread" }, h("h1", {}, "Overview"), aboutLine),
      figureList, chartGrid, card("Largest sessions", largest.element),
    ],
  };
}
