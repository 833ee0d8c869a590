// A Duebell worker for Node.js 20, with no dependencies. It uses nothing but what http.md describes.
// It is for ordinary queues. On a once queue a worker must call `begin` before its effect: see once.md.
//
//   DUEBELL_TOKEN=$(cat data/token) node docs/worker.mjs QUEUE [LEASE_MS]

import { setTimeout as sleep } from "node:timers/promises";

const [queue, leaseMs = "30000"] = process.argv.slice(2);
const base = `${process.env.DUEBELL_URL ?? "http://127.0.0.1:7368"}/v1/queues/${queue}`;
const headers = { Authorization: `Bearer ${process.env.DUEBELL_TOKEN}` };
const SILENCE_MS = 45_000; // The daemon writes at least every 15 s.

// Your work goes here. It may see an event twice, and then with the same `idempotency_key`.
async function handle({ id, attempt, payload }) {
  console.log(JSON.stringify({ id, attempt }));
  await sleep(payload?.work_ms ?? 0);
  if (payload?.error) throw new Error(payload.error);
}

class Refused extends Error {}

async function request(path, options) {
  const response = await fetch(base + path, { headers, ...options });
  if (response.status >= 500) throw new Error(`status ${response.status}`);
  if (!response.ok) throw new Refused((await response.json()).detail);
  return response;
}

// Ack, fail and extend are safe to repeat, so this goes on until the daemon answers.
async function tell(verb, { id, lease }, fields = {}) {
  const body = JSON.stringify({ items: [{ id, lease, ...fields }] });
  for (;;) {
    try {
      const response = await request(`/${verb}`, { method: "POST", body, signal: AbortSignal.timeout(10_000) });
      return (await response.json()).results[0].outcome;
    } catch (error) {
      if (error instanceof Refused) throw error;
      await sleep(250);
    }
  }
}

async function work(event, lease_ms) {
  let isWorking = true;
  (async () => {
    do await sleep(lease_ms / 3);
    while (isWorking && (await tell("extend", event, { lease_ms })) === "ok");
  })();
  const error = await handle(event).then(() => null, String);
  isWorking = false;
  const outcome = await (error === null ? tell("ack", event) : tell("fail", event, { error }));
  if (outcome !== "ok") console.error(`${event.id}: ${outcome}`);
}

async function* batches() {
  const hangUp = new AbortController();
  const silence = setTimeout(() => hangUp.abort(), SILENCE_MS);
  try {
    const status = await fetch(base, { headers, signal: hangUp.signal });
    if ((await status.json()).once) throw new Refused(`${queue} is a once queue`);
    const response = await request(`/stream?batch_size=10&max_in_flight=10&lease_ms=${leaseMs}`, { signal: hangUp.signal });
    console.error("subscribed");
    let rest = "";
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      silence.refresh();
      const lines = (rest + text).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    }
  } finally {
    clearTimeout(silence);
  }
}

for (;;) {
  try {
    // Leases outlive a stream, so work that has begun goes on through a reconnect.
    for await (const { events, lease_ms } of batches()) events.forEach((event) => work(event, lease_ms));
  } catch (error) {
    if (error instanceof Refused) throw error;
    console.error(`reconnecting: ${error.cause?.message ?? error.message}`);
  }
  await sleep(250 + Math.random() * 250);
}
