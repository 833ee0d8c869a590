// Numbers, times and outcomes, as people say them. Times are in the browser's zone.

import { DECIMALS, USUAL_DECIMALS } from "./currencies.js"; // The daemon generates this one.
import { now } from "./daemon.js";

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
const LAST_DATE_MS = 8.64e15;

export const number = (value) => Number(value).toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const compact = (value) => Number(value).toLocaleString("en", { notation: "compact" });
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const plain = (name) => name.replaceAll("_", " ");

/** The two largest units. */
export function duration(ms) {
  if (ms < 999.5) return `${number(ms)} ms`;
  const whole = Math.round(ms / 1000) * 1000;
  const first = UNITS.findIndex(([, size]) => whole >= size);
  const [[unit, size], smaller] = UNITS.slice(first);
  const rest = smaller ? Math.floor((whole % size) / smaller[1]) : 0;
  return `${number(Math.floor(whole / size))} ${unit}${rest ? ` ${rest} ${smaller[0]}` : ""}`;
}

export function relative(ms) {
  const ahead = ms - now();
  return Math.abs(ahead) < 1000 ? "now" : ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

export function instant(ms, options = { dateStyle: "medium", timeStyle: "medium" }) {
  return ms > LAST_DATE_MS ? `${JSON.stringify(ms)} ms` : new Date(ms).toLocaleString([], { hourCycle: "h23", ...options });
}

/** An amount in minor units. Gateways differ on a few currencies, so callers show the raw figure too. */
export function money({ amount, currency }) {
  // The browser's own decimals are those that people write, such as none for HUF, and not those of the amount.
  const decimals = DECIMALS[currency.toLowerCase()] ?? USUAL_DECIMALS;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return new Intl.NumberFormat("en", { style: "currency", currency, ...digits }).format(amount / 10 ** decimals);
}

export const BLOCKED = {
  paused: "It is paused, and delivers nothing until it is resumed.",
  clock: "It paused itself because the clock jumped. Set the clock right, then resume it.",
  restore: "It has been paused since a restore. Repeat the schedules, reschedules and cancels made after the backup, then resume it.",
  database: "It is held because the database may have been replaced. Run “duebell confirm intact” if that lost nothing, or “duebell confirm lost” if it may have.",
  no_consumer: "No consumer is subscribed. Start a worker.",
  consumers_full: "Its consumers hold all that they asked for. Add workers, or find why they are slow.",
  rate_limit: "It is at its rate limit.",
  max_in_flight: "As many events are leased as its max_in_flight allows.",
  groups: "Its due events wait for their groups. “duebell groups” says why.",
  webhook_down: "Its webhook is failing. The daemon's log has the cause.",
  storage: "The disk is catching up.",
};

export const OUTCOMES = {
  cancelled: "Cancelled. It will not run.",
  cancelled_in_flight: "Cancelled. It will not be retried, but a consumer may be at work on it.",
  finished: "Not cancelled: it is done already.",
  too_late: "Too late to cancel: it may have been sent. It will not be sent again.",
  not_found: "It no longer exists.",
  wrong_state: "Nothing changed: its state does not allow this.",
  stale: "Nothing changed: it was tried again meanwhile. Look it up afresh.",
  too_soon: "Nothing changed: the request could still arrive. This counts only a key window after the last try.",
};
