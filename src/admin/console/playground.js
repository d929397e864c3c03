// Two devices side by side, with the buttons that drive them.

import { Device } from "./device.js";
import { announce, badge, byId, element } from "./dom.js";
import * as user from "./user.js";

/** @import { Hub, Playground } from "./api.js" */

const LOG_LINES = 50;

const player = byId("player", HTMLInputElement);

/** @param {Playground} server */
export function open(server) {
  byId("devices", HTMLElement).replaceChildren(panel("Desktop", server), panel("Laptop", server));
}

/**
 * @param {string} name
 * @param {Playground} server
 */
function panel(name, server) {
  const log = element("ol", { className: "log", ariaLabel: "Events, newest first" });
  // A second tab's devices are instances of their own.
  const instance = `${name.toLowerCase()}-${crypto.randomUUID().slice(0, 4)}`;
  const device = new Device(instance, server, (text, tone = "") => {
    log.prepend(element("li", { className: tone, title: new Date().toLocaleTimeString() }, text));
    log.children[LOG_LINES]?.remove();
    update();
    void user.refresh();
  });
  const rows = server.hubs.map((hub) => hubRow(device, hub));
  const state = badge("");
  const toggle = element("button", {
    async onclick() {
      if (device.login) return device.logOut();
      toggle.disabled = true;
      if (player.value) user.watch(player.value);
      await device.logIn(player.value);
      toggle.disabled = false;
    },
  });

  function update() {
    announce(state, device.login ? "logged in" : "logged out", device.login ? "good" : "");
    toggle.textContent = device.login ? "Log out" : "Log in";
    toggle.className = device.login ? "" : "primary";
    rows.forEach((row) => row.update());
  }

  update();
  return element(
    "section",
    { className: "device", ariaLabel: name },
    element("header", {}, element("div", { className: "row" }, element("h3", {}, name), state), toggle),
    element("ul", { className: "hubs" }, ...rows.map((row) => row.item)),
    log,
  );
}

/**
 * @param {Device} device
 * @param {Hub} hub
 */
function hubRow(device, hub) {
  const state = badge("");
  const button = element("button", {
    onclick() {
      if (device.stateOf(hub) === "closed") device.connect(hub);
      else device.drop(hub);
      update();
    },
  });

  function update() {
    const now = device.stateOf(hub);
    announce(state, now, now === "open" ? "good" : "");
    button.textContent = now === "closed" ? "Reconnect" : "Drop";
    button.ariaLabel = `${button.textContent} ${hub.name}`;
    button.disabled = !device.login;
  }

  return { item: element("li", {}, element("span", { className: "name" }, hub.name), state, button), update };
}
