// What has arrived from a process or a socket, and a way to wait for more without sleeping.

import { EventEmitter, once } from "node:events";
import { inspect } from "node:util";

/** Only a failing test waits this long, so it can be generous to a busy machine. */
export const PATIENCE_MS = 60_000;

export class Inbox {
  /** Everything that has arrived, oldest first. */
  all = [];
  #unread = [];
  #changes = new EventEmitter().setMaxListeners(0);
  #ended = false;
  #owner;

  constructor(owner) {
    this.#owner = owner;
  }

  push(item) {
    this.all.push(item);
    this.#unread.push(item);
    this.#changes.emit("change");
  }

  /** Nothing more will come, so a wait fails at once. */
  end() {
    this.#ended = true;
    this.#changes.emit("change");
  }

  /** The oldest match that has not been taken yet, once there is one. */
  async take(wanted = "anything", matches = () => true) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    for (;;) {
      const index = this.#unread.findIndex(matches);
      if (index >= 0) return this.#unread.splice(index, 1)[0];
      if (this.#ended || signal.aborted) {
        const latest = inspect(this.all.slice(-20), { depth: 4, breakLength: 160 });
        const how = this.#ended ? "ended" : "timed out";
        throw new Error(`${this.#owner} ${how} without ${wanted}. The latest: ${latest}`);
      }
      await once(this.#changes, "change", { signal }).catch(() => {});
    }
  }
}

/** `promise`, or a failure that says what never happened. */
export async function within(wanted, promise) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const timeout = once(signal, "abort").then(() => {
    throw new Error(`timed out waiting for ${wanted}`);
  });
  return Promise.race([promise, timeout]);
}

/** Asks until `check` gives something truthy. For state that announces no change, like a gauge. */
export async function eventually(wanted, check) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  while (!signal.aborted) {
    const found = await check();
    if (found) return found;
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  throw new Error(`timed out waiting for ${wanted}`);
}
