// Counts, times and the API's labels, as people say them.

/** @import { Tone } from "./widgets.js" */

/**
 * The close reasons on which a game logs out.
 * @type {Record<string, string>}
 */
export const LOGOUTS = {
  displaced: "displaced by another login",
  kicked: "kicked by an operator",
  banned: "banned by an operator",
  token_revoked: "token revoked by an operator",
};

/** @type {Record<string, [string, Tone]>} */
const EVENTS = {
  connected: ["connected", "good"],
  displaced_another: ["displaced another login", "warn"],
  told_displaced: ["told again that it was displaced", "warn"],
  refused_second_login: ["refused: logged in elsewhere", "warn"],
  client_closed: ["left", ""],
  reconnected: ["replaced by its own reconnect", ""],
  shutting_down: ["closed for a shutdown", ""],
  closed_by_hub: ["closed by the hub", ""],
  bad_message: ["sent a bad message", "warn"],
  message_too_large: ["sent too large a message", "warn"],
  too_slow: ["read too slowly", "warn"],
  too_many_calls: ["made too many calls", "warn"],
  rejected: ["rejected by the hub", "warn"],
  unavailable: ["the hub was unavailable", "warn"],
  hub_failed: ["the hub failed", "bad"],
  cluster_lost: ["its node lost the cluster", "bad"],
};

/**
 * @param {string} label An event of a history, or a close reason.
 * @returns {[string, Tone]}
 */
export function describeEvent(label) {
  return label in LOGOUTS ? [LOGOUTS[label], "bad"] : (EVENTS[label] ?? [label.replaceAll("_", " "), "warn"]);
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(text: string) => string} */
export const capitalized = (text) => text.replace(/^./, (first) => first.toUpperCase());

/** @type {(text: string) => string} */
export const sentence = (text) => capitalized(text).replace(/\.?$/, ".");

/**
 * The local time of day, with the date unless it is today.
 * @param {string | number} at
 */
export function clock(at) {
  const date = new Date(at);
  const time = date.toLocaleTimeString([], { hourCycle: "h23" });
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? time : `${date.toLocaleDateString([], { dateStyle: "medium" })} ${time}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}
