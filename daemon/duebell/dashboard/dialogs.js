// Asking before an action, and saying what came of it.

import { h, update } from "./dom.js";
import { button } from "./parts.js";
import { OUTCOMES } from "./words.js";

const TOAST_MS = 8000;
let toastTimer;

/**
 * `act` is given the form's fields and returns what to tell the user. If it throws, the dialog stays and shows why.
 * The first thing to have the focus is never the button that acts.
 */
export function ask({ title, body, verb, isGrave = false, act }) {
  const problem = h("p.problem", { role: "alert" });
  const submit = h(isGrave ? "button.grave" : "button.primary", verb);
  const back = button("Back", () => dialog.close());
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = back.disabled = true;
    try {
      toast(await act(Object.fromEntries(new FormData(event.target))));
      dialog.close();
    } catch (error) {
      problem.textContent = error.isAway ? `${error.message} This may still have taken effect.` : error.message;
      if (!dialog.open) toast(problem.textContent);
    }
    submit.disabled = back.disabled = false;
    dispatchEvent(new Event("refresh"));
  }
  const buttons = h("div.actions", back, submit);
  const form = h("form", { onsubmit }, h("h2", { id: "question" }, title), body, problem, buttons);
  const dialog = h("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** `success`, if the outcome is `ok` or one of `good`. Any other is thrown, in words. */
export function expect({ outcome }, success, ...good) {
  if (outcome !== "ok" && !good.includes(outcome)) throw new Error(OUTCOMES[outcome] ?? outcome);
  return success ?? OUTCOMES[outcome];
}

function toast(message) {
  const place = document.getElementById("toast");
  update(place, h("p", message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update(place), TOAST_MS);
}
