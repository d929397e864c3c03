// The server's view of one user, kept up to date, and the button that kicks them.

import * as api from "./api.js";
import { announce, badge, byId, element, empty, fact, id, reasonOf, redraw, table, time } from "./dom.js";

const field = byId("user-id", HTMLInputElement);
const kickButton = byId("kick", HTMLButtonElement);
const outcome = byId("outcome", HTMLElement);
const view = byId("user", HTMLElement);

/** @type {Record<string, string>} */
const EVENTS = { displaced_another: "displaced another", told_displaced: "told it was displaced" };
const LOGOUTS = ["displaced", "kicked", "banned", "token_revoked"];

/** @type {string | null} */
let watched = null;
/** Counts look-ups, so that a late answer never replaces a newer one. */
let latest = 0;

byId("find", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  watch(field.value);
});

kickButton.addEventListener("click", async () => {
  if (watched === null || !confirm(`Log user ${watched} out of every hub?`)) return;
  try {
    const { disconnected } = await api.kick(watched);
    announce(outcome, `Kicked. Connections told to log out: ${disconnected}.`, "good");
  } catch (error) {
    announce(outcome, `The kick failed: ${reasonOf(error)}`, "bad");
  }
  await refresh();
});

/** @param {string} user */
export function watch(user) {
  watched = field.value = user;
  kickButton.disabled = true;
  announce(outcome, "");
  void refresh();
}

/** @param {string} user */
export function link(user) {
  const onclick = () => {
    watch(user);
    view.scrollIntoView({ block: "nearest" });
  };
  return element("button", { className: "link id", title: user, onclick }, user);
}

export async function refresh() {
  if (watched === null) return;
  const mine = ++latest;
  const user = await api.user(watched).catch(reasonOf);
  if (mine !== latest) return;
  const failed = typeof user === "string";
  kickButton.disabled = failed || presence(user) === "offline";
  redraw(view, user, () => (failed ? [empty(`The look-up failed: ${user}`)] : describe(user)));
}

/** @param {api.User} user */
function presence({ connections, unanswered_nodes }) {
  if (connections.some(({ retired }) => !retired)) return "online";
  return unanswered_nodes.length ? "unknown" : "offline";
}

/** @param {api.User} report */
function describe(report) {
  const { user, instance, ban, connections, history, last_logout, unanswered_nodes } = report;
  const seen = presence(report);
  const facts = fact("User", id(user), badge(seen, seen === "online" ? "good" : ""));
  if (unanswered_nodes.length) {
    const silent = `Nodes that did not answer: ${unanswered_nodes.join(", ")}`;
    facts.push(...fact("Warning", badge("may be incomplete", "warn"), element("span", {}, silent)));
  }
  if (instance !== null) facts.push(...fact("Instance", id(instance)));
  if (ban) facts.push(...fact("Banned until", ban.until ? time(ban.until) : "lifted"));
  if (last_logout) {
    facts.push(...fact("Last logout", element("span", {}, time(last_logout.at), `: ${last_logout.explanation}`)));
  }
  const sockets = connections.map((it) => [time(it.since), state(it), it.hub, id(it.instance), it.address]);
  const events = history.map((it) => [time(it.at), happening(it), it.hub, id(it.instance), it.address]);
  return [
    element("dl", { className: "facts" }, ...facts),
    ...section("Connection", sockets),
    ...section("History", events.reverse()),
    ...(sockets.length + events.length + unanswered_nodes.length ? [] : [empty("This user has not been seen recently.")]),
  ];
}

/**
 * @param {string} subject
 * @param {import("./dom.js").Child[][]} rows
 */
function section(subject, rows) {
  if (rows.length === 0) return [];
  const headings = ["Time", subject, "Hub", "Instance", "Address"];
  return [element("div", { className: "scroll" }, table(headings, rows))];
}

/** @param {api.Connection} connection */
function state({ retired, rooms, working }) {
  if (retired) return badge(`retired: ${retired}`, "warn");
  if (rooms.length) return badge(`in room ${rooms.join(", ")}`, "good");
  return badge(working ? "work in progress" : "open", "good");
}

/** @param {api.HistoryEntry} entry */
function happening({ event, reason }) {
  if (reason) return badge(`closed: ${reason}`, LOGOUTS.includes(reason) ? "bad" : "");
  return badge(EVENTS[event] ?? event, event === "connected" ? "good" : "warn");
}
