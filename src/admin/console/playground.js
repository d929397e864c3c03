// Under `--dev`: two devices side by side, beside the server's view of their user.

import * as address from "./address.js";
import { Device } from "./device.js";
import { byId, element } from "./dom.js";
import { redraw, watch } from "./feeds.js";
import { userCard, watchUser } from "./user.js";
import { badge, button, card, empty, row } from "./widgets.js";
import { LOGOUTS, sentence } from "./words.js";

/** @import { Hub, Playground } from "./api.js" */
/** @import { Feed } from "./feeds.js" */

const FIRST_USER = "13";
const INSTRUCTIONS = "Log in on one device, then the other. Like the game, a device logs out when asked.";
const NO_USER_YET = "Log in on a device to see what the server knows of its user.";
const devices = ["Desktop", "Laptop"].map((name) => new Device(name, redraw));

export function playground() {
  /** @type {Feed<Playground | null>} */
  const { value: server } = watch("playground");
  if (!server) return [];
  const user = address.current().query.get("user");
  const field = element("input", { id: "player", defaultValue: user ?? FIRST_USER, size: 8, autocapitalize: "off" });
  const tools = [element("label", { className: "row muted" }, "Log in as user", field)];
  return [
    card(
      { name: "Playground", tools, className: "half" },
      element("p", { className: "muted" }, INSTRUCTIONS),
      element("div", { className: "devices" }, ...devices.map((device) => panel(device, server))),
    ),
    user ? userCard(user, true) : card({ name: "User", className: "half" }, empty(NO_USER_YET)),
  ];
}

/**
 * @param {Device} device
 * @param {Playground} server
 */
function panel(device, server) {
  function logIn() {
    const user = byId("player", HTMLInputElement).value.trim();
    address.amend({ user });
    void device.logIn(user, server);
  }
  const toggle = device.isInUse
    ? button("Log out", () => device.logOut())
    : button("Log in", logIn, { className: "primary" });
  const events = device.events.map(({ text, tone }) => element("li", { className: tone }, text));
  return element(
    "section",
    { className: "device", ariaLabel: device.name, tabIndex: -1 },
    element("header", {}, element("h3", {}, device.name), toggle),
    row(badge(...device.state()), element("span", { className: "why" }, why(device))),
    element("ul", { className: "hubs" }, ...server.hubs.map((hub) => hubRow(device, hub))),
    element("ol", { className: "log", ariaLabel: "Events, newest first" }, ...events),
  );
}

/**
 * `DisconnectRequested` gives no reason, but the user's history has it.
 * @param {Device} device
 */
function why({ ending, user, instance }) {
  if (!ending?.wasAsked) return ending?.why && sentence(ending.why);
  const history = watchUser(user).value?.history ?? [];
  const reason = history.findLast((it) => it.instance === instance && it.reason && it.reason in LOGOUTS)?.reason;
  return sentence(reason ? LOGOUTS[reason] : ending.why);
}

/**
 * @param {Device} device
 * @param {Hub} hub
 */
function hubRow(device, hub) {
  const state = device.stateOf(hub);
  const verb = state === "closed" ? "Reconnect" : "Drop";
  const act = () => (state === "closed" ? device.connect(hub) : device.drop(hub));
  return element(
    "li",
    {},
    element("span", {}, hub.name),
    badge(state, state === "open" ? "good" : ""),
    button(verb, act, { className: "small", ariaLabel: `${verb} ${hub.name}`, ariaDisabled: String(!device.isInUse) }),
  );
}
