// Follows the server that serves this page, and says what has become of it.

import * as api from "./api.js";
import { record } from "./chart.js";
import { redraw, sleep } from "./feeds.js";
import { clock } from "./words.js";

/** @import { Tone } from "./widgets.js" */

const POLL_SECONDS = 1;
const STALE_AFTER_MS = 4000;
const NEWS_LASTS_MS = 30_000;

export const server = {
  /** @type {api.Status | null} */
  status: null,
  needsToken: false,
};

let answeredAt = 0;
/** Why the latest request failed, if it did. */
let failure = "";
let isRefused = false;
let news = { text: "", until: 0 };
let following = new AbortController();

/** Asks for the status until a token is needed. */
export async function follow() {
  following.abort();
  const { signal } = (following = new AbortController());
  server.needsToken = false;
  while (!signal.aborted) {
    // This is a long poll. A server that exits in order answers it first, and one that crashes cannot.
    const waits = !isStale();
    const askedAt = Date.now();
    try {
      receive(await api.request("GET", waits ? `status?wait=${POLL_SECONDS}s` : "status", signal));
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
    // Draw after the next request is sent, so that the server is hardly ever without one.
    setTimeout(redraw);
    const pause = askedAt + POLL_SECONDS * 1000 - Date.now();
    // One request a second, except that the long poll starts at once when the server is back.
    if ((waits || isStale()) && pause > 0) await sleep(pause);
  }
}

export function signOut() {
  following.abort();
  api.forgetToken();
  [server.status, server.needsToken, failure] = [null, true, ""];
}

export const isStale = () =>
  !server.status || server.status.exiting || failure !== "" || Date.now() - answeredAt > STALE_AFTER_MS;

export const isCluster = () => Boolean(server.status?.other_nodes.length);

/**
 * A word for the header, and a sentence if something needs saying.
 * @returns {{ state: string, tone: Tone, notice: string }}
 */
export function condition() {
  const { status, needsToken } = server;
  if (!status) {
    const notice = failure && `The server ${isRefused ? "refused" : "does not answer"}: ${failure}.`;
    const state = needsToken ? "signed out" : isRefused ? "refused" : failure ? "no answer" : "connecting";
    return { state, tone: failure ? "bad" : "", notice };
  }
  const [when, last] = [clock(answeredAt), "What follows is its last report."];
  if (status.exiting) {
    return { state: "exited", tone: "", notice: `The server ended its drain and exited at ${when}. ${last}` };
  }
  if (isStale()) {
    const during = status.drain ? ", in the middle of its drain" : "";
    const cause = failure || "it may be hung";
    const notice = `The server stopped answering at ${when}${during}: ${cause}. ${last}`;
    return { state: "no answer", tone: "bad", notice };
  }
  const notice = Date.now() < news.until ? news.text : "";
  return { state: status.not_ready ?? "ready", tone: status.not_ready ? "warn" : "good", notice };
}

/** @param {api.Status} status */
function receive(status) {
  const now = Date.now();
  if (server.status && server.status.node !== status.node) {
    const startedAt = now - status.uptime_seconds * 1000;
    const text =
      startedAt >= answeredAt
        ? `The server was restarted at ${clock(startedAt)}.`
        : `Node ${status.node} now answers at this address, in place of ${server.status.node}.`;
    news = { text, until: now + NEWS_LASTS_MS };
  }
  [server.status, answeredAt, failure, isRefused] = [status, now, "", false];
  record(status);
}

/** @param {unknown} error */
function fail(error) {
  const status = error instanceof api.Refused ? error.status : 0;
  const hadToken = api.hasToken();
  isRefused = status === 401 || status === 403;
  if (isRefused) server.status = null;
  if (isRefused && (hadToken || status === 401)) signOut();
  // The first request has no token, to learn whether one is needed.
  if (hadToken || status !== 401) failure = api.reasonOf(error);
}
