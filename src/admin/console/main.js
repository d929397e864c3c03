// Asks the server how it is once a second, and shows the answer or why there is none.

import * as api from "./api.js";
import { plot } from "./chart.js";
import { announce, byId, element, empty, fact, id, redraw, table, time } from "./dom.js";
import * as playground from "./playground.js";
import * as user from "./user.js";

const POLL_INTERVAL_MS = 1000;

const part = (/** @type {string} */ name) => byId(name, HTMLElement);
const signInForm = part("sign-in");
const progress = byId("drain-progress", HTMLProgressElement);

/** The node that last answered. A restarted server has a new id. */
let node = "";

signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const token = byId("token", HTMLInputElement);
  api.signIn(token.value);
  token.value = "";
  signInForm.hidden = true;
  void poll();
});

void poll();

/** Goes on until a token is needed. */
async function poll() {
  try {
    const [status, displacements] = await Promise.all([api.status(), api.displacements()]);
    if (status.node !== node) await meet(status.node);
    part("console").hidden = false;
    announce(part("problem"), "");
    showStatus(status);
    showDrain(status.drain);
    showDisplacements(displacements);
    void user.refresh();
  } catch (error) {
    showFailure(error);
  }
  if (signInForm.hidden) setTimeout(poll, POLL_INTERVAL_MS);
}

/** @param {string} newNode */
async function meet(newNode) {
  const server = await api.playground();
  // After a restart the playground's tokens and sockets are void, so it starts afresh.
  if (server) playground.open(server);
  part("playground").hidden = !server;
  node = newNode;
}

/** @param {unknown} error */
function showFailure(error) {
  if (!(error instanceof api.Refused)) {
    const drained = !part("drain").hidden;
    announce(part("state"), "no answer", "bad");
    announce(
      part("problem"),
      `The server ${drained ? "stopped answering during its drain, and has probably exited" : "does not answer"}. What follows is its last report.`,
      drained ? "warn" : "bad",
    );
    return;
  }
  const needsToken = error.status === 401;
  const isFirstVisit = needsToken && !api.signOut();
  announce(part("state"), needsToken ? "signed out" : "refused");
  announce(part("problem"), isFirstVisit ? "" : `The server refused: ${error.message}.`, "bad");
  part("console").hidden = true;
  signInForm.hidden = !needsToken;
  part("token").focus();
}

/** @param {api.Status} status */
function showStatus({ version, uptime_seconds, not_ready, users, sockets, rooms, work, connections }) {
  announce(part("state"), not_ready ?? "ready", not_ready ? "warn" : "good");
  const identity = [version, node, span(uptime_seconds)];
  redraw(part("identity"), identity, () => [`version ${version} · node `, id(node), ` · up ${span(uptime_seconds)}`]);
  const counts = { Users: users, Sockets: sockets, Rooms: rooms, "Work in progress": work };
  redraw(part("counts"), counts, () =>
    Object.entries(counts).map(([name, count]) => element("div", {}, ...fact(name, count.toLocaleString()))),
  );
  plot(connections);
}

/** @param {api.Drain | null} drain */
function showDrain(drain) {
  part("drain").hidden = !drain;
  if (!drain) {
    progress.max = 1;
    return;
  }
  const { idle_users, working_users, working_user_ids, rooms, room_ids } = drain.waiting_for;
  const left = idle_users + working_users + rooms;
  progress.max = Math.max(progress.max, left);
  progress.value = progress.max - left;
  part("drain-time").textContent = `exits when nothing is left, or in ${span(drain.seconds_left)}`;

  /** @type {(name: string, count: number, named: HTMLElement[]) => HTMLElement[]} */
  const waiting = (name, count, named) => {
    const lead = element("span", { className: "muted" }, count > named.length ? "including" : "namely");
    return fact(name, element("b", {}, count.toLocaleString()), ...(named.length ? [lead, ...named] : []));
  };
  redraw(part("drain-waiting"), drain.waiting_for, () => [
    ...waiting("Idle users", idle_users, []),
    ...waiting("Busy users", working_users, working_user_ids.map(user.link)),
    ...waiting("Rooms", rooms, room_ids.map((room) => id(`#${room}`))),
  ]);
}

/** @param {api.HistoryEntry[]} entries */
function showDisplacements(entries) {
  redraw(part("displacements"), entries, () => {
    if (entries.length === 0) return [empty("No login has displaced another yet.")];
    const rows = entries.map((it) => [time(it.at), user.link(it.user), id(it.instance), it.address]);
    return [table(["Time", "User", "New instance", "Address"], rows)];
  });
}

/** @param {number} seconds */
function span(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}
