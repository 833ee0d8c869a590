// A Duebell client for Node.js 20, with no dependencies. It uses nothing but what http.md describes.
// `consume` is for ordinary queues. On a once queue a worker must call `begin` before its effect: see once.md.
//
//   import { Queue } from "./worker.mjs";
//   const emails = new Queue("emails");
//   await emails.schedule("welcome-7", { delay_ms: 5000, payload: { to: "a@example.org" } });
//   await emails.consume(async (event) => send(event.payload));
//
// Run as a program, it prints a queue's events:
//
//   DUEBELL_TOKEN=$(cat data/token) node docs/worker.mjs QUEUE [LEASE_MS]

import { existsSync, realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

const CALL_MS = 10_000;
const SILENCE_MS = 45_000; // The daemon writes at least every 15 s.

// The daemon said no, and would say so again. Any other error may pass, and its call may have committed.
export class Refused extends Error {}

function eventPath(id) {
  // A URL would resolve these to another route.
  if (id === "." || id === "..") throw new Refused('id: cannot be "." or ".."');
  return `/events/${encodeURIComponent(id)}`;
}

export class Queue {
  #base;
  #headers;

  constructor(name, { url = process.env.DUEBELL_URL ?? "http://127.0.0.1:7368", token = process.env.DUEBELL_TOKEN } = {}) {
    this.name = name;
    this.#base = `${url.replace(/\/$/, "")}/v1/queues/${encodeURIComponent(name)}`;
    this.#headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  }

  // `fields` are those of `PUT /events/{id}`. Resolves to `{outcome, event}`; the outcome may be "conflict".
  async schedule(id, fields) {
    return this.#call("PUT", eventPath(id), fields);
  }

  // Resolves to `{outcome, state}`.
  async cancel(id) {
    return this.#call("DELETE", eventPath(id));
  }

  // Acks each event for which `handle` returns, and fails each for which it throws. `handle` may see an event
  // twice, and then with the same `idempotency_key`. On SIGTERM or SIGINT, or else when `signal` aborts if you
  // pass one, it takes no more events, finishes those that it holds, and resolves.
  async consume(handle, { concurrency = 10, leaseMs = 30_000, signal } = {}) {
    const stop = new AbortController();
    const onSignal = () => stop.abort();
    const names = signal ? [] : ["SIGTERM", "SIGINT"];
    for (const name of names) process.once(name, onSignal);
    signal ??= stop.signal;
    const query = `batch_size=${concurrency}&max_in_flight=${concurrency}&lease_ms=${leaseMs}`;
    const running = new Set();
    try {
      while (!signal.aborted) {
        try {
          // Leases outlive a stream, so work that has begun goes on through a reconnect.
          for await (const { events, lease_ms } of this.#batches(query, signal)) {
            for (const event of events) {
              const work = this.#work(handle, event, lease_ms, signal).finally(() => running.delete(work));
              running.add(work);
            }
          }
        } catch (error) {
          if (error instanceof Refused) throw error;
          if (!signal.aborted) console.error(`reconnecting: ${error.cause?.message ?? error.message}`);
        }
        await pause(250 + Math.random() * 250, signal);
      }
    } finally {
      await Promise.all(running);
      for (const name of names) process.off(name, onSignal);
    }
  }

  async #request(path, options) {
    const response = await fetch(this.#base + path, { headers: this.#headers, ...options });
    if (response.ok || response.status === 409) return response;
    const { detail = `status ${response.status}` } = await response.json().catch(() => ({}));
    throw response.status >= 500 || response.status === 429 ? new Error(detail) : new Refused(detail);
  }

  async #call(method, path, fields) {
    const options = { method, body: JSON.stringify(fields), signal: AbortSignal.timeout(CALL_MS) };
    return (await this.#request(path, options)).json();
  }

  async *#batches(query, stop) {
    const hangUp = new AbortController();
    let leave = () => hangUp.abort();
    const onStop = () => leave();
    const silence = setTimeout(() => hangUp.abort(), SILENCE_MS);
    stop.addEventListener("abort", onStop);
    try {
      // A queue that does not exist yet answers 404 here, and the stream may create it.
      const status = await fetch(this.#base, { headers: this.#headers, signal: hangUp.signal });
      if ((await status.json()).once) throw new Refused(`${this.name} is a once queue`);
      const response = await this.#request(`/stream?${query}`, { signal: hangUp.signal });
      // Hanging up would leave a batch that is on its way leased. After this call the daemon ends the stream.
      const subscription = response.headers.get("Duebell-Subscription");
      leave = () => this.#call("POST", "/unsubscribe", { subscription }).catch(() => hangUp.abort());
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
      stop.removeEventListener("abort", onStop);
    }
  }

  async #work(handle, event, lease_ms, stop) {
    const done = new AbortController();
    const extending = (async () => {
      do await pause(lease_ms / 3, done.signal);
      while (!done.signal.aborted && (await this.#tell("extend", event, { lease_ms }, done.signal)) === "ok");
    })();
    let answer = ["ack", event, {}];
    try {
      await handle(event);
    } catch (error) {
      const text = error instanceof Error || typeof error === "string" ? String(error) : inspect(error);
      answer = ["fail", event, { error: text.slice(0, 500) }];
    }
    done.abort();
    const outcome = await this.#tell(...answer, stop);
    if (outcome !== "ok") console.error(`${event.id}: ${outcome}`);
    await extending;
  }

  // Ack, fail and extend are safe to repeat, so this goes on until the daemon answers. Once `stop` has aborted
  // it gives up after a while, and the event comes again when its lease ends.
  async #tell(verb, { id, lease }, fields, stop) {
    let giveUpAt = Infinity;
    for (;;) {
      try {
        return (await this.#call("POST", `/${verb}`, { items: [{ id, lease, ...fields }] })).results[0].outcome;
      } catch (error) {
        if (stop.aborted) giveUpAt = Math.min(giveUpAt, performance.now() + CALL_MS);
        if (error instanceof Refused || performance.now() > giveUpAt) return `cannot ${verb}: ${error.message}`;
        await sleep(250);
      }
    }
  }
}

function pause(ms, signal) {
  return sleep(ms, null, { signal }).catch(() => {});
}

const [, program = "", queue, leaseMs] = process.argv;
if (existsSync(program) && realpathSync(program) === fileURLToPath(import.meta.url)) {
  if (!queue) throw new Error("usage: node worker.mjs QUEUE [LEASE_MS]");
  await new Queue(queue).consume(
    async ({ id, attempt, payload }) => {
      console.log(JSON.stringify({ id, attempt }));
      await sleep(payload?.work_ms ?? 0);
      if (payload?.error) throw new Error(payload.error);
    },
    { leaseMs },
  );
}
