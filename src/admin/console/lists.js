// The lists of users, rooms and bans, each with a search and pages.

import { deny, lift } from "./actions.js";
import * as address from "./address.js";
import { element, keyed } from "./dom.js";
import { watch } from "./feeds.js";
import { isCluster } from "./server.js";
import {
  activity, age, answer, badge, button, card, empty, id, muted, nodeLink, roomLink, row, table, time, unanswered,
  until, userLink,
} from "./widgets.js";

/** @import { Ban, Listing, Room, UserSummary } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Feed } from "./feeds.js" */

const PAGE_SIZE = "50";
const MEMBERS_SHOWN = 6;

export function userList() {
  const head = { name: "Users", hint: "Search ids", none: "Nobody is online." };
  return list(head, (/** @type {UserSummary[]} */ users) =>
    table(users, (it) => it.user, {
      User: (it) => userLink(it.user),
      State: (it) => (it.hubs.length ? activity(it, "online") : badge("not connected")),
      Since: (it) => it.since && time(it.since),
      Address: (it) => it.address,
      Instance: (it) => it.instance && id(it.instance),
      Hubs: (it) => it.hubs.map((hub) => hub.replace(/(.)Hub$/, "$1")).join(", "),
      Node: isCluster() && ((it) => row(...it.nodes.map(nodeLink))),
    }),
  );
}

export function roomList() {
  const head = { name: "Rooms", hint: "Search names, ids, members", none: "There are no rooms." };
  /** @param {Room} room */
  const members = ({ members, member_count }) => {
    const links = members.slice(0, MEMBERS_SHOWN).map(({ user }) => userLink(user));
    return row(...links, member_count > links.length && muted(`and ${member_count - links.length} more`));
  };
  return list(head, (/** @type {Room[]} */ rooms) =>
    table(rooms, (it) => it.id, {
      Room: (it) => roomLink(it.id),
      Name: (it) => (it.name ? element("span", { className: "name", title: it.name }, it.name) : muted(it.kind)),
      State: (it) => (it.unreadable ? badge("cannot be read", "bad") : it.state && badge(it.state)),
      Members: members,
      Node: isCluster() && ((it) => it.node && nodeLink(it.node)),
      Saved: rooms.some((it) => it.saved_at) && ((it) => it.saved_at && time(it.saved_at)),
      Moved: rooms.some((it) => it.moved_at) && ((it) => it.moved_at && time(it.moved_at)),
    }),
  );
}

export function banList() {
  const tools = [button("Ban a user", () => deny("user")), button("Revoke a token", () => deny("token"))];
  const head = { name: "Bans", hint: "Search ids", none: "No user is banned, and no token is revoked.", tools };
  return list(head, (/** @type {Ban[]} */ bans) =>
    table(bans, (it) => `${it.kind} ${it.id}`, {
      Id: (it) => (it.kind === "user" ? userLink(it.id) : id(it.id)),
      Kind: (it) => (it.kind === "user" ? badge("banned user", "bad") : badge("revoked token", "warn")),
      Lasts: (it) => until(it.until),
      "": (it) =>
        button("Lift", () => lift(it.kind, it.id), { className: "small", ariaLabel: `Lift ${it.kind} ${it.id}` }),
    }),
  );
}

/**
 * @template T
 * @param {{ name: string, hint: string, none: string, tools?: Child[] }} head
 * @param {(items: T[]) => Child} show
 */
function list({ name, hint, none, tools = [] }, show) {
  const { page, query } = address.current();
  const [search, after] = [query.get("search") ?? "", query.get("after")];
  /** @type {Feed<Listing<T>>} */
  const feed = watch(address.withQuery(page, { search, after, limit: PAGE_SIZE }));
  const field = element("input", {
    type: "search",
    ariaLabel: `Search ${page}`,
    placeholder: hint,
    autocapitalize: "off",
    defaultValue: search,
    oninput: ({ target }) => target instanceof HTMLInputElement && address.amend({ search: target.value }),
  });
  /** @type {(text: string, after: string | null) => HTMLElement} */
  const pageLink = (text, after) => {
    const href = address.withQuery(address.to(page), { search, after });
    return keyed(text, element("a", { className: "button", href }, text));
  };

  const content = answer(feed, ({ items, next, unanswered_nodes }) => {
    const isNarrowed = search.trim() || after || unanswered_nodes.length;
    return [
      unanswered(unanswered_nodes),
      items.length ? show(items) : empty(isNarrowed ? "None found." : none),
      (after || next) &&
        element("footer", {}, after && pageLink("First page", null), next && pageLink("Next page", next)),
    ];
  });
  const total = feed.value?.total;
  const title = [name, total !== undefined && muted(total.toLocaleString(), search.trim() && " found")];
  return card({ name, title, tools: [age(feed), field, ...tools] }, ...content);
}
