// What is on show, kept in the address as `#/users/13` or `#/rooms?search=friday`. It is after the
// `#`, so that it works under any path prefix and never reaches a proxy's log.

import { path } from "./api.js";
import { redraw } from "./feeds.js";

/** @typedef {Record<string, string | null>} Query Empty values are left out. */

export function current() {
  const [, page = "", id = "", query = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  return { page, id: decode(id), query: new URLSearchParams(query) };
}

/** @type {(page: string, id?: string | number) => string} */
export const to = (page, id) => `#/${id === undefined ? page : path(page, id)}`;

/** @type {(target: string, query: Query) => string} */
export function withQuery(target, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return given.length ? `${target}?${new URLSearchParams(given)}` : target;
}

/**
 * Changes the page's parameters without adding a step to the browser's history.
 * @param {Query} query
 */
export function amend(query) {
  history.replaceState(history.state, "", withQuery(to(current().page), query));
  redraw();
}

/**
 * An address that was typed by hand may have a bare percent sign.
 * @param {string} segment
 */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
