// Dead events, grouped by their last error.

import { on } from "./api.js";
import { may } from "./daemon.js";
import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { button, chosenQueue, empty, eventLink, filters, heading, noSuchQueue, queueField, when } from "./parts.js";
import { number, plural } from "./words.js";

const PAGE = 1000;
const MOST_PAGES = 5;
const MOST_GROUPS = 50;
const WORD = /[\w-]+(\.[\w-]+)*/g;
const IDS_SHOWN = 8;

export async function dead(params) {
  const queue = chosenQueue(params, (each) => each.counts.dead);
  if (!queue) return [heading("Dead events"), noSuchQueue(params.queue)];
  const events = await readDead(queue.name);
  const total = events.isPartial ? queue.counts.dead : events.length;
  const which = events.isPartial ? { all: true } : { ids: events.map((event) => event.id) };
  const all = events.length > 0 && may("admin") && button(`Retry all ${number(total)}`, () => retry(queue, which));
  const groups = [...Map.groupBy(events, kindOfError)].sort((a, b) => b[1].length - a[1].length);
  return [
    heading("Dead events", filters("dead", queueField(queue.name), all)),
    !events.length && empty(`Nothing in ${queue.name} is dead`, "An event goes dead when it runs out of attempts, or fails for good."),
    events.isPartial && h("p.muted", `These groups are of the first ${number(events.length)} of ${number(total)}.`),
    groups.slice(0, MOST_GROUPS).map(([error, members]) => group(queue, error, members)),
    groups.length > MOST_GROUPS && h("p.muted", `${plural(groups.length - MOST_GROUPS, "smaller group")} left out.`),
  ];
}

async function readDead(queue) {
  const events = [];
  let cursor = "";
  for (let pages = 0; pages < MOST_PAGES && cursor !== null; pages++) {
    const page = await on(queue).get("events", { state: "dead", limit: PAGE, cursor });
    events.push(...page.events);
    cursor = page.cursor;
  }
  return Object.assign(events, { isPartial: cursor !== null });
}

/** Without the event's id and long numbers, which would make each error its own group. Status codes stay. */
function kindOfError({ id, error }) {
  const isParticular = (word) => word === id || /\d{4}/.test(word) || (word.length > 11 && /\d/.test(word));
  if (!error) return "No error was given";
  const isOneWord = id.match(WORD)?.[0] === id;
  return (isOneWord ? error : error.replaceAll(id, "…")).replace(WORD, (word) => (isParticular(word) ? "…" : word));
}

function group(queue, error, events) {
  const ids = events.map((event) => event.id);
  const latestMs = Math.max(...events.map((event) => event.finished_ms));
  return h("section.card", { "data-key": error },
    h("div.title",
      h("h2", plural(ids.length, "event")),
      h("span.muted", "latest ", when(latestMs)),
      may("admin") && button(`Retry ${number(ids.length)}`, () => retry(queue, { ids }), "small")),
    h("pre.error", error),
    h("p.counts",
      ids.slice(0, IDS_SHOWN).map((id) => eventLink(queue.name, id)),
      ids.length > IDS_SHOWN && h("span", `and ${number(ids.length - IDS_SHOWN)} more`)));
}

function retry(queue, which) {
  async function act() {
    let [retried, answer] = [0, {}];
    do {
      answer = await on(queue.name).post("retry", { ...which, cursor: answer.cursor });
      retried += answer.results.filter((result) => result.outcome === "ok").length;
    } while (answer.more);
    return `Retried ${plural(retried, "event")}.`;
  }
  const effect = `Each becomes due at once, with a fresh budget of attempts.${queue.payments ? " Money will move." : ""}`;
  const what = which.all ? "every event that is dead by now" : plural(which.ids.length, "event");
  ask({ title: `Retry ${what} in ${queue.name}?`, body: h("p", effect), verb: "Retry", isGrave: queue.once, act });
}
