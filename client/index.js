// A game's connections to its hubs, on the official SignalR client.

import { HubConnectionBuilder, JsonHubProtocol, LogLevel, MessageType } from "@microsoft/signalr";

import { instanceId } from "./instance.js";
import { applyChange } from "./patch.js";

export { applyChange };

/**
 * @typedef {Record<string, { args: any[], result: any }>} Calls
 * @typedef {{ methods: Calls, streams: Calls, events: Record<string, any[]>, views: Record<string, any> }} HubTypes
 * @typedef {"connecting" | "connected" | "reconnecting" | "loggedOut" | "stopped"} State
 * `loggedOut` and `stopped` are for good. The first means another login, a kick or a ban.
 * @typedef {object} Options
 * @property {string} url The server, such as `https://game.example`.
 * @property {() => string | Promise<string>} token Gives a valid token. It is asked at each reconnect, and before a token expires.
 * @property {(builder: HubConnectionBuilder) => void} [configure] Sets what else you want, such as MessagePack.
 */

/** How long a call waits for a connection. */
const PATIENCE_MS = 30_000;
/** A connection that ends sooner counts as a failed attempt, as when the hub's database is away. */
const STEADY_MS = 5000;

/** Milliseconds until the next attempt. The first is at once, since that is how a drain is followed. */
const backoff = (/** @type {number} */ failures) => Math.min(250 * (2 ** failures - 1), 10_000) * (0.5 + Math.random());

/** Whether the server has said no, and would again. The official client gives the status only as text, in two ways. */
const isRefusal = (/** @type {unknown} */ error) => /status code (returned from [a-z ]+)?'40[13]'/i.test(String(error));

/** Runs a game's listener, whose error must not stop the others or the connection. @param {() => void} listener */
function guarded(listener) {
  try {
    listener();
  } catch (error) {
    console.error(error);
  }
}

/** A failed `start()` does not say whether the server's Close allowed another, so this reads the messages. */
class Builder extends HubConnectionBuilder {
  isClosedForGood = false;

  /** @param {import("@microsoft/signalr").IHubProtocol} protocol */
  withHubProtocol(protocol) {
    /** @type {typeof protocol.parseMessages} */
    const parseMessages = (input, logger) => {
      const messages = protocol.parseMessages(input, logger);
      this.isClosedForGood ||= messages.some((it) => it.type === MessageType.Close && !it.allowReconnect);
      return messages;
    };
    return super.withHubProtocol(Object.assign(Object.create(protocol), { parseMessages }));
  }
}

/**
 * One running copy of a game.
 * @template {Record<string, HubTypes>} [Hubs=Record<string, HubTypes>]
 */
export class Client {
  #options;
  #instance = instanceId();
  /** @type {Map<string, Hub<any>>} */
  #hubs = new Map();
  /** Once one hub has heard of a logout, another that connected would count as a new login. */
  #logout = new AbortController();

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
  }

  /**
   * The connection to a hub, which begins at the first call of this.
   * @template {keyof Hubs & string} Path
   * @param {Path} path
   * @returns {Hub<Hubs[Path]>}
   */
  hub(path) {
    const url = `${this.#options.url.replace(/\/$/, "")}/${path}?client_session_id=${this.#instance}`;
    const hub = this.#hubs.get(path) ?? new Hub(url, this.#options, this.#logout);
    this.#hubs.set(path, hub);
    return hub;
  }

  /** Leaves every hub, and gives up any seat. */
  async stop() {
    await Promise.all([...this.#hubs.values()].map((hub) => hub.stop()));
  }
}

/**
 * A connection that comes back by itself.
 * @template {HubTypes} Types
 */
export class Hub {
  /** @type {State} */
  state = "connecting";
  #builder = new Builder();
  #connection;
  #connectedAt = 0;
  /** How many connections in a row have ended before they were steady. */
  #briefConnections = 0;
  #failedRefreshes = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #refreshTimer;
  /** @type {Set<(state: State, error?: Error) => void>} */
  #stateListeners = new Set();
  /** @type {Set<(kind: string, view: any, id: number) => void>} */
  #viewListeners = new Set();
  /** @type {Map<number, { kind: string, view: any }>} */
  #views = new Map();

  /**
   * @param {string} url
   * @param {Options} options
   * @param {AbortController} logout Is shared by the client's hubs.
   */
  constructor(url, { token, configure }, logout) {
    const builder = this.#builder
      .withHubProtocol(new JsonHubProtocol())
      .withUrl(url, { accessTokenFactory: token })
      .withAuthenticationRefresh()
      .withAutomaticReconnect({
        nextRetryDelayInMilliseconds: ({ previousRetryCount, retryReason }) => {
          if (logout.signal.aborted) this.#enter("loggedOut");
          if (isRefusal(retryReason)) this.#enter("stopped", retryReason);
          if (previousRetryCount === 0) {
            this.#briefConnections = performance.now() - this.#connectedAt < STEADY_MS ? this.#briefConnections + 1 : 0;
          }
          return this.#hasEnded ? null : backoff(this.#briefConnections + previousRetryCount);
        },
      })
      .configureLogging(LogLevel.None);
    configure?.(builder);
    const connection = (this.#connection = builder.build());
    connection.onreconnecting((error) => this.#enter("reconnecting", error));
    connection.onreconnected(() => this.#enter("connected"));
    connection.onclose((error) => this.#enter("stopped", error));
    connection.onAuthenticationRefreshFailed(({ error }) => isRefusal(error) || this.#refreshLater());
    connection.onAuthenticationRefreshed(() => (this.#failedRefreshes = 0));
    const logOut = () => {
      this.#enter("loggedOut");
      void connection.stop();
      logout.abort();
    };
    connection.on("DisconnectRequested", logOut);
    // The server tells a connected hub itself, unless that is exempt from the rule.
    logout.signal.addEventListener("abort", () => this.state === "connected" || logOut());
    if (logout.signal.aborted) this.state = "loggedOut";
    connection.on("View", (id, kind, view) => this.#show(id, kind, view));
    connection.on("Patch", (id, change) => {
      const known = this.#views.get(id);
      if (known) this.#show(id, known.kind, applyChange(known.view, change));
    });
    void this.#start();
  }

  /**
   * Calls a method once connected, and gives its result. A call that a draining server has refused
   * is made again on the next, unless it has an upload, whose items are gone by then.
   * @template {keyof Types["methods"] & string} Name
   * @param {Name} method
   * @param {Types["methods"][Name]["args"]} args
   * @returns {Promise<Types["methods"][Name]["result"]>}
   */
  async invoke(method, ...args) {
    for (;;) {
      await this.connected();
      const { connectionId } = this.#connection;
      try {
        return await this.#connection.invoke(method, ...args);
      } catch (error) {
        const hasUpload = args.some((it) => typeof it?.subscribe === "function");
        if (hasUpload || !String(error).includes("ServerShuttingDownException")) throw error;
        await this.#until(() => this.#connection.connectionId !== connectionId, error);
      }
    }
  }

  /**
   * Calls a method and wants no answer, as for an input. It is dropped unless the hub is connected.
   * @template {keyof Types["methods"] & string} Name
   * @param {Name} method
   * @param {Types["methods"][Name]["args"]} args
   */
  send(method, ...args) {
    if (this.state === "connected") this.#connection.send(method, ...args).catch(() => {});
  }

  /**
   * Begins a stream, which ends with an error if the link drops.
   * @template {keyof Types["streams"] & string} Name
   * @param {Name} method
   * @param {Types["streams"][Name]["args"]} args
   * @returns {Promise<import("@microsoft/signalr").IStreamResult<Types["streams"][Name]["result"]>>}
   */
  async stream(method, ...args) {
    await this.connected();
    return this.#connection.stream(method, ...args);
  }

  /**
   * Hears an event. If the server asks for a result, it gets what the listener returns.
   * @template {keyof Types["events"] & string} Name
   * @param {Name} event
   * @param {(...args: Types["events"][Name]) => unknown} listener
   */
  on(event, listener) {
    this.#connection.on(event, async (...args) => {
      try {
        return await listener(.../** @type {any} */ (args));
      } catch (error) {
        console.error(error);
        throw error;
      }
    });
  }

  /**
   * Hears each new view of the entities of one kind, and `null` when one ends or the link drops.
   * @template {keyof Types["views"] & string} Kind
   * @param {Kind} kind
   * @param {(view: Types["views"][Kind] | null, id: number) => void} listener
   */
  onView(kind, listener) {
    this.#viewListeners.add((shown, view, id) => shown === kind && listener(view, id));
  }

  /** @param {(state: State, error?: Error) => void} listener */
  onState(listener) {
    this.#stateListeners.add(listener);
  }

  /** Resolves once the hub is connected. Fails if it has ended, or after 30 s. */
  connected() {
    return this.#until(() => true, new Error("The server cannot be reached."));
  }

  /** Leaves the hub, and gives up any seat. */
  async stop() {
    this.#enter("stopped");
    await this.#connection.stop();
  }

  get #hasEnded() {
    return this.state === "loggedOut" || this.state === "stopped";
  }

  async #start() {
    for (let failures = 1; !this.#hasEnded; failures++) {
      try {
        await this.#connection.start();
        return this.#enter("connected");
      } catch (error) {
        const isFinal = isRefusal(error) || this.#builder.isClosedForGood;
        this.#enter(isFinal ? "stopped" : "connecting", /** @type {Error} */ (error));
        await new Promise((resolve) => setTimeout(resolve, this.#hasEnded ? 0 : backoff(failures)));
      }
    }
  }

  /** The official client plans its next refresh only after one that has worked. */
  #refreshLater() {
    clearTimeout(this.#refreshTimer);
    if (this.state !== "connected") return;
    const refresh = () => this.#connection.refreshAuthentication().catch(() => {});
    this.#refreshTimer = setTimeout(refresh, backoff(++this.#failedRefreshes));
  }

  /**
   * @param {State} state
   * @param {Error} [error]
   */
  #enter(state, error) {
    if (this.#hasEnded) return;
    this.state = state;
    clearTimeout(this.#refreshTimer);
    if (state === "connected") this.#connectedAt = performance.now();
    for (const listener of [...this.#stateListeners]) guarded(() => listener(state, error));
    if (state === "connected") return;
    for (const [id, { kind }] of this.#views) this.#show(id, kind, null);
  }

  /**
   * @param {number} id
   * @param {string} kind
   * @param {any} view
   */
  #show(id, kind, view) {
    if (view === null) this.#views.delete(id);
    else this.#views.set(id, { kind, view });
    for (const listener of this.#viewListeners) guarded(() => listener(kind, view, id));
  }

  /**
   * Resolves once the hub is connected and `holds`.
   * @param {() => boolean} holds
   * @param {unknown} tooLate
   * @returns {Promise<void>}
   */
  #until(holds, tooLate) {
    return new Promise((resolve, reject) => {
      const settle = (/** @type {() => void} */ outcome) => {
        clearTimeout(timer);
        this.#stateListeners.delete(check);
        outcome();
      };
      const check = (/** @type {State} */ state, /** @type {Error | undefined} */ error) => {
        if (this.#hasEnded) settle(() => reject(error ?? new Error(`The connection has ended: ${state}.`)));
        else if (state === "connected" && holds()) settle(resolve);
      };
      const timer = setTimeout(() => settle(() => reject(tooLate)), PATIENCE_MS);
      this.#stateListeners.add(check);
      check(this.state, undefined);
    });
  }
}
