// What falls due in the next hour, day or month.

import { on } from "./api.js";
import { barChart } from "./charts.js";
import { h } from "./dom.js";
import { address, chosenQueue, empty, field, filters, heading, noSuchQueue, queueField, select, table, whenExactly } from "./parts.js";
import { duration, instant, number, plural } from "./words.js";

const CLOCK = { timeStyle: "short" };
const SPANS = {
  hour: { words: "the next hour", tick: CLOCK },
  day: { words: "the next day", tick: CLOCK },
  month: { words: "the next 30 days", tick: { month: "short", day: "numeric" } },
};
const TICKS = 6;

export async function forecast(params) {
  const queue = chosenQueue(params, (each) => each.counts.scheduled);
  if (!queue) return [heading("Forecast"), noSuchQueue(params.queue)];
  const span = Object.hasOwn(SPANS, params.span) ? params.span : "day";
  const controls = filters("forecast",
    queueField(queue.name),
    field("Span", select("span", Object.keys(SPANS).map((name) => [name, `Next ${name}`]), span)),
    field("Try a rate", h("input.short", { name: "rate", id: "rate", value: params.rate, placeholder: "200/s" })),
    h("button", "Show"));
  const body = await on(queue.name).get("forecast", { span, rate: params.rate }).then(
    (answer) => describe(queue.name, SPANS[span], answer),
    (error) => (error.status === 422 ? h("p.problem", error.message) : Promise.reject(error)));
  return [heading("Forecast", controls), body];
}

function describe(queue, span, answer) {
  const { from_ms: fromMs, step_ms: stepMs, counts, spikes, overdue } = answer;
  const total = counts.reduce((sum, count) => sum + count);
  if (!total && !overdue) {
    return empty(`Nothing falls due in ${span.words}`, "Try a longer span. Of a recurring event, only the next occurrence counts.");
  }
  const bars = counts.map((value, index) => {
    const startMs = fromMs + index * stepMs;
    const numbers = spikes.flatMap((spike, at) => (spike.from_ms < startMs + stepMs && spike.to_ms > startMs ? [at + 1] : []));
    return {
      value,
      title: `${plural(value, "event")} from ${instant(startMs, { dateStyle: "medium", ...CLOCK })}`,
      tick: index % (counts.length / TICKS) === 0 && instant(startMs, span.tick),
      mark: numbers.length > 0 && (numbers.length > 1 ? `${numbers[0]}–${numbers.at(-1)}` : String(numbers[0])),
    };
  });
  const summary = `${answer.estimated ? "About " : ""}${plural(total, "event")} in ${span.words}`;
  return [
    h("section.card",
      h("h2", summary),
      h("p.muted", `Each bar is ${duration(stepMs)}.`, overdue > 0 && ` ${number(overdue)} more are overdue.`),
      barChart(summary, bars)),
    h("section.card", h("h2", "Spikes"), spikes.length ? spikeTable(queue, answer) : h("p.muted", "No minute stands out.")),
  ];
}

function spikeTable(queue, { spikes, per_second: perSecond }) {
  const row = (spike, index) => [
    h("strong.alarm", String(index + 1)),
    whenExactly(spike.from_ms),
    h("a", { href: address("events", { queue, state: "scheduled", from_ms: spike.from_ms }) }, number(spike.events)),
    duration(spike.to_ms - spike.from_ms),
    spike.drain_ms === null ? "No limit" : h("strong", duration(spike.drain_ms)),
  ];
  const note = perSecond === null
    ? "Nothing limits this queue, so its consumers set the pace. Try a rate to see how long they would need."
    : `At ${Number(perSecond.valueOf().toPrecision(3))} events a second, if consumers keep up, and counting the events ahead.`;
  return [table(["Spike", "Starts", "Events", "Due within", "Drains in"], spikes.map(row)), h("p.muted", note)];
}
