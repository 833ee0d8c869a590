// Finding events by id or tag, and paging through a queue.

import { eventPath, isId, isTag, on } from "./api.js";
import { daemon } from "./daemon.js";
import { h } from "./dom.js";
import { address, badge, chosenQueue, empty, eventLink, field, filters, heading, noSuchQueue, preview, queueField, select, table, when } from "./parts.js";
import { plain } from "./words.js";

const STATES = ["scheduled", "leased", "dispatching", "settling", "in_doubt", "done", "dead", "cancelled"];
const PAGE = 50;
const MOST_QUEUES = 50;

export async function search(params) {
  if (!daemon.queues.length) return [heading("Events"), noSuchQueue()];
  const text = params.text?.trim();
  const input = h("input", { type: "search", name: "text", id: "text", value: text, spellcheck: "false", autocapitalize: "off" });
  const controls = filters("events",
    field("Id or tag", input),
    queueField(params.queue, daemon.queues, ["", "All queues"]),
    field("State", select("state", [["", "Any"], ...STATES.map((state) => [state, plain(state)])], params.state)),
    h("button.primary", "Find"));
  return [heading("Events", controls), await results(params, text)];
}

async function results(params, text) {
  if (params.queue && !chosenQueue(params)) return noSuchQueue(params.queue);
  if (text && !isId(text)) return empty("That is neither an id nor a tag", 'They have up to 200 characters and no control character, and are not "." or "..".');
  const queues = params.queue ? [params.queue] : daemon.queues.slice(0, MOST_QUEUES).map((queue) => queue.name);
  const pages = await Promise.all(queues.map((queue) => look(queue, text, params)));
  const events = pages.flatMap((page) => page.events).sort((a, b) => (b.id === text) - (a.id === text) || a.due_ms - b.due_ms);
  const hasMore = events.length > PAGE + 1 || pages.some((page) => page.cursor);
  const unsearched = !params.queue && daemon.queues.length > MOST_QUEUES && `Only the first ${MOST_QUEUES} queues were searched.`;
  if (!events.length) {
    return empty("No event matches", unsearched || "Ids and tags must match exactly. Finished events stay only for their queue's retention.");
  }
  const row = (event) => [
    eventLink(event.queue, event.id), event.queue, badge(event.state), when(event.due_ms), event.tags.join(", "), preview(event.payload),
  ];
  const more = params.queue
    ? h("a", { href: address("events", { ...params, cursor: pages[0].cursor }) }, "Next page")
    : "These are the earliest. Choose a queue to page through the rest.";
  return h("section.card",
    table(["Id", "Queue", "State", "Due", "Tags", "Payload"], events.slice(0, PAGE + 1).map(row)),
    hasMore && h("p.muted", more),
    unsearched && h("p.muted", unsearched));
}

async function look(queue, text, { state, from_ms, cursor }) {
  const [named, page] = await Promise.all([
    text && !cursor && on(queue).find(eventPath(text)),
    !text || isTag(text) ? on(queue).get("events", { tag: text, state, from_ms, cursor, limit: PAGE }) : { events: [] },
  ]);
  const isWanted = named && (!state || named.state === state) && !page.events.some((event) => event.id === text);
  return isWanted ? { ...page, events: [named, ...page.events] } : page;
}
