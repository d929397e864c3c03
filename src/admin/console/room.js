// One room: what it says of itself, and its members.

import { path } from "./api.js";
import { element } from "./dom.js";
import { watch } from "./feeds.js";
import { age, answer, badge, card, empty, facts, muted, nodeLink, notice, table, time, userLink } from "./widgets.js";
import { capitalized } from "./words.js";

/** @import { Room } from "./api.js" */
/** @import { Feed } from "./feeds.js" */

/** @param {string} id */
export function roomPage(id) {
  /** @type {Feed<Room>} */
  const feed = watch(path("rooms", id));
  const content = answer(feed, ({ name, hub, node, summary, members, member_count, saved_at, moved_at, unreadable }) => {
    if (unreadable) return [notice("bad", `Its saved state is kept, but cannot be read: ${unreadable}`)];
    return [
      facts({
        Name: name && element("bdi", {}, name),
        ...details(summary),
        Hub: hub,
        Node: nodeLink(node),
        Saved: saved_at && time(saved_at),
        Moved: moved_at && time(moved_at),
      }),
      element("h3", {}, "Members ", muted(member_count.toLocaleString())),
      members.length === 0
        ? empty("Nobody is in this room.")
        : table(members, (it) => `${it.hub} ${it.user}`, {
            User: (it) => userLink(it.user),
            State: (it) => (it.away ? badge("away, seat held", "warn") : badge("connected", "good")),
            Hub: (it) => it.hub,
          }),
    ];
  });
  const state = !feed.error && feed.value?.state;
  return card({ name: "Room", title: [`Room #${id}`, state && badge(state)], tools: [age(feed)] }, ...content);
}

/**
 * The rest of the summary, which is whatever the hub's author chose to show.
 * @param {unknown} summary
 */
function details(summary) {
  const entries = Object.entries(summary instanceof Object ? summary : { summary });
  const rest = entries.filter(([name, value]) => value !== null && !isShownAlready(name, value));
  return Object.fromEntries(rest.map(([name, value]) => [capitalized(name.replaceAll("_", " ")), asText(value)]));
}

/**
 * The API gives a summary's `name` and `state` as the room's own, but only if they are text.
 * @type {(name: string, value: unknown) => boolean}
 */
const isShownAlready = (name, value) => ["name", "state"].includes(name) && typeof value === "string";

/** @param {unknown} value */
function asText(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "string" ? value : JSON.stringify(value);
}
