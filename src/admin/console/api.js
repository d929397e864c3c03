// Requests to the admin API, and the parts of its answers that the console reads.

/**
 * @typedef {{ idle_users: number, working_users: number, rooms: number,
 *   working_user_ids: string[], room_ids: number[] }} Awaited
 * @typedef {{ seconds_left: number, waiting_for: Awaited }} Drain
 * @typedef {{ name: string, fault: string | null, unstored: number }} Service
 * @typedef {{ node: string, at: string, exited: boolean }} DepartedNode
 * @typedef {{ node: string, host: string | null, listen: string, version: string,
 *   uptime_seconds: number, not_ready: string | null, users: number, sockets: number,
 *   rooms: number, work: number, services: Service[], drain: Drain | null }} NodeReport
 * @typedef {NodeReport & { other_nodes: string[], connections: Record<string, number>,
 *   departed_nodes: DepartedNode[], exiting: boolean }} Status
 * @typedef {{ at: string, user: string, event: string, reason: string | null, connection: string,
 *   hub: string, instance: string, address: string }} HistoryEntry
 * @typedef {{ id: string, hub: string, instance: string, token_id: string | null, address: string,
 *   node: string, since: string, retired: string | null, working: boolean, rooms: number[] }} Connection
 * @typedef {{ user: string, instance: string | null, ban: { until: string | null } | null,
 *   connections: Connection[], history: HistoryEntry[], unanswered_nodes: string[],
 *   history_incomplete_before: string | null, last_logout: { at: string, explanation: string } | null }} User
 * @typedef {{ user: string, instance: string | null, address: string | null, since: string | null,
 *   hubs: string[], nodes: string[], working: boolean, rooms: number[] }} UserSummary
 * @typedef {{ id: number, hub: string, kind: string, node: string, name: string | null,
 *   state: string | null, summary: unknown, member_count: number,
 *   saved_at: string | null, moved_at: string | null, unreadable: string | null,
 *   members: { user: string, hub: string, away: boolean }[] }} Room
 * @typedef {{ kind: "user" | "token", id: string, until: string | null }} Ban
 * @typedef {{ name: string, path: string }} Hub
 * @typedef {{ host: string, hubs: Hub[] }} Playground
 */

/**
 * @template T
 * @typedef {{ items: T[], total?: number, next: string | null, unanswered_nodes: string[] }} Listing
 */

/** A proxy may serve the consoles of several servers from one origin. */
const TOKEN_KEY = `oneseat-admin-token ${location.pathname}`;
const TIMEOUT_SECONDS = 15;

/** The server answered, and refused. */
export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @param {string} token */
export function keepToken(token) {
  // A header holds bytes, which fetch takes one to a character.
  const bytes = new TextEncoder().encode(token.trim());
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...bytes));
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

/** @type {(...segments: (string | number)[]) => string} */
export const path = (...segments) => segments.map(encodeURIComponent).join("/");

/** @type {(error: unknown) => string} */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Gives the answer's JSON. The message of any failure is fit to show.
 * @param {string} method
 * @param {string} target Relative, so that a proxy may serve the console under a prefix.
 * @param {AbortSignal} [cancel]
 */
export async function request(method, target, cancel) {
  // A browser would drop the ids `.` and `..` from the path.
  const url = target.replace(/^(\w+\/)(\.\.?)(?=$|[/?])/, "$1@$2");
  const token = sessionStorage.getItem(TOKEN_KEY);
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  let response, text;
  try {
    response = await fetch(url, {
      method,
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.any(cancel ? [timeout, cancel] : [timeout]),
    });
    text = await response.text();
  } catch {
    throw new Error(timeout.aborted ? `no answer came within ${TIMEOUT_SECONDS} s` : "the connection failed");
  }
  const answer = parse(text);
  if (response.ok && answer !== undefined) return answer;
  if (typeof answer?.error === "string") throw new Refused(response.status, answer.error);
  throw new Error(`a proxy answered in the server's place, with HTTP ${response.status}`);
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
