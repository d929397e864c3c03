// One copy of a game: a client instance that holds a SignalR websocket to each hub.

import { reasonOf } from "./api.js";

/** @import { Hub, Playground } from "./api.js" */
/** @import { Tone } from "./widgets.js" */

const SEPARATOR = "\x1e";
const [INVOCATION, PING, CLOSE] = [1, 6, 7];
const ERROR_PREFIX = /^Connection closed with an error\. (HubException: )?/;
const PING_INTERVAL_MS = 5000;
const EVENTS_KEPT = 50;

export class Device {
  user = "";
  instance = "";
  /**
   * How the latest login ended, unless the device itself logged out.
   * @type {{ state: string, why: string, wasAsked?: boolean } | null}
   */
  ending = null;
  /**
   * Newest first.
   * @type {{ text: string, tone: Tone }[]}
   */
  events = [];
  /** @type {{ server: Playground, token: string } | null} */
  #login = null;
  /**
   * By the hub's name.
   * @type {Map<string, { socket: WebSocket, ready: boolean }>}
   */
  #links = new Map();

  /**
   * @param {string} name
   * @param {() => void} changed
   */
  constructor(name, changed) {
    this.name = name;
    this.changed = changed;
    setInterval(() => {
      for (const { socket, ready } of this.#links.values()) if (ready) send(socket, { type: PING });
    }, PING_INTERVAL_MS);
  }

  get isInUse() {
    return this.#login !== null;
  }

  /** @returns {[string, Tone]} */
  state() {
    if (!this.#login) return this.ending ? [this.ending.state, "bad"] : ["logged out", ""];
    const states = this.#login.server.hubs.map((hub) => this.stateOf(hub));
    if (!this.#login.token || states.includes("opening")) return ["connecting", ""];
    const open = states.filter((state) => state === "open").length;
    if (open < states.length) return [`on ${open} of ${states.length} hubs`, "warn"];
    return [`logged in as ${this.user}`, "good"];
  }

  /** @param {Hub} hub */
  stateOf(hub) {
    const link = this.#links.get(hub.name);
    if (!link) return "closed";
    return link.ready ? "open" : "opening";
  }

  /**
   * Each login is a new start of the game, and so a new instance.
   * @param {string} user
   * @param {Playground} server
   */
  async logIn(user, server) {
    const login = (this.#login = { server, token: "" });
    this.instance = `${this.name.toLowerCase()}-${Math.random().toString(16).slice(2, 6)}`;
    [this.user, this.ending] = [user, null];
    this.#report(`logging in as ${user}`);
    try {
      const token = await fetchText(`http://${server.host}/dev/token?${new URLSearchParams({ user })}`);
      // A refused upgrade tells a page nothing, while a refused negotiation gives the reason.
      const negotiation = { method: "POST", headers: { Authorization: `Bearer ${token}` } };
      for (const { path } of server.hubs) await fetchText(`http://${server.host}${path}/negotiate`, negotiation);
      login.token = token;
      if (this.#login === login) server.hubs.forEach((hub) => this.connect(hub));
    } catch (error) {
      if (this.#login === login) this.logOut({ state: "cannot log in", why: reasonOf(error) });
    }
  }

  /** @param {Device["ending"]} ending */
  logOut(ending = null) {
    [this.#login, this.ending] = [null, ending];
    for (const { socket, ready } of this.#links.values()) {
      if (ready) send(socket, { type: CLOSE });
      socket.close();
    }
    this.#links.clear();
    this.#report(ending?.state ?? "logged out", ending ? "bad" : "");
  }

  /** @param {Hub} hub */
  connect(hub) {
    if (!this.#login?.token || this.#links.has(hub.name)) return;
    const query = new URLSearchParams({ access_token: this.#login.token, client_session_id: this.instance });
    const socket = new WebSocket(`ws://${this.#login.server.host}${hub.path}?${query}`);
    const link = { socket, ready: false };
    const isCurrent = () => this.#links.get(hub.name) === link;
    this.#links.set(hub.name, link);

    socket.onopen = () => send(socket, { protocol: "json", version: 1 });
    socket.onclose = () => isCurrent() && this.#lose(hub, link.ready ? "the connection was lost" : "cannot connect");
    socket.onmessage = ({ data }) => {
      for (const text of data.split(SEPARATOR).slice(0, -1)) {
        if (isCurrent()) this.#receive(hub, link, JSON.parse(text));
      }
    };
    this.changed();
  }

  /** @param {Hub} hub */
  drop(hub) {
    this.#close(hub);
    this.#report(`${hub.name}: dropped`, "warn");
  }

  /**
   * @param {Hub} hub
   * @param {{ ready: boolean }} link
   * @param {{ type?: number, target?: string, error?: string }} message
   */
  #receive(hub, link, { type, target, error }) {
    if (type === CLOSE || (!link.ready && error)) {
      this.#lose(hub, error?.replace(ERROR_PREFIX, "") ?? "closed by the server");
    } else if (!link.ready) {
      link.ready = true;
      this.#report(`${hub.name}: connected`);
    } else if (type === INVOCATION && target === "DisconnectRequested") {
      this.#report(`${hub.name}: ${target}`, "bad");
      this.logOut({ state: "forced out", why: "the server asked it to log out", wasAsked: true });
    } else if (type === INVOCATION) {
      this.#report(`${hub.name}: ${target}`);
    }
  }

  /**
   * @param {Hub} hub
   * @param {string} why
   */
  #lose(hub, why) {
    this.#close(hub);
    this.#report(`${hub.name}: ${why}`, "warn");
    if (this.#links.size === 0) this.logOut({ state: "disconnected", why });
  }

  /** @param {Hub} hub */
  #close(hub) {
    this.#links.get(hub.name)?.socket.close();
    this.#links.delete(hub.name);
  }

  /**
   * @param {string} text
   * @param {Tone} tone
   */
  #report(text, tone = "") {
    this.events = [{ text, tone }, ...this.events].slice(0, EVENTS_KEPT);
    this.changed();
  }
}

/** @type {(socket: WebSocket, message: object) => void} */
const send = (socket, message) => socket.send(JSON.stringify(message) + SEPARATOR);

/**
 * @param {string} url
 * @param {RequestInit} [init]
 */
async function fetchText(url, init) {
  const response = await fetch(url, init).catch(() => Promise.reject(new Error("the server cannot be reached")));
  const text = (await response.text()).trim();
  if (!response.ok) throw new Error(text);
  return text;
}
