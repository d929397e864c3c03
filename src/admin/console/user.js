// One user: their connections, their history, and why they were last logged out.

import { deny, kick, lift } from "./actions.js";
import { path } from "./api.js";
import { element, keyed } from "./dom.js";
import { watch } from "./feeds.js";
import { isCluster } from "./server.js";
import {
  activity, age, answer, badge, button, card, empty, facts, id, nodeLink, notice, row, table, time, unanswered, until,
  userLink,
} from "./widgets.js";
import { describeEvent } from "./words.js";

/** @import { Connection, HistoryEntry, User } from "./api.js" */
/** @import { Feed } from "./feeds.js" */

/** @type {(user: string) => Feed<User>} */
export const watchUser = (user) => watch(path("users", user));

/**
 * @param {string} user
 * @param {boolean} isBrief Leaves out the connections, which the playground beside it shows.
 */
export function userCard(user, isBrief = false) {
  const feed = watchUser(user);
  const report = feed.value;
  const tools = [
    age(feed),
    button("Kick", () => kick(user), { className: "danger", ariaLabel: `Kick user ${user}` }),
    report?.ban
      ? button("Lift ban", () => lift("user", user), { ariaLabel: `Lift ban of user ${user}` })
      : button("Ban", () => deny("user", user), { className: "danger", ariaLabel: `Ban user ${user}` }),
  ];
  const badges = [report && presence(report), report?.ban && badge("banned", "bad")];
  const title = ["User", isBrief ? userLink(user) : id(user), ...badges];
  const content = answer(feed, ({ instance, ban, last_logout, connections, history, unanswered_nodes }) => [
    unanswered(unanswered_nodes),
    report && gap(report),
    facts({
      Instance: instance && id(instance),
      Ban: ban && until(ban.until),
      "Last logout": last_logout && element("span", {}, time(last_logout.at), `: ${last_logout.explanation}`),
    }),
    !isBrief && connections.length > 0 && part("Connections", connectionTable(connections)),
    history.length > 0 && (isBrief ? historyTable(history, false) : part("History", historyTable(history, true))),
    connections.length + history.length + unanswered_nodes.length === 0 &&
      empty("This user has not been seen recently."),
  ]);
  return card({ name: "User", title, tools, className: isBrief ? "half short" : "" }, ...content);
}

/** @param {User} user */
function presence({ connections, unanswered_nodes }) {
  const open = connections.filter(({ retired }) => !retired);
  if (open.length) return badge(open.some(({ working }) => working) ? "online, busy" : "online", "good");
  return unanswered_nodes.length ? badge("unknown", "warn") : badge("offline");
}

/**
 * A node's part of the history goes with it. That matters unless a later logout is known.
 * @param {User} user
 */
function gap({ history_incomplete_before: left, last_logout }) {
  if (!left || (last_logout && last_logout.at > left)) return null;
  const text = " and took its part of the history with it, so a logout before then may be missing.";
  return notice("warn", "A node left the cluster at ", time(left), text);
}

/** @type {(name: string, content: HTMLElement) => HTMLElement} */
const part = (name, content) => keyed(name, element("div", {}, element("h3", {}, name), content));

/** @param {Connection[]} connections */
function connectionTable(connections) {
  /** @param {string} token */
  const revoke = (token) =>
    button("Revoke", () => deny("token", token), { className: "danger small", ariaLabel: `Revoke token ${token}` });
  return table(connections, (it) => it.id, {
    Hub: (it) => it.hub,
    // `working` is true of a user as a whole, so it says nothing of one connection.
    State: ({ retired, rooms }) =>
      retired ? badge(`closing: ${describeEvent(retired)[0]}`, "warn") : activity({ rooms, working: false }, "open"),
    Since: (it) => time(it.since),
    Address: (it) => it.address,
    Instance: (it) => id(it.instance),
    Node: isCluster() && ((it) => nodeLink(it.node)),
    Token: (it) => it.token_id && row(id(it.token_id), revoke(it.token_id)),
  });
}

/**
 * @param {HistoryEntry[]} history Oldest first.
 * @param {boolean} showsAddress
 */
function historyTable(history, showsAddress) {
  return table(history.toReversed(), (it) => `${it.connection} ${it.event}`, {
    Time: (it) => time(it.at),
    Event: ({ event, reason }) => Object.assign(badge(...describeEvent(reason ?? event)), { title: reason ?? event }),
    Hub: (it) => it.hub,
    Instance: (it) => id(it.instance),
    Address: showsAddress && ((it) => it.address),
  });
}
