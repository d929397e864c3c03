// The first page: this node's counts and drain, its cluster, and the playground.

import { drain } from "./actions.js";
import { chart } from "./chart.js";
import { element } from "./dom.js";
import { watch } from "./feeds.js";
import { awaited, nodeList, nodeTiles, serviceTable } from "./nodes.js";
import { playground } from "./playground.js";
import { isCluster, isStale } from "./server.js";
import { age, answer, button, card, empty, id, muted, table, time, userLink } from "./widgets.js";
import { duration } from "./words.js";

/** @import { Drain, HistoryEntry, Status } from "./api.js" */
/** @import { Feed } from "./feeds.js" */

/** The most users and rooms that this page has seen the drain wait for. */
let mostAwaited = 1;

/** @param {Status} status */
export function overview(status) {
  if (!status.drain) mostAwaited = 1;
  return [
    status.drain && !status.exiting && draining(status.drain),
    counts(status),
    displacements(),
    status.services.length > 0 && card({ name: "Outside services" }, serviceTable(status.services)),
    ...playground(),
    isCluster() && nodeList(),
  ];
}

/** @param {Drain} progress */
function draining(progress) {
  const tools = [!isStale() && muted(`exits when nothing is left, or in ${duration(progress.seconds_left)}`)];
  const { idle_users, working_users, rooms } = progress.waiting_for;
  const left = idle_users + working_users + rooms;
  mostAwaited = Math.max(mostAwaited, left);
  const bar = element("progress", { max: mostAwaited, value: mostAwaited - left, ariaLabel: "Users and rooms gone" });
  const title = ["Draining, and waiting for"];
  return card({ name: "Drain", title, tools, className: "drain" }, awaited(progress), bar);
}

/** @param {Status} status */
function counts(status) {
  const { node, other_nodes, version, uptime_seconds, connections, not_ready } = status;
  const name = isCluster() ? "This node" : "This server";
  const title = [name, isCluster() && muted(`one of ${other_nodes.length + 1}`)];
  const tools = [
    muted(id(node), ` · version ${version} · up ${duration(uptime_seconds)}`),
    not_ready !== "draining" && button("Drain", () => drain(node), { className: "danger small" }),
  ];
  return card({ name, title, tools, className: "half" }, nodeTiles(status), ...chart(connections));
}

function displacements() {
  /** @type {Feed<HistoryEntry[]>} */
  const feed = watch("displacements");
  const name = "Recent displacements";
  const show = (/** @type {HistoryEntry[]} */ entries) => [
    entries.length === 0
      ? empty("No login has displaced another yet.")
      : table(entries, (it) => it.connection, {
          User: (it) => userLink(it.user),
          Time: (it) => time(it.at),
          "New instance": (it) => id(it.instance),
          Address: (it) => it.address,
        }),
  ];
  const title = [name, isCluster() && muted("on this node")];
  return card({ name, title, tools: [age(feed)], className: "half short" }, ...answer(feed, show));
}
