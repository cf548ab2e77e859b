// Polls the broker's status, and keeps the last minutes of it for the charts.

import { ApiError, call } from "./api.js";
import { repeat } from "./live.js";

const intervalMilliseconds = 1000;
export const keptSeconds = 300;

// monitor has a "change" event after each poll.
export const monitor = Object.assign(new EventTarget(), {
  status: undefined,
  // error is why the last poll failed, if it did.
  error: undefined,
  // Each sample has a time, a status and, unless it follows a gap, the rates since the last.
  samples: [],
});

let skewMilliseconds = 0;

// secondsSince goes by the broker's clock, which need not agree with the browser's.
export function secondsSince(time) {
  return (Date.now() + skewMilliseconds - Date.parse(time)) / 1000;
}

function ratesBetween(before, after) {
  const seconds = (Date.parse(after.now) - Date.parse(before.now)) / 1000;
  if (before.started_at !== after.started_at || seconds <= 0) return undefined;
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
  repeat(signal, intervalMilliseconds, async () => {
    const result = await call("GET", "/status").catch((error) => error);
    if (signal.aborted) return;
    if (result instanceof ApiError) monitor.error = result;
    else record(result);
    monitor.dispatchEvent(new Event("change"));
  });
}
