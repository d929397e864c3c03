// A TCP proxy between one node and Redis, which a test can cut.
//
// Cables run on a thread of their own, so that a busy test does not cut them by accident.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { MessageChannel, Worker, isMainThread, parentPort } from "node:worker_threads";

let thread;

/** Gives `{ url, port, reset, blackhole, delay, mend, pointAt, deliveries }`. The methods are those of `Cable`. */
export async function layCable(t, redis) {
  thread ??= new Worker(new URL(import.meta.url));
  thread.unref();
  const { port1: orders, port2 } = new MessageChannel();
  thread.postMessage({ orders: port2, redisPort: redis.port }, [port2]);
  const answer = async () => (await once(orders, "message"))[0];
  const port = await answer();
  t.after(() => orders.close());

  const method = (name) => (argument) => {
    orders.postMessage([name, argument]);
    return answer();
  };
  const methods = ["reset", "blackhole", "delay", "mend", "pointAt", "deliveries"].map((name) => [name, method(name)]);
  return { url: `redis://127.0.0.1:${port}`, port, ...Object.fromEntries(methods) };
}

class Cable {
  #fault = null;
  #sockets = new Set();
  #delivered = "";

  #delay = 0;
  #port;

  join(node) {
    if (this.#fault === "reset") return node.on("error", () => {}).resetAndDestroy();
    const redis = connect({ port: this.#port, host: "127.0.0.1", noDelay: true });
    redis.on("data", (data) => (this.#delivered += data.toString("latin1")));
    for (const [from, to] of [
      [node, redis],
      [redis, node],
    ]) {
      this.#sockets.add(from);
      let passed = Promise.resolve();
      const pass = (action) => {
        const due = this.#delay && sleep(this.#delay);
        passed = passed.then(() => due).then(action);
      };
      from.on("data", (data) => this.#fault || pass(() => to.write(data))).on("error", () => {});
      // Behind a black hole, Redis never learns that the node has hung up.
      from.on("close", () => this.#fault || pass(() => to.end()));
    }
  }

  /** Ends every connection, and refuses new ones. */
  reset() {
    this.#fault = "reset";
    this.#sockets.forEach((socket) => socket.destroy());
    this.#sockets.clear();
  }

  /** Swallows everything, and tells neither end. */
  blackhole() {
    this.#fault = "blackhole";
  }

  /** Holds everything for this long in each direction. */
  delay(milliseconds) {
    this.#delay = milliseconds;
  }

  /** New connections go to this port, as after a change in DNS. The old ones stay. */
  pointAt(port) {
    this.#port = port;
  }

  /** New connections work again. The old ones may have lost bytes, so they end. */
  mend() {
    this.reset();
    this.#fault = null;
  }

  /** How often Redis has sent `text` towards the node. */
  deliveries(text) {
    return this.#delivered.split(text).length - 1;
  }
}

if (!isMainThread) {
  parentPort.on("message", async ({ orders, redisPort }) => {
    const cable = new Cable();
    cable.pointAt(redisPort);
    const listener = createServer({ noDelay: true }, (node) => cable.join(node));
    await once(listener.listen(0, "127.0.0.1"), "listening");
    orders.postMessage(listener.address().port);
    orders.on("message", ([name, argument]) => orders.postMessage(cable[name](argument)));
    orders.on("close", () => listener.close());
  });
}
