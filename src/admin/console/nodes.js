// The nodes of the cluster, and one node.

import { drain } from "./actions.js";
import { element } from "./dom.js";
import { watch } from "./feeds.js";
import { isStale, server } from "./server.js";
import {
  age, answer, badge, button, card, empty, facts, id, muted, nodeLink, roomLink, row, table, tiles, time,
  unanswered, userLink,
} from "./widgets.js";
import { clock, duration } from "./words.js";

/** @import { DepartedNode, Drain, Listing, NodeReport, Service } from "./api.js" */
/** @import { Feed } from "./feeds.js" */

/** @type {() => Feed<Listing<NodeReport>>} */
const watchNodes = () => watch("nodes");

const departed = () => server.status?.departed_nodes ?? [];

export function nodeList() {
  const feed = watchNodes();
  const content = answer(feed, ({ items, unanswered_nodes }) => {
    const sum = (/** @type {"users" | "sockets" | "rooms"} */ name) => items.reduce((total, it) => total + it[name], 0);
    /** @type {(Partial<NodeReport> & { node: string })[]} */
    const all = [...items, ...unanswered_nodes.map((node) => ({ node }))];
    return [
      unanswered(unanswered_nodes),
      tiles({
        Nodes: all.length,
        "Users in all": sum("users"),
        "Sockets in all": sum("sockets"),
        "Rooms in all": sum("rooms"),
      }),
      table(all, (it) => it.node, {
        Node: (it) => row(nodeLink(it.node), it.node === server.status?.node && muted("this one")),
        State: (it) => row(state(it), ...(it.services ?? []).map(failing)),
        Host: items.some((it) => it.host) && ((it) => it.host),
        "Listens on": (it) => it.listen,
        Users: (it) => it.users?.toLocaleString(),
        Rooms: (it) => it.rooms?.toLocaleString(),
        Version: (it) => it.version,
        Up: (it) => it.uptime_seconds !== undefined && duration(it.uptime_seconds),
        "": (it) => it.drain === null && drainButton(it.node),
      }),
      departed().length > 0 && element("h3", {}, "Recently left"),
      departed().length > 0 &&
        table(departed(), (it) => `${it.node} ${it.at}`, {
          Node: (it) => nodeLink(it.node),
          How: (it) => (it.exited ? badge("exited in order") : badge("died", "bad")),
          Time: (it) => time(it.at),
        }),
    ];
  });
  return card({ name: "Nodes", tools: [age(feed)] }, ...content);
}

/** @param {string} node */
export function nodePage(node) {
  const feed = watchNodes();
  const report = feed.value?.items.find((it) => it.node === node);
  const content = answer(feed, ({ unanswered_nodes }) => {
    if (!report && unanswered_nodes.includes(node)) return [empty("This node did not answer.")];
    if (!report) return [empty(absence(departed().find((it) => it.node === node)))];
    const { host, listen, version, uptime_seconds, drain: progress } = report;
    const exits = progress && !isStale() && `when nothing is left, or in ${duration(progress.seconds_left)}`;
    return [
      nodeTiles(report),
      facts({ Host: host, "Listens on": listen, Version: version, Up: duration(uptime_seconds), Exits: exits }),
      report.services.length > 0 && element("h3", {}, "Outside services"),
      report.services.length > 0 && serviceTable(report.services),
      progress && element("h3", {}, "Its drain is waiting for"),
      progress && awaited(progress),
    ];
  });
  const tools = [age(feed), report && !report.drain && drainButton(node)];
  return card({ name: "Node", title: ["Node", id(node), report && state(report)], tools }, ...content);
}

/** @param {DepartedNode} [departure] */
function absence(departure) {
  if (!departure) return "This node is not in the cluster, and was not seen to leave it.";
  const when = clock(departure.at);
  if (departure.exited) return `This node ended its drain and exited at ${when}.`;
  return `This node was declared dead at ${when}: it crashed, hung or lost Redis.`;
}

/** @param {Service[]} services */
export const serviceTable = (services) =>
  table(services, (it) => it.name, {
    Service: (it) => it.name,
    State: (it) => (it.fault ? badge("failing", "bad") : badge("working", "good")),
    Unstored: (it) => (it.unstored ? badge(`${it.unstored.toLocaleString()} waiting`, "warn") : muted("nothing")),
    Cause: services.some((it) => it.fault) && ((it) => element("span", { className: "cause" }, it.fault)),
  });

/** @type {(report: NodeReport) => HTMLElement} */
export const nodeTiles = ({ users, sockets, rooms, work }) =>
  tiles({ Users: users, Sockets: sockets, Rooms: rooms, "Work in progress": work });

/** @param {Drain} progress */
export function awaited({ waiting_for: { idle_users, working_users, working_user_ids, rooms, room_ids } }) {
  /** @type {(count: number, named: HTMLElement[]) => import("./dom.js").Child[]} */
  const waiting = (count, named) => [
    element("b", {}, count.toLocaleString()),
    named.length > 0 && muted(count > named.length ? "including" : "namely"),
    ...named,
  ];
  return facts({
    "Idle users": waiting(idle_users, []),
    "Busy users": waiting(working_users, working_user_ids.map(userLink)),
    Rooms: waiting(rooms, room_ids.map(roomLink)),
  });
}

/** @param {Partial<NodeReport>} report */
function state({ not_ready }) {
  if (not_ready === undefined) return badge("no answer", "bad");
  return not_ready ? badge(not_ready, "warn") : badge("ready", "good");
}

/** @param {Service} service */
const failing = ({ name, fault }) => fault && badge(`${name} is failing`, "bad");

/** @type {(node: string) => HTMLElement} */
const drainButton = (node) =>
  button("Drain", () => drain(node), { className: "danger small", ariaLabel: `Drain node ${node}` });
