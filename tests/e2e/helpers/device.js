// The official SignalR client, playing one running copy of a game.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";

import {
  HttpTransportType,
  HubConnectionBuilder,
  JsonHubProtocol,
  MessageType,
  NullLogger,
} from "@microsoft/signalr";
import { MessagePackHubProtocol } from "@microsoft/signalr-protocol-msgpack";

import { Inbox, PATIENCE_MS, within } from "./inbox.js";
import { tokenFor } from "./tokens.js";

export const HUBS = ["multiplayer", "metadata", "spectator"];
export const PROTOCOLS = ["json", "messagepack"];

/** For each hub, a method and arguments that change nothing. */
export const HARMLESS_CALLS = {
  multiplayer: ["GetMatchmakingPools"],
  metadata: ["GetChangesSince", 0],
  spectator: ["EndWatchingUser", 0],
};

/** The official codec, which also shows `onMessage` all that it reads. */
function tapped(protocol, onMessage) {
  const codec = protocol === "json" ? new JsonHubProtocol() : new MessagePackHubProtocol();
  const parse = codec.parseMessages.bind(codec);
  codec.parseMessages = (input, logger) => {
    const messages = parse(input, logger);
    messages.forEach(onMessage);
    return messages;
  };
  return codec;
}

/** One connection to one hub. */
export class HubClient {
  /** The server's Close message, once it has come. */
  closeMessage;
  #closed;

  constructor(t, url, { protocol, token, headers, skipNegotiation, transport = "WebSockets", stateful }) {
    /** What the server has called, as `{ target, args }`. */
    this.events = new Inbox(`the connection to ${url}`);
    const codec = tapped(protocol, (message) => {
      if (message.type === MessageType.Close) this.closeMessage = message;
      if (message.type === MessageType.Invocation) {
        this.events.push({ target: message.target, args: message.arguments });
      }
    });
    const builder = new HubConnectionBuilder()
      .withUrl(url, {
        accessTokenFactory: () => token,
        transport: HttpTransportType[transport],
        headers,
        skipNegotiation,
      })
      .withHubProtocol(codec)
      .withServerTimeout(PATIENCE_MS)
      .configureLogging(NullLogger.instance);
    /** The official client's `HubConnection`. */
    this.connection = (stateful ? builder.withStatefulReconnect() : builder).build();
    this.#closed = new Promise((resolve) => this.connection.onclose(resolve));
    this.#closed.then(() => this.events.end());
    t.after(() => this.stop());
  }

  get isOpen() {
    return this.connection.state === "Connected";
  }

  /** Calls a method and gives its result. By then, the events that it sent here have arrived. */
  invoke(method, ...args) {
    return within(`the result of ${method}`, this.connection.invoke(method, ...args));
  }

  /** Calls a method and asks for no answer. */
  send(method, ...args) {
    return this.connection.send(method, ...args);
  }

  /** The arguments of the next event `target` whose arguments begin with `leading`. */
  async next(target, ...leading) {
    const wanted = `${target}(${leading.map((it) => JSON.stringify(it))})`;
    const matches = (event) =>
      event.target === target && isDeepStrictEqual(event.args.slice(0, leading.length), leading);
    return (await this.events.take(wanted, matches)).args;
  }

  /** The arguments of every event `target` so far. */
  received(target) {
    return this.events.all.filter((event) => event.target === target).map((event) => event.args);
  }

  /** Waits for the end, and gives the Close message's `{ error, allowReconnect }` if one came. */
  async closed() {
    await within("the connection to close", this.#closed);
    const { closeMessage } = this;
    return closeMessage && { error: closeMessage.error ?? undefined, allowReconnect: !!closeMessage.allowReconnect };
  }

  stop() {
    return this.connection.stop();
  }
}

/** A client instance. `device.metadata` and so on are its latest connections. */
export class Device {
  /** Whether it has obeyed a `DisconnectRequested`. */
  loggedOut = false;
  #t;
  #options;
  #clients = [];

  /**
   * With `instance: null` it sends no id of its own, and is known by its token's `jti`.
   * With `obedient: true` it answers `DisconnectRequested` as the game does, by logging out.
   */
  constructor(t, server, user, options = {}) {
    const { protocol = "messagepack", token = tokenFor(user), instance = randomUUID() } = options;
    Object.assign(this, { server, user, protocol, token, instance });
    this.#t = t;
    this.#options = options;
  }

  /** Connects to `hub` on `server`, which is anything with a `url`. */
  async connect(hub, server = this.server) {
    const client = new HubClient(this.#t, `${server.url}/${hub}`, {
      protocol: this.protocol,
      token: this.token,
      headers: { ...(this.instance && { "X-Client-Session-ID": this.instance }), ...this.#options.headers },
      skipNegotiation: this.#options.skipNegotiation,
      transport: this.#options.transport,
      stateful: this.#options.stateful,
    });
    this.#clients.push(client);
    if (this.#options.obedient) {
      client.connection.on("DisconnectRequested", () => {
        this.loggedOut = true;
        this.stop();
      });
    }
    await within(`a connection to ${hub}`, client.connection.start());
    this[hub] = client;
    return client;
  }

  get hubs() {
    return HUBS.map((hub) => this[hub]).filter(Boolean);
  }

  /** Waits for the event `target` on every hub. */
  everyHubGets(target) {
    return Promise.all(this.hubs.map((hub) => hub.next(target)));
  }

  /** Fails unless every hub still serves this device and has never asked it to leave. */
  async assertSeated() {
    for (const hub of HUBS.filter((name) => this[name])) {
      await this[hub].invoke(...HARMLESS_CALLS[hub]);
      assert.deepEqual(this[hub].received("DisconnectRequested"), []);
    }
  }

  /** Ends every connection, also those still starting. */
  async stop() {
    await Promise.all(this.#clients.map((client) => client.stop()));
  }
}

/** A new device of `user`, connected to `options.hubs` or else to all three. */
export async function login(t, server, user, options = {}) {
  const device = new Device(t, server, user, options);
  await Promise.all((options.hubs ?? HUBS).map((hub) => device.connect(hub)));
  return device;
}
