// Deadlines that lie ahead, and recurring events.

import { on } from "./api.js";
import { now } from "./daemon.js";
import { h } from "./dom.js";
import { address, chosenQueue, empty, eventLink, filters, heading, noSuchQueue, preview, queueField, table, when, whenExactly } from "./parts.js";
import { instant } from "./words.js";

const PAGE = 25;

export async function reminders(params) {
  const queue = chosenQueue(params, (each) => each.name.includes("remind"))?.name;
  if (!queue) return [heading("Reminders"), noSuchQueue(params.queue)];
  const [ahead, series] = await Promise.all([
    on(queue).get("deadlines", { from_ms: now(), limit: PAGE, cursor: params.deadlines }),
    on(queue).get("recurring", { limit: PAGE, cursor: params.recurring }),
  ]);
  const section = (title, headings, rows, cursors) =>
    rows.length > 0 && h("section.card",
      h("h2", title),
      table(headings, rows),
      Object.values(cursors)[0] && h("p", h("a", { href: address("reminders", { ...params, ...cursors }) }, "Next page")));
  const recurring = series.recurring.map((each) => seriesRow(queue, each));
  const deadlines = ahead.deadlines.map((each) => deadlineRow(queue, each));
  return [
    heading("Reminders", filters("reminders", queueField(queue))),
    section("Recurring events", ["Id", "Recurs", "Zone", "Next", "Catches up", "Payload"], recurring, { recurring: series.cursor })
      || empty(`Nothing recurs in ${queue}`, "For example:", `duebell recur ${queue} digest --cron "0 9 * * mon"`),
    section("Deadlines ahead", ["Id", "Deadline", "Reminders", "Payload"], deadlines, { deadlines: ahead.cursor })
      || empty(`No deadline lies ahead in ${queue}`, "For example:", `duebell remind ${queue} trial-42 --at 2040-03-04T17:00Z --before 7d,1d`),
  ];
}

function seriesRow(queue, { id, cron, every, zone, next_due_ms: nextMs, catch_up: catchUp, payload }) {
  const next = nextMs === null ? "never" : h("a", { href: eventLink(queue, `${id}.${nextMs}`).hash }, when(nextMs));
  return [h("span.id", id), cron ? h("code", cron) : `every ${every}`, zone, next, catchUp, preview(payload)];
}

function deadlineRow(queue, deadline) {
  const chip = ({ id, before, due_ms: dueMs }) =>
    h(dueMs > now() ? "a.badge.is-scheduled" : "a.badge", { href: eventLink(queue, id).hash, title: instant(dueMs) }, `${before} before`);
  const chips = deadline.reminders.flatMap((reminder) => [chip(reminder), " "]);
  const skipped = deadline.skipped.length > 0 && h("span.muted", `${deadline.skipped.join(", ")} skipped`);
  return [h("span.id", deadline.id), whenExactly(deadline.due_ms), [chips, skipped], preview(deadline.payload)];
}
