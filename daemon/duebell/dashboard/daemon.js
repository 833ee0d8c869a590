// What the page knows of the daemon: who is signed in, each queue's status, and their recent past.

import { call } from "./api.js";

export const HISTORY_MS = 180_000;
const SMOOTHING = 3;
const MOST_SAMPLES = 100_000;

export const daemon = { caller: null, queues: [], heardAt: null };
const histories = new Map();
let clockAheadMs = 0;

export const now = () => Date.now() + clockAheadMs;
export const may = (scope) => daemon.caller.scopes.some((own) => own === scope || own === "admin");
export const historyOf = (queue) => histories.get(queue.name);

export async function poll() {
  daemon.caller ??= await call("GET", "caller");
  daemon.queues = (await call("GET", "queues")).queues;
  daemon.heardAt = Date.now();
  if (daemon.queues.length) clockAheadMs = daemon.queues.at(-1).now_ms - daemon.heardAt;
  daemon.queues.forEach(remember);
}

function remember(queue) {
  const samples = (historyOf(queue) ?? [])
    .filter((sample) => sample.at > queue.now_ms - HISTORY_MS)
    .slice(-Math.ceil(MOST_SAMPLES / daemon.queues.length));
  const earlier = samples.at(-SMOOTHING) ?? samples[0];
  const { now_ms: at, delivered, total_late_ms: totalLate } = queue;
  // The totals start again when the daemon does.
  const count = earlier && at > earlier.at && delivered >= earlier.delivered ? delivered - earlier.delivered : null;
  samples.push({
    at,
    delivered,
    totalLate,
    scheduled: queue.counts.scheduled,
    lag: queue.lag_ms,
    throughput: count === null ? null : (1000 * count) / (at - earlier.at),
    lateness: count ? Math.max(0, totalLate - earlier.totalLate) / count : null,
  });
  histories.set(queue.name, samples);
}
