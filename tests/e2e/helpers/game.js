// A client that reacts to closes, notices and refusals as osu! does, each hub by itself.

import { Device, HUBS } from "./device.js";
import { eventually } from "./inbox.js";
import { PlayState, values } from "./osu.js";

/** The wait after a Close with an error, and after a first failure to connect. */
const retryMs = () => 2250 + 1500 * Math.random();
const IDLE_CHECK_MS = 10_000;

export class Game extends Device {
  /** How often each hub's connection has ended, whoever ended it. */
  disconnects = { multiplayer: 0, metadata: 0, spectator: 0 };
  #values = values(this.protocol);
  #room = null;
  #play = null;
  #watched = [];
  #timers = new Set();
  /** For each hub, the attempt to connect that is the latest. It resolves once connected. */
  #connecting = {};
  #stopped = false;

  static async start(t, server, user, options) {
    const game = new Game(t, server, user, options);
    t.after(() => game.stop());
    await Promise.all(HUBS.map((hub) => game.#reconnect(hub)));
    return game;
  }

  async createRoom() {
    const { newRoom, readRoom } = this.#values;
    this.#room = readRoom(await this.#callOrMove("multiplayer", "CreateRoom", newRoom())).id;
    return this.#room;
  }

  async joinRoom(id) {
    await this.#callOrMove("multiplayer", "JoinRoomWithPassword", id, "");
    this.#room = id;
  }

  async leaveRoom() {
    this.#room = null;
    await this.#callLast(this.multiplayer, "LeaveRoom");
  }

  /** Fails if the hub is between connections, and the game then forgets the play. */
  async beginPlay(token) {
    this.#play = token;
    await this.#callOrMove("spectator", "BeginPlaySessionV2", token, this.#values.play()).catch((error) => {
      this.#play = null;
      throw error;
    });
  }

  async endPlay() {
    const token = this.#play;
    this.#play = null;
    await this.#callLast(this.spectator, "EndPlaySessionV2", token, PlayState.Passed);
  }

  async watch(user) {
    this.#watched.push(user);
    await this.spectator.invoke("StartWatchingUser", user);
  }

  /** Waits until every hub has lost its connection at least once, and has a new one that is set up. */
  async moved() {
    const hasMoved = (hub) => this.disconnects[hub] > 0 && this[hub].isOpen;
    await eventually(`user ${this.user} to reconnect on every hub`, () => HUBS.every(hasMoved));
    await Promise.all(Object.values(this.#connecting));
  }

  stop() {
    this.#stopped = true;
    this.#timers.forEach(clearTimeout);
    return super.stop();
  }

  /** The game answers the drain's refusal by reconnecting and repeating the call, and repeats nothing else. */
  async #callOrMove(hub, method, ...args) {
    for (;;) {
      try {
        return await this[hub].invoke(method, ...args);
      } catch (error) {
        if (!error.message.endsWith(": Server is shutting down.")) throw error;
        await this.#reconnect(hub);
      }
    }
  }

  /** The game is idle from this call on, so it may act on a notice before the completion comes. */
  async #callLast(client, method, ...args) {
    await client.invoke(method, ...args).catch((error) => {
      if (client.isOpen || client.received("ServerShuttingDown").length === 0) throw error;
    });
  }

  /** Ends the hub's connection and any wait, and connects at once. */
  #reconnect(hub, delay = 0) {
    const attempt = (async () => {
      await this[hub]?.stop();
      for (let wait = delay; ; wait = Math.max(retryMs(), wait * 1.5)) {
        await this.#sleep(wait);
        if (this.#connecting[hub] !== attempt) return this.#connecting[hub];
        const client = await this.connect(hub).catch(() => null);
        if (client) return this.#connected(hub, client);
      }
    })();
    this.#connecting[hub] = attempt;
    return attempt;
  }

  async #connected(hub, client) {
    const attempt = this.#connecting[hub];
    const isCurrent = () => !this.#stopped && this.#connecting[hub] === attempt;
    client.connection.onclose((error) => {
      this.disconnects[hub]++;
      if (hub === "multiplayer") this.#room = null;
      if (isCurrent()) this.#reconnect(hub, error ? retryMs() : 0);
    });
    client.connection.on("DisconnectRequested", () => this.stop());
    client.connection.on("ServerShuttingDown", async () => {
      while (!this.#isIdle(hub)) await this.#sleep(IDLE_CHECK_MS);
      if (isCurrent()) this.#reconnect(hub);
    });
    if (hub === "spectator") {
      for (const user of this.#watched) await client.invoke("StartWatchingUser", user);
      if (this.#play) await client.invoke("BeginPlaySessionV2", this.#play, this.#values.play()).catch(() => {});
    }
  }

  #isIdle(hub) {
    if (hub === "multiplayer") return this.#room === null;
    return hub === "metadata" || (this.#play === null && this.#watched.length === 0);
  }

  /** Never resolves once the game has stopped. */
  #sleep(ms) {
    return new Promise((resolve) => this.#stopped || this.#timers.add(setTimeout(resolve, ms)));
  }
}
