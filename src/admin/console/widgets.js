// The pieces that every page is made of.

import * as address from "./address.js";
import { element, keyed } from "./dom.js";
import { isStale } from "./server.js";
import { clock, sentence } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { Feed } from "./feeds.js" */

/** @typedef {"good" | "warn" | "bad" | ""} Tone */

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);

/** @type {(tone: Tone, ...content: Child[]) => HTMLElement} */
export const notice = (tone, ...content) => element("p", { className: `notice ${tone}` }, ...content);

/** @type {(...content: Child[]) => HTMLElement} */
export const muted = (...content) => element("span", { className: "muted" }, ...content);

/** @type {(...content: Child[]) => HTMLElement} */
export const row = (...content) => element("div", { className: "row" }, ...content);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => element("p", { className: "empty" }, text);

/** @type {(text: string) => HTMLElement} */
export const id = (text) => element("code", { className: "id", title: text }, text);

/** @type {(at: string) => HTMLElement} */
export const time = (at) => element("time", { dateTime: at, title: at }, clock(at));

/** @type {(end: string | null) => HTMLElement} */
export const until = (end) => element("span", {}, "until ", end ? time(end) : "lifted");

/** @type {(user: string) => HTMLElement} */
export const userLink = (user) =>
  keyed(user, element("a", { className: "id", title: user, href: address.to("users", user) }, user));

/** @type {(room: number) => HTMLElement} */
export const roomLink = (room) => keyed(room, element("a", { href: address.to("rooms", room) }, `#${room}`));

/** @type {(node: string) => HTMLElement} */
export const nodeLink = (node) =>
  element("a", { className: "node", title: node, href: address.to("nodes", node) }, node.slice(0, 8));

/**
 * What a user, or one of their connections, is doing.
 * @param {{ rooms: number[], working: boolean }} holder
 * @param {string} idle The word for one that is neither in a room nor busy.
 */
export function activity({ rooms, working }, idle) {
  return row(badge(rooms.length ? "in room" : working ? "busy" : idle, "good"), ...rooms.map(roomLink));
}

/**
 * @param {string} text
 * @param {() => unknown} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export const button = (text, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, text);

/** @param {Record<string, Child | Child[]>} entries Those with no value are left out. */
export function facts(entries, className = "facts") {
  const given = Object.entries(entries).filter(([, value]) => value);
  const pairs = given.map(([name, value]) =>
    keyed(name, element("div", {}, element("dt", {}, name), element("dd", {}, ...[value].flat()))),
  );
  return element("dl", { className }, ...pairs);
}

/** @param {Record<string, number>} counts */
export function tiles(counts) {
  const written = Object.entries(counts).map(([name, count]) => [name, count.toLocaleString()]);
  return facts(Object.fromEntries(written), "tiles");
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string | number} keyOf
 * @param {Record<string, false | ((item: T) => Child)>} columns By heading. `false` leaves one out.
 */
export function table(items, keyOf, columns) {
  const shown = Object.entries(columns).flatMap(([heading, show]) => (show ? [{ heading, show }] : []));
  const rows = items.map((item) => {
    const cells = shown.map(({ heading, show }) => {
      const cell = keyed(heading, element("td", {}, show(item)));
      cell.dataset.heading = heading;
      return cell;
    });
    return keyed(keyOf(item), element("tr", {}, ...cells));
  });
  const headings = element("tr", {}, ...shown.map(({ heading }) => element("th", {}, heading)));
  const made = element("table", {}, element("thead", {}, headings), element("tbody", {}, ...rows));
  return element("div", { className: "scroll" }, made);
}

/**
 * @param {{ name: string, title?: Child[], tools?: Child[], className?: string }} head
 * @param {Child[]} content
 */
export function card({ name, title = [name], tools = [], className = "" }, ...content) {
  const header = element("header", {}, element("h2", {}, ...title), row(...tools));
  const properties = { className: `card ${className}`, ariaLabel: name, tabIndex: -1 };
  return keyed(name, element("section", properties, header, ...content));
}

/**
 * Shows a feed's latest answer, with the error if its last request failed, or says that it is loading.
 * @template T
 * @param {Feed<T>} feed
 * @param {(value: T) => Child[]} show
 */
export function answer({ value, error, isSlow }, show) {
  const className = `answer ${error ? "stale" : ""}`;
  const loading = isSlow ? "Still waiting. A node may not be answering." : "Loading…";
  return [
    // A server that is gone is explained once, at the top of the page.
    error && (value === undefined || !isStale()) && notice("bad", sentence(error)),
    value === undefined
      ? !error && element("p", { className: "empty loading" }, loading)
      : element("div", { className }, ...show(value)),
  ];
}

/** @type {(feed: Feed<unknown>) => Child} */
export const age = ({ value, error, isSlow, answeredAt }) =>
  value !== undefined && (error !== "" || isSlow) && badge(`as of ${clock(answeredAt)}`, "warn");

/** @type {(nodes: string[]) => Child} */
export const unanswered = (nodes) =>
  nodes.length > 0 && notice("warn", `This may be incomplete. Nodes that did not answer: ${nodes.join(", ")}`);
