// Polls the broker's status, and keeps the last minutes of it for the charts.

import { ApiError, call, noAnswer } from "./api.js";
import { repeat } from "./live.js";

const intervalMilliseconds = 1000;
// A poll that takes longer is an outage until it is answered.
const overdueMilliseconds = 2000;
export const keptSeconds = 300;

// monitor has a "change" event after each poll, and each second while one is overdue.
export const monitor = Object.assign(new EventTarget(), {
  status: undefined,
  // error is why the status is out of date, if it is.
  error: undefined,
  // Each sample has a time, a status and, unless it follows a gap, the rates since the last.
  samples: [],
});

let skewMilliseconds = 0;

// brokerTime goes by the broker's clock, which need not agree with the browser's.
export const brokerTime = () => Date.now() + skewMilliseconds;
export const secondsSince = (time) => (brokerTime() - Date.parse(time)) / 1000;

function ratesBetween(before, after) {
  const seconds = (Date.parse(after.now) - Date.parse(before.now)) / 1000;
  if (before.started_at !== after.started_at || seconds <= 0) return undefined;
  // A cluster's sums jump when a node comes or goes, and fall when one has started again.
  if (String(before.nodes) !== String(after.nodes) || after.syncs < before.syncs) return undefined;
  const rate = (from, to) => (to - (from ?? 0)) / seconds;
  const syncs = after.syncs - before.syncs;
  return {
    received: rate(before.received_messages, after.received_messages),
    delivered: rate(before.delivered_messages, after.delivered_messages),
    dropped: Object.fromEntries(
      Object.entries(after.dropped_messages).map(([reason, n]) => [reason, rate(before.dropped_messages[reason], n)]),
    ),
    syncMilliseconds: syncs > 0 ? (1000 * (after.sync_seconds - before.sync_seconds)) / syncs : undefined,
  };
}

function record(status) {
  const time = Date.parse(status.now);
  const rates = monitor.status && !monitor.error ? ratesBetween(monitor.status, status) : undefined;
  const kept = monitor.samples.filter((sample) => sample.time < time && sample.time >= time - keptSeconds * 1000);
  skewMilliseconds = time - Date.now();
  Object.assign(monitor, { status, error: undefined, samples: [...kept, { time, status, rates }] });
}

export function watchStatus(signal) {
  Object.assign(monitor, { status: undefined, error: undefined, samples: [] });

  function report(result) {
    if (signal.aborted) return;
    if (result instanceof ApiError) monitor.error = result;
    else record(result);
    monitor.dispatchEvent(new Event("change"));
  }

  repeat(signal, intervalMilliseconds, async () => {
    let timer = setTimeout(function overdue() {
      report(new ApiError(0, noAnswer));
      timer = setTimeout(overdue, intervalMilliseconds);
    }, overdueMilliseconds);
    const result = await call("GET", "/status").catch((error) => error);
    clearTimeout(timer);
    report(result);
  });
}
