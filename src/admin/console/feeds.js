// Keeps up to date the answers that are on show, and draws the page again when anything changes.
//
// A page is a function of the address and of feeds. It calls `watch` for each answer that it
// needs, and a feed that the latest drawing did not ask for is stopped.

import { reasonOf, request } from "./api.js";

const POLL_INTERVAL_MS = 1500;
const SLOW_AFTER_MS = 1500;

/** @type {Map<string, Feed<unknown>>} */
const feeds = new Map();
/** @type {Set<string>} */
const watched = new Set();
let drawPage = () => {};

/** @type {(ms: number) => Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * The latest answer to one GET. It asks again only after an answer, however slow that is.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} */
  value;
  /** Why the latest request failed, if it did. `value` is then an older answer. */
  error = "";
  answeredAt = 0;
  #askedAt = Infinity;
  #polling = new AbortController();

  /** @param {string} target */
  constructor(target) {
    this.target = target;
    void this.restart();
  }

  get isSlow() {
    return Date.now() - this.#askedAt > SLOW_AFTER_MS;
  }

  stop() {
    this.#polling.abort();
  }

  async restart() {
    this.stop();
    const { signal } = (this.#polling = new AbortController());
    do {
      this.#askedAt = Date.now();
      try {
        this.value = await request("GET", this.target, signal);
        [this.error, this.answeredAt] = ["", Date.now()];
      } catch (error) {
        if (signal.aborted) return;
        this.error = reasonOf(error);
      }
      this.#askedAt = Infinity;
      redraw();
      await sleep(POLL_INTERVAL_MS);
    } while (!signal.aborted && !document.hidden);
  }
}

/**
 * @template T
 * @param {string} target
 */
export function watch(target) {
  watched.add(target);
  if (!feeds.has(target)) feeds.set(target, new Feed(target));
  return /** @type {Feed<T>} */ (feeds.get(target));
}

/** Restarts every feed. Requests in flight are cancelled, since their answers may predate a change. */
export function refresh() {
  for (const feed of feeds.values()) void feed.restart();
}

export function redraw() {
  watched.clear();
  drawPage();
  for (const [target, feed] of feeds) {
    if (watched.has(target)) continue;
    feed.stop();
    feeds.delete(target);
  }
}

/** @param {() => void} draw */
export function keepDrawing(draw) {
  drawPage = draw;
  // Nothing else redraws the page when an answer becomes slow or stale.
  setInterval(redraw, 1000);
  // A hidden tab stops its feeds, since a list is a question to every node.
  document.addEventListener("visibilitychange", refresh);
}
