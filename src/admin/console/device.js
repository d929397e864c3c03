// One copy of a game: a client instance that holds a SignalR websocket to each hub.

import { reasonOf } from "./dom.js";

/** @import { Hub, Playground } from "./api.js" */
/** @import { Tone } from "./dom.js" */

const SEPARATOR = "\x1e";
const [INVOCATION, PING, CLOSE] = [1, 6, 7];
const PING_INTERVAL_MS = 15_000;

export class Device {
  /** @type {{ user: string, token: string } | null} */
  login = null;
  /** @type {Map<Hub, { socket: WebSocket, ready: boolean }>} */
  #links = new Map();

  /**
   * @param {string} instance
   * @param {Playground} server
   * @param {(text: string, tone?: Tone) => void} report Hears of every change.
   */
  constructor(instance, server, report) {
    this.instance = instance;
    this.server = server;
    this.report = report;
    setInterval(() => {
      for (const { socket, ready } of this.#links.values()) if (ready) send(socket, { type: PING });
    }, PING_INTERVAL_MS);
  }

  /** @param {Hub} hub */
  stateOf(hub) {
    const link = this.#links.get(hub);
    if (!link) return "closed";
    return link.ready ? "open" : "opening";
  }

  /** @param {string} user */
  async logIn(user) {
    const base = `http://${this.server.host}`;
    try {
      const issued = await fetch(`${base}/dev/token?${new URLSearchParams({ user })}`);
      const token = await issued.text();
      if (!issued.ok) throw new Error(token);
      // A refused upgrade tells a page nothing, while a refused negotiation gives the reason.
      for (const { path } of this.server.hubs) {
        const headers = { Authorization: `Bearer ${token}` };
        const answer = await fetch(`${base}${path}/negotiate`, { method: "POST", headers });
        if (!answer.ok) throw new Error(await answer.text());
      }
      this.login = { user, token };
    } catch (error) {
      this.report(`cannot log in: ${reasonOf(error)}`, "bad");
      return;
    }
    this.server.hubs.forEach((hub) => this.connect(hub));
    this.report(`logged in as ${user}`, "good");
  }

  logOut() {
    this.login = null;
    [...this.#links.keys()].forEach((hub) => this.#close(hub));
    this.report("logged out");
  }

  /** @param {Hub} hub */
  connect(hub) {
    if (!this.login || this.#links.has(hub)) return;
    const query = new URLSearchParams({ access_token: this.login.token, client_session_id: this.instance });
    const socket = new WebSocket(`ws://${this.server.host}${hub.path}?${query}`);
    const link = { socket, ready: false };
    const isCurrent = () => this.#links.get(hub) === link;
    this.#links.set(hub, link);

    socket.onopen = () => send(socket, { protocol: "json", version: 1 });
    socket.onclose = () => isCurrent() && this.#lose(hub, link.ready ? "connection lost" : "cannot connect");
    socket.onmessage = ({ data }) => {
      for (const text of data.split(SEPARATOR).slice(0, -1)) {
        if (isCurrent()) this.#receive(hub, link, JSON.parse(text));
      }
    };
  }

  /** @param {Hub} hub */
  drop(hub) {
    this.#close(hub);
    this.report(`${hub.name}: dropped`, "warn");
  }

  /**
   * @param {Hub} hub
   * @param {{ ready: boolean }} link
   * @param {{ type?: number, target?: string, error?: string }} message
   */
  #receive(hub, link, { type, target, error }) {
    if (type === CLOSE || (!link.ready && error)) {
      this.#lose(hub, error ?? "closed by the server");
    } else if (!link.ready) {
      link.ready = true;
      this.report(`${hub.name}: connected`);
    } else if (type === INVOCATION && target === "DisconnectRequested") {
      this.report(`${hub.name}: ${target}`, "bad");
      this.logOut();
    } else if (type === INVOCATION) {
      this.report(`${hub.name}: ${target}`);
    }
  }

  /**
   * @param {Hub} hub
   * @param {string} reason
   */
  #lose(hub, reason) {
    this.#close(hub);
    this.report(`${hub.name}: ${reason}`, "warn");
  }

  /** @param {Hub} hub */
  #close(hub) {
    this.#links.get(hub)?.socket.close();
    this.#links.delete(hub);
  }
}

/** @type {(socket: WebSocket, message: object) => void} */
const send = (socket, message) => socket.send(JSON.stringify(message) + SEPARATOR);
