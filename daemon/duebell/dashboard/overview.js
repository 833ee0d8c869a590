// Every queue at a glance.

import { on } from "./api.js";
import { sparkline } from "./charts.js";
import { daemon, historyOf, may } from "./daemon.js";
import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { address, badge, button, empty, failedReconciliation, field, filters, heading, noSuchQueue } from "./parts.js";
import { BLOCKED, duration, number, plain, plural, relative } from "./words.js";

const MOST_CARDS = 24;
const MOST_OVERDUE = 100_000;
const NOTICEABLE_LAG_MS = 1000;
const VIEW_OF = { dead: "dead", in_doubt: "payments", settling: "payments" };
const ALWAYS_SHOWN = ["scheduled", "leased", "done", "dead"];

const isLate = (queue) => queue.lag_ms >= NOTICEABLE_LAG_MS;
const trouble = (queue) => (queue.counts.in_doubt ? 3 : isLate(queue) ? 2 : queue.counts.dead || queue.paused || queue.reconciliation_error ? 1 : 0);

export function overview({ name = "" }) {
  const { queues } = daemon;
  if (!queues.length) return [heading("Overview"), noSuchQueue()];
  const matching = queues.filter((queue) => queue.name.includes(name.trim()));
  const shown = new Set(matching.toSorted((a, b) => trouble(b) - trouble(a) || b.lag_ms - a.lag_ms).slice(0, MOST_CARDS));
  const search = field("Queues named", h("input", { type: "search", name: "name", id: "name", value: name }));
  return [
    heading("Overview", queues.length > MOST_CARDS && filters("overview", search)),
    totals(queues),
    h("div.cards", matching.filter((queue) => shown.has(queue)).map(card)),
    !matching.length && empty("No queue has such a name", "Case matters."),
    shown.size < matching.length && h("p.muted", `Of ${number(matching.length)} queues, these ${shown.size} most need a look.`),
  ];
}

function totals(queues) {
  const sum = (amount) => queues.reduce((total, queue) => total + (amount(queue) ?? 0), 0);
  const tile = (label, value, view, isAlarm) =>
    h(view && may("read") ? "a.tile" : "div.tile", { href: view && address(view) },
      h("span", label), h(isAlarm && value ? "strong.alarm" : "strong", number(value)));
  return h("div.tiles",
    tile("Scheduled", sum((queue) => queue.counts.scheduled), "forecast"),
    tile("Delivered a second", sum((queue) => historyOf(queue).at(-1).throughput)),
    tile("Late queues", sum(isLate), null, true),
    tile("Dead", sum((queue) => queue.counts.dead), "dead", true),
    tile("In doubt", sum((queue) => queue.counts.in_doubt), "payments", true));
}

function card(queue) {
  const samples = historyOf(queue);
  const counts = Object.entries(queue.counts).filter(
    ([state, count]) => ALWAYS_SHOWN.includes(state) || (count && VIEW_OF[state]));
  const countLink = ([state, count]) =>
    h(may("read") ? "a" : "span", { href: address(VIEW_OF[state] ?? "events", { queue: queue.name, state }) },
      h(count && ["dead", "in_doubt"].includes(state) ? "strong.alarm" : "strong", number(count)), ` ${plain(state)}`);
  return h("section.card", { "data-key": queue.name, "aria-label": queue.name },
    h("div.title",
      h("h2", queue.name),
      queue.once && badge(queue.payments ? "payments" : "once"),
      may("admin") && button(queue.paused ? "Resume" : "Pause", () => toggle(queue), "small")),
    condition(queue),
    failedReconciliation(queue),
    h("div.sparks",
      sparkline("Scheduled", samples, "scheduled", number),
      sparkline("Lag", samples, "lag", duration),
      sparkline("Throughput", samples, "throughput", (rate) => `${number(rate)}/s`),
      sparkline("Lateness", samples, "lateness", duration)),
    h("p.counts", counts.map(countLink)));
}

function condition(queue) {
  const reason = queue.blocked_by ?? queue.paused_for ?? (queue.paused ? "paused" : null);
  const why = BLOCKED[reason] ?? (reason ? plain(reason) : "It is catching up.");
  if (isLate(queue)) {
    const waiting = `${queue.overdue < MOST_OVERDUE ? "" : "Over "}${plural(queue.overdue, "event")} overdue.`;
    return h("p.condition.is-late", h("strong", waiting), ` ${why}`);
  }
  if (queue.paused) return h("p.condition.is-late", why);
  if (queue.next_due_ms === null) return h("p.condition", "Nothing is scheduled.");
  const next = queue.next_due_ms - queue.now_ms < 1000 ? "within a second" : relative(queue.next_due_ms);
  return h("p.condition.is-well", h("strong", "On time."), ` Next due ${next}. ${plural(queue.subscribers, "subscriber")}.`);
}

function toggle({ name, paused, paused_for: pausedFor, overdue }) {
  const verb = paused ? "Resume" : "Pause";
  const effect = paused ? `${plural(overdue, "overdue event")} will go out.` : "It will deliver nothing. Scheduling goes on.";
  ask({
    title: `${verb} ${name}?`,
    body: [pausedFor && h("p", BLOCKED[pausedFor]), h("p", effect)],
    verb,
    isGrave: Boolean(pausedFor),
    act: () => on(name).post(verb.toLowerCase()).then(() => `${verb}d ${name}.`),
  });
}
