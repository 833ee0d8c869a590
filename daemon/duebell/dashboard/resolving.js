// What is known of a doubt, and the dialog in which a person settles it.

import { on } from "./api.js";
import { now } from "./daemon.js";
import { ask, expect } from "./dialogs.js";
import { h } from "./dom.js";
import { facts, field, whenExactly } from "./parts.js";
import { relative } from "./words.js";

export const isDoubtful = (event) => ["in_doubt", "settling"].includes(event.state);

const keyEndsMs = (event, queue) => event.first_sent_ms + queue.key_window_ms;

export function knownOf(event, queue) {
  const isSettling = event.state === "settling";
  const keyWindow = keyEndsMs(event, queue) > now()
    ? `Its key is safe to resend under until the window closes, ${relative(keyEndsMs(event, queue))}.`
    : "Its key window has closed, so a resend could charge twice.";
  const lines = [
    event.restored && "It comes from a backup, and may have been sent since under any key. Look it up by its id.",
    !event.restored && (isSettling ? "The gateway has it, and has not decided yet." : "It may have been sent, and no answer says so."),
    event.error && ["The last try ended with: ", h("code", event.error)],
    event.needs_proof && "Finding nothing at the gateway would prove nothing: the request may still take effect.",
    event.cancel_requested && "A cancel came too late. It will not be sent again.",
    !event.restored && !isSettling && !event.cancel_requested && keyWindow,
  ];
  return h("ul.known", lines.filter(Boolean).map((line) => h("li", line)));
}

/** It sends the dispatch that `event` has as the dialog opens, so a finding cannot land on a later try. */
export function resolve(event, queue) {
  const { id, dispatch } = event;
  const isInDoubt = event.state === "in_doubt";
  const mayResend = isInDoubt && !event.restored && !event.cancel_requested && keyEndsMs(event, queue) > now();
  const finding = (value, label, effect) =>
    h("label.choice", h("input", { type: "radio", name: "finding", value, required: true }), h("span", h("strong", label), effect));
  const again = event.cancel_requested ? "It ends cancelled." : "It is tried again under a new key: if it did succeed, that pays twice.";
  async function act({ finding, reference, typed }) {
    if (typed.trim() !== id) throw new Error(`To confirm, type ${id}.`);
    const result = finding === "succeeded" && reference?.trim() ? { reference: reference.trim() } : undefined;
    return expect((await on(queue.name).post("resolve", { items: [{ id, dispatch, finding, result }] })).results[0], `Resolved ${id}.`);
  }
  ask({
    title: `Resolve ${id} of ${queue.name}`,
    body: [
      h("p", "Look it up at the gateway now, with this open."),
      facts(["Key", !event.restored && h("code", event.idempotency_key)], ["Last tried", event.attempts.length > 0 && whenExactly(event.attempts.at(-1).started_ms)]),
      h("fieldset", h("legend", "What did you find?"),
        finding("succeeded", "It succeeded", "It is done, and nothing more is sent."),
        finding("declined", "It was declined", again),
        mayResend && finding("resend", "Nothing yet", "It is sent again under the same key."),
        isInDoubt && !mayResend && finding("absent", "Nothing: it never arrived", event.cancel_requested ? again : "It is sent afresh: if it did succeed, that pays twice.")),
      queue.payments && field("If it succeeded, the gateway's reference", h("input", { name: "reference", maxlength: 255, autocomplete: "off" })),
      field("To confirm, type its id", h("input", { name: "typed", required: true, autocomplete: "off", autocapitalize: "off" })),
    ],
    verb: "Resolve",
    isGrave: true,
    act,
  });
}
