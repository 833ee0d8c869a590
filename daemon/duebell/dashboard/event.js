// One event: what it is, what has happened to it, and what can be done with it.

import { eventPath, isId, on } from "./api.js";
import { may, now } from "./daemon.js";
import { ask, expect } from "./dialogs.js";
import { h } from "./dom.js";
import { address, badge, button, chosenQueue, empty, facts, field, heading, noSuchQueue, whenExactly } from "./parts.js";
import { isDoubtful, knownOf, resolve } from "./resolving.js";
import { duration } from "./words.js";

const ENDINGS = { acked: "succeeded", failed: "failed", expired: "lost its lease", cancelled: "was cancelled" };
const LONGEST_INDENTED = 20_000;
const ENDS = { done: "Done", dead: "Went dead", cancelled: "Cancelled" };

export async function detail(params) {
  const queue = chosenQueue(params, () => 0);
  if (!queue) return [heading("Event"), noSuchQueue(params.queue)];
  const event = isId(params.id ?? "") && (await on(queue.name).find(eventPath(params.id)));
  if (!event) return [heading("Event"), empty(`${queue.name} has no such event`, "A finished one stays only for the queue's retention.")];
  const tagLink = (text) => [h("a", { href: address("events", { queue: queue.name, text }) }, text), " "];
  return [
    heading([h("span.id", event.id), " ", badge(event.state)], h("div.actions", actions(event, queue))),
    h("div.columns",
      h("div",
        h("section.card", h("h2", "Details"), facts(
          ["Queue", h("a", { href: address("events", { queue: queue.name }) }, queue.name)],
          ["Due", whenExactly(event.due_ms)],
          ["First due", +event.asked_ms !== +event.due_ms && whenExactly(event.asked_ms)],
          ["Tags", event.tags.length > 0 && event.tags.map(tagLink)],
          ["Group", event.group],
          ["Key", h("code", event.idempotency_key)],
          ["Revision", event.revision !== null && JSON.stringify(event.revision)],
          ["Reminder", event.deadline_id && [`${event.before} before ${event.deadline_id}: `, whenExactly(event.deadline_ms)]],
          ["Series", event.recurring_id],
          ["Known", isDoubtful(event) && knownOf(event, queue)])),
        json("Payload", event.payload),
        event.result !== null && json("Result", event.result),
        event.next && json(["Next, due ", whenExactly(event.next.due_ms)], event.next.payload)),
      h("section.card", h("h2", "Timeline"), h("ol.timeline", timeline(event)))),
  ];
}

function json(title, value) {
  const compact = JSON.stringify(value);
  const text = compact.length > LONGEST_INDENTED ? compact : JSON.stringify(value, null, 2);
  return h("section.card", h("h2", title), h("pre", { tabindex: 0 }, text));
}

function timeline(event) {
  const step = (kind, title, ms, error) => h(`li.is-${kind}`, h("strong", title), h("span", whenExactly(ms)), error && h("pre", error));
  const attempt = ({ number, ending, started_ms: startedMs, ended_ms: endedMs, error }) => {
    const title = number ? `Attempt ${number} ${ENDINGS[ending]} after ${duration(Math.max(0, endedMs - startedMs))}` : "Skipped";
    return step(ending, title, startedMs, error);
  };
  return [
    event.attempts[0]?.number > 1 && h("li", h("span.muted", "Earlier attempts are not kept.")),
    event.attempts.map(attempt),
    event.lease_ends_ms !== null && step("leased", `Attempt ${event.attempt} is under way`, event.lease_started_ms),
    event.state === "scheduled" && step("scheduled", `Attempt ${event.attempt + 1} is due`, event.due_ms),
    isDoubtful(event) && h("li.is-in_doubt", h("strong", event.state === "settling" ? "The gateway will decide" : "The outcome is unknown")),
    event.finished_ms !== null && step(event.state, ENDS[event.state], event.finished_ms),
  ];
}

function actions(event, queue) {
  const isScheduled = event.state === "scheduled";
  const isDerived = Boolean(event.deadline_id || event.recurring_id);
  const isMovable = isScheduled && may("admin") && !(isDerived && queue.once && !event.attempt);
  const isCancellable = !["done", "cancelled"].includes(event.state) && !event.cancel_requested;
  return [
    isMovable && event.due_ms > now() && button("Run now", () => runNow(event, queue), "primary"),
    isMovable && !isDerived && button("Reschedule", () => reschedule(event, queue)),
    event.state === "dead" && may("admin") && button("Retry", () => retry(event, queue), "primary"),
    isDoubtful(event) && may("consume") && button("Resolve", () => resolve(event, queue), "primary"),
    isCancellable && may("schedule") && button("Cancel event", () => cancel(event, queue)),
  ];
}

function runNow({ id }, queue) {
  ask({
    title: `Run ${id} of ${queue.name} now?`,
    body: h("p", queue.once ? "Its effect cannot be taken back." : "It becomes due at once, with the same payload and key."),
    verb: "Run now",
    isGrave: queue.once,
    act: async () => expect(await on(queue.name).post("reschedule", { id, delay_ms: 0 }), `${id} is due now.`),
  });
}

function reschedule({ id, due_ms: dueMs }, queue) {
  const due = new Date(dueMs);
  const value = due < Date.UTC(9999, 0) && new Date(due - due.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  ask({
    title: `Reschedule ${id} of ${queue.name}`,
    body: field(`Due at (${zone})`, h("input", { type: "datetime-local", name: "at", step: 1, value, required: true })),
    verb: "Reschedule",
    async act({ at }) {
      if (new Date(at) <= now()) throw new Error("That time has passed. To make it due at once, use Run now.");
      return expect(await on(queue.name).post("reschedule", { id, at: new Date(at).toISOString() }), `Rescheduled ${id}.`);
    },
  });
}

function retry({ id }, queue) {
  ask({
    title: `Retry ${id} of ${queue.name}?`,
    body: h("p", "It becomes due at once, with a fresh budget of attempts."),
    verb: "Retry",
    isGrave: queue.once,
    act: async () => expect((await on(queue.name).post("retry", { ids: [id] })).results[0], `${id} is due now.`),
  });
}

function cancel({ id }, queue) {
  ask({
    title: `Cancel ${id} of ${queue.name}?`,
    body: h("p", queue.once ? "Its id can never be scheduled again." : "It will not be delivered again, unless it is scheduled anew."),
    verb: "Cancel event",
    isGrave: true,
    act: async () => expect(await on(queue.name).delete(eventPath(id)), null, "cancelled", "cancelled_in_flight", "too_late"),
  });
}
