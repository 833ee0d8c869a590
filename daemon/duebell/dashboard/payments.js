// A once queue's doubts, and its latest reconciliation.

import { isId, on } from "./api.js";
import { daemon, may } from "./daemon.js";
import { h } from "./dom.js";
import { address, badge, button, chosenQueue, empty, failedReconciliation, eventLink, filters, heading, noSuchQueue, queueField, seesAll, table, when } from "./parts.js";
import { knownOf, resolve } from "./resolving.js";
import { instant, money, number, plain, plural } from "./words.js";

const MOST_SHOWN = 25;

export async function payments(params) {
  const queues = daemon.queues.filter((queue) => queue.once);
  if (!queues.length) {
    const advice = "A once queue is for effects that must never happen twice. Name one in the config:";
    return [heading("Payments"), seesAll() ? empty("There is no once queue", advice, "[queues.charges]\nonce = true") : noSuchQueue()];
  }
  const queue = chosenQueue(params, (each) => each.counts.in_doubt, queues);
  if (!queue) return [heading("Payments"), noSuchQueue(params.queue)];
  const list = (state) => on(queue.name).get("events", { state, limit: MOST_SHOWN });
  const [latest, inDoubt, settling] = await Promise.all([
    queue.payments && on(queue.name).find("reconciliation"), list("in_doubt"), list("settling"),
  ]);
  return [
    heading("Payments", filters("payments", queueField(queue.name, queues))),
    queue.payments && h("section.card", h("h2", "Latest reconciliation"), failedReconciliation(queue), reconciliation(queue.name, latest)),
    doubts(queue, "in_doubt", inDoubt) || empty("Nothing is in doubt", "An event is in doubt when it may have been sent, and no answer says so."),
    doubts(queue, "settling", settling),
  ];
}

function doubts(queue, state, { events, cursor }) {
  const doubt = (event) =>
    h("article.doubt", { "data-key": event.id },
      h("div.title",
        h("h3", eventLink(queue.name, event.id)),
        queue.payments && order(event.payload),
        event.first_sent_ms !== null && h("span.muted", "sent ", when(event.first_sent_ms)),
        may("consume") && button("Resolve", () => resolve(event, queue), "small")),
      knownOf(event, queue));
  return events.length > 0 && h("section.card",
    h("h2", state === "settling" ? "Settling" : "In doubt"),
    events.map(doubt),
    cursor && h("p", h("a", { href: address("events", { queue: queue.name, state }) }, `See all ${number(queue.counts[state])}`)));
}

function order(payment) {
  const { kind = "charge", amount, party } = payment;
  return h("span", h("strong", money(payment)), ` ${kind}, ${party} `, h("span.muted", `(${amount} in minor units)`));
}

function reconciliation(queue, latest) {
  if (!latest) return h("p.muted", "There has been none. Set ", h("code", "reconcile_every"), ", or run ", h("code", `duebell reconcile ${queue}`), ".");
  const { total, findings } = latest;
  const row = ({ kind, id, detail, mended }) => [isId(id) ? eventLink(queue, id) : id, plain(kind), detail, badge(mended ? "mended" : "open")];
  return [
    h(findings.every((finding) => finding.mended) ? "p.condition.is-well" : "p.condition.is-late",
      h("strong", total ? `${plural(total, "finding")}.` : "Everything agrees."),
      " Run ", when(latest.at_ms), ` by ${latest.by}, for ${instant(latest.from_ms)} to ${instant(latest.to_ms)}.`),
    total > 0 && table(["Id", "Finding", "Detail", "State"], findings.map(row)),
    total > findings.length && h("p.muted", `These are the first ${findings.length}. `, h("code", "duebell reconcile"), " prints them all."),
  ];
}
