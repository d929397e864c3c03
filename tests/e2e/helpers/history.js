// Clients that keep calling through a fault, and a search of what they saw for two owners at once.

import assert from "node:assert/strict";

import { Device, HARMLESS_CALLS, HUBS } from "./device.js";

const CALL_INTERVAL_MS = 500;

/**
 * The pairs of connections that show two instances owning one user.
 *
 * A record is `{ user, instance, answered, served }`: when its handshake was answered, and when the
 * last of its successful calls was sent. The newer of two instances is served after the older's
 * handshake, as it should be. So it is a fault if that holds both ways, whichever is the newer.
 */
export function twoOwners(records) {
  const clash = (one, other) =>
    one.user === other.user &&
    one.instance !== other.instance &&
    one.served > other.answered &&
    other.served > one.answered;
  return records.flatMap((one, index) =>
    records
      .slice(index + 1)
      .filter((other) => clash(one, other))
      .map((other) => [one, other]),
  );
}

export class History {
  /** Every device that `login` made. */
  devices = [];
  #t;
  #records = [];
  #callers = [];
  #calls = [];
  #clock = 0;

  constructor(t) {
    this.#t = t;
    const timer = setInterval(() => this.#callAll(), CALL_INTERVAL_MS);
    t.after(() => clearInterval(timer));
  }

  /** A new device on all three hubs. They take turns over `nodes`, which may also be one node. */
  async login(nodes, user, options) {
    const servers = [nodes].flat();
    const device = new Device(this.#t, servers[0], user, options);
    this.devices.push(device);
    await Promise.all(HUBS.map((hub, index) => this.connect(device, hub, servers[index % servers.length])));
    return device;
  }

  /** Connects, and calls from then on. Resolves once the first call has its answer. */
  async connect(device, hub, node) {
    const client = await device.connect(hub, node);
    const record = { user: device.user, instance: device.instance, hub, answered: ++this.#clock, served: 0 };
    const call = async () => {
      const sent = ++this.#clock;
      await client.connection.invoke(...HARMLESS_CALLS[hub]).then(
        () => (record.served = sent),
        () => {},
      );
    };
    this.#records.push(record);
    this.#callers.push({ user: device.user, client, call });
    // An older instance's best chance is right now.
    this.#callAll(device.user);
    await call();
  }

  #callAll(only) {
    for (const { user, client, call } of this.#callers) {
      if (client.isOpen && (only ?? user) === user) this.#calls.push(call());
    }
  }

  /** Waits for the calls made so far to be answered, then checks them. */
  async assertOneOwner() {
    await Promise.all(this.#calls);
    assert(this.#records.some(({ served }) => served > 0));
    assert.deepEqual(twoOwners(this.#records), []);
  }
}
