// The admin API, and the shapes of its answers.

/**
 * @typedef {{ idle_users: number, working_users: number, rooms: number,
 *   working_user_ids: string[], room_ids: number[] }} Awaited
 * @typedef {{ seconds_left: number, waiting_for: Awaited }} Drain
 * @typedef {{ node: string, version: string, uptime_seconds: number, not_ready: string | null,
 *   users: number, connections: Record<string, number>, sockets: number, rooms: number,
 *   work: number, drain: Drain | null }} Status
 * @typedef {{ at: string, user: string, event: string, reason: string | null, hub: string,
 *   instance: string, address: string }} HistoryEntry
 * @typedef {{ hub: string, instance: string, address: string, since: string,
 *   retired: string | null, working: boolean, rooms: number[] }} Connection
 * @typedef {{ user: string, instance: string | null, ban: { until: string | null } | null,
 *   connections: Connection[], history: HistoryEntry[], unanswered_nodes: string[],
 *   last_logout: { at: string, explanation: string } | null }} User
 * @typedef {{ name: string, path: string }} Hub
 * @typedef {{ host: string, hubs: Hub[] }} Playground
 */

const TOKEN_KEY = "oneseat-admin-token";
const TIMEOUT_MS = 10_000;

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
export function signIn(token) {
  // A header holds bytes, which fetch takes one to a character.
  const bytes = new TextEncoder().encode(token.trim());
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...bytes));
}

/** Forgets the token, and tells whether there was one. */
export function signOut() {
  const hadToken = sessionStorage.getItem(TOKEN_KEY) !== null;
  sessionStorage.removeItem(TOKEN_KEY);
  return hadToken;
}

/** @returns {Promise<Status>} */
export const status = () => request("GET", "status");

/** @returns {Promise<HistoryEntry[]>} */
export const displacements = () => request("GET", "displacements");

/** @returns {Promise<Playground | null>} */
export const playground = () => request("GET", "playground");

/** @type {(id: string) => Promise<User>} */
export const user = async (id) => request("GET", userPath(id));

/** @type {(id: string) => Promise<{ disconnected: number }>} */
export const kick = async (id) => request("POST", `${userPath(id)}/kick`);

/** @param {string} id */
function userPath(id) {
  if (id === "." || id === "..") {
    throw new Error(`browsers drop "${id}" from a path, so use \`oneseat user ${id}\``);
  }
  return `users/${encodeURIComponent(id)}`;
}

/**
 * @param {string} method
 * @param {string} path Relative, so that a proxy may serve the console under a prefix.
 */
async function request(method, path) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const response = await fetch(path, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}
